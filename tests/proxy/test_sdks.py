"""The real Python and Node SDKs and LiteLLM, changed only by their base URL."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Literal

import anthropic
import openai
import pydantic
import pytest

from clingate.testing import escalate, flag
from mock_llm import OFFLINE

NODE = Path(__file__).with_name("node")
ROUTED, OTHER = "Name the specialty.", "Write a reply."
SAID = [{"role": "user", "content": "My chest aches when I climb stairs."}]


def chat(url, system, stream):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="test") as client:
        messages = [{"role": "system", "content": system}, *SAID]
        if not stream:
            return (
                client.chat.completions.create(model="m", messages=messages)
                .choices[0]
                .message.content
            )
        with client.chat.completions.stream(model="m", messages=messages) as events:
            return events.get_final_completion().choices[0].message.content


def responses(url, system, stream):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="test") as client:
        asked = {"model": "m", "instructions": system, "input": SAID[0]["content"]}
        if not stream:
            return client.responses.create(**asked).output_text
        with client.responses.stream(**asked) as events:
            return events.get_final_response().output_text


def messages(url, system, stream):
    with anthropic.Anthropic(base_url=url, api_key="test") as client:
        blocks = [{"type": "text", "text": system}]
        asked = {"model": "m", "system": blocks, "messages": SAID, "max_tokens": 9}
        if not stream:
            return client.beta.messages.create(**asked).content[0].text
        with client.messages.stream(**asked) as events:
            return events.get_final_text()


def litellm_for(provider, suffix):
    def call(url, system, stream):
        os.environ.update(OFFLINE)
        import litellm

        reply = litellm.completion(
            model=f"{provider}/m",
            messages=[{"role": "system", "content": system}, *SAID],
            api_base=url + suffix,
            api_key="test",
            stream=stream,
        )
        if not stream:
            return reply.choices[0].message.content
        return "".join(chunk.choices[0].delta.content or "" for chunk in reply)

    return pytest.param(call, id=f"litellm-{provider}")


CALLERS = [chat, responses, messages, litellm_for("openai", "/v1"), litellm_for("anthropic", "")]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("call", CALLERS)
def test_the_gate_answers_its_route_and_the_llm_everything_else(rig, call, stream):
    assert call(rig.url, ROUTED, stream) == "Cardiology"
    sent = [(turn.role, turn.content) for turn in rig.fake.requests[0].state.messages]
    assert sent == [("system", ROUTED), ("user", SAID[0]["content"])]
    rig.fake.script(flag())
    assert call(rig.url, ROUTED, stream) == "Call 911."
    assert not rig.llm.requests

    rig.fake.script(escalate())
    assert call(rig.url, ROUTED, stream) == call(rig.url, OTHER, stream) == "from the LLM"
    assert call(rig.llm.anthropic_url, ROUTED, stream) == "from the LLM"
    assert len(rig.fake.requests) == len(rig.llm.requests) == 3
    assert rig.llm.requests[0] == rig.llm.requests[2]


def test_a_router_gets_its_own_type(rig):
    class Routed(pydantic.BaseModel):
        agent: Literal["heart", "brain"]
        reasoning: str
        confidence: float

    rig.llm.reply = theirs = {"agent": "brain", "reasoning": "It thought.", "confidence": 0.5}
    with openai.OpenAI(base_url=f"{rig.url}/v1", api_key="test") as client:

        def route(model, team):
            reply = client.chat.completions.parse(
                model=model, messages=SAID, response_format=Routed, extra_headers={"X-Team": team}
            )
            return reply.choices[0].message.parsed.model_dump()

        ours = {"agent": "heart", "reasoning": "By the gate.", "confidence": 0.99}
        assert route("router", "triage") == ours
        assert route("router", "billing") == route("writer", "triage") == theirs


def test_the_node_sdks(rig):
    if not (shutil.which("node") and (NODE / "node_modules").is_dir()):
        pytest.skip("needs Node.js, and: npm install --prefix tests/proxy/node")

    def replies(system):
        env = {"PATH": os.environ["PATH"], **rig.llm.env}
        env |= {"OPENAI_BASE_URL": f"{rig.url}/v1", "ANTHROPIC_BASE_URL": rig.url}
        return json.loads(subprocess.check_output(["node", NODE / "ask.mjs", system], env=env))

    assert replies(ROUTED) == ["Cardiology"] * 6
    assert not rig.llm.requests
    rig.fake.script(escalate())
    assert replies(ROUTED) == replies(OTHER) == ["from the LLM"] * 6
