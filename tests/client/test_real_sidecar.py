"""The wrappers follow a real sidecar's verdicts, whatever its weights say."""

from pathlib import Path

import anthropic
import openai
import pytest

from clingate import last_decision
from mock_llm import MockLLM

CASES = [
    (Path(__file__).parents[2] / "examples/case.txt").read_text(),
    "I have red, scaly patches on both elbows and knees. They itch and flake off in silvery bits.",
    "I get a burning feeling in my stomach after meals, and a sour taste in my mouth.",
    "I have crushing chest pain that spreads down my left arm.",
    "What is the capital of Peru?",
]


def function(gate, llm):
    with openai.OpenAI(base_url=llm.openai_url, api_key="test") as client:
        yield gate.wrap(lambda said: _chat(client, said), ask="specialty")


def chat(gate, llm):
    with gate.wrap(openai.OpenAI(base_url=llm.openai_url, api_key="test"), ask="specialty") as ours:
        yield lambda said: _chat(ours, said)


def streamed_messages(gate, llm):
    def route(said):
        with ours.messages.stream(model="m", max_tokens=9, messages=said) as stream:
            return "".join(stream.text_stream)

    client = anthropic.Anthropic(base_url=llm.anthropic_url, api_key="test")
    with gate.wrap(client, ask="specialty") as ours:
        yield route


def _chat(client, said):
    return client.chat.completions.create(model="m", messages=said).choices[0].message.content


@pytest.mark.parametrize("wrapped", [function, chat, streamed_messages])
def test_the_llm_is_called_exactly_when_the_sidecar_escalates(gate, wrapped):
    gate.max_error, acts = max(gate.info().max_error_grid), []
    with MockLLM("from the LLM") as llm:
        for route in wrapped(gate, llm):
            for case in CASES:
                expected = gate.decide(case, "specialty")
                reply = route([{"role": "user", "content": case}])
                choice = expected.answers["specialty"].choice
                assert reply == (choice if expected.act else "from the LLM")
                assert last_decision().reason is expected.reason
                acts.append(expected.act)
    assert len(llm.requests) == acts.count(False)
    assert set(acts) == {True, False}
