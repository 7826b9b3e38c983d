"""Each adapter on its real framework, counting requests at a loopback server."""

import asyncio
import json
from types import SimpleNamespace
from typing import Literal
from unittest.mock import patch

import openai
import pydantic
import pytest

from clingate import AsyncGate, Choice, Gate, InvalidRequestError, Noul, Reason
from clingate.testing import FakeGate, act, escalate, flag, unsure
from mock_llm import OFFLINE, MockLLM

with patch.dict("os.environ", OFFLINE):  # LiteLLM reads it on import
    import agents
    import litellm
    import pydantic_ai
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from clingate.integrations.langchain import GateMiddleware
    from clingate.integrations.langgraph import gate_edge
    from clingate.integrations.litellm import gated
    from clingate.integrations.openai_agents import GatedModel
    from clingate.integrations.pydantic_ai import GateCapability

# LiteLLM's own types raise this when Pydantic first builds them.
pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier:UserWarning")

CASE = "My chest aches when I climb stairs."
SAID = [{"role": "user", "content": CASE}]


class Route(pydantic.BaseModel):
    to: Literal["Cardiology", "Neurology"]


@pytest.fixture
def rig(monkeypatch):
    with (
        asyncio.Runner() as runner,
        FakeGate(act("Cardiology")) as fake,
        MockLLM(lambda body: f"from {body['model']}") as llm,
        Gate(fake.address, timeout=10) as gate,
    ):
        for name, value in llm.env.items():
            monkeypatch.setenv(name, value)
        client = openai.AsyncOpenAI()
        yield SimpleNamespace(fake=fake, llm=llm, gate=gate, client=client, wait=runner.run)
        runner.run(client.close())


async def collect(stream):
    return [item async for item in stream]


class LangChain:
    modes = "sync", "async", "stream", "async stream"

    def model(self, rig, name):
        return ChatOpenAI(model=name)

    def build(self, rig, options, **agent):
        gating = [GateMiddleware(rig.gate, **options)]
        return create_agent(
            self.model(rig, "large"), system_prompt="Route.", middleware=gating, **agent
        )

    def run(self, rig, mode, **options):
        agent, given = self.build(rig, options), {"messages": SAID}
        if "stream" not in mode:
            result = rig.wait(agent.ainvoke(given)) if mode == "async" else agent.invoke(given)
            return result["messages"][-1].text
        stream = (agent.stream if mode == "stream" else agent.astream)(
            given, stream_mode="messages"
        )
        chunks = list(stream) if mode == "stream" else rig.wait(collect(stream))
        return "".join(chunk.text for chunk, _ in chunks)

    def structured(self, rig):
        agent = self.build(rig, {"ask": "specialty"}, response_format=Route)
        return agent.invoke({"messages": SAID})["structured_response"]


class LangGraph(LangChain):
    def build(self, rig, options):
        def llm(state):
            return {"messages": [self.model(rig, "large").invoke(state["messages"])]}

        graph = StateGraph(MessagesState).add_node(llm)
        graph.add_node("heart", lambda _: {"messages": [AIMessage("Cardiology")]})
        edge = gate_edge(rig.gate, escalate="llm", labels={"Cardiology": "heart"}, **options)
        return graph.add_conditional_edges(START, edge).compile()


class PydanticAI:
    modes = "async", "async stream"

    def model(self, rig, name):
        return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=rig.client))

    def build(self, rig, options, **agent):
        gating = [GateCapability(rig.gate, **options)]
        return pydantic_ai.Agent(
            self.model(rig, "large"), system_prompt="Route.", capabilities=gating, **agent
        )

    def run(self, rig, mode, **options):
        async def streamed():
            async with agent.run_stream(CASE) as result:
                return "".join(await collect(result.stream_text(delta=True)))

        agent = self.build(rig, options)
        return rig.wait(agent.run(CASE)).output if mode == "async" else rig.wait(streamed())

    def structured(self, rig):
        return rig.wait(self.build(rig, {"ask": "specialty"}, output_type=Route).run(CASE)).output


class OpenAIAgents:
    modes = "async", "async stream"

    def model(self, rig, name):
        return agents.OpenAIResponsesModel(name, rig.client)

    def build(self, rig, options, **agent):
        model = GatedModel(rig.gate, self.model(rig, "large"), **options)
        return agents.Agent(name="Router", instructions="Route.", model=model, **agent)

    def run(self, rig, mode, **options):
        async def streamed():
            result = agents.Runner.run_streamed(agent, CASE)
            raw = [getattr(event, "data", None) for event in await collect(result.stream_events())]
            assert "".join(getattr(data, "delta", "") for data in raw) == result.final_output
            return result

        agent = self.build(rig, options)
        return rig.wait(
            agents.Runner.run(agent, CASE) if mode == "async" else streamed()
        ).final_output

    def structured(self, rig):
        agent = self.build(rig, {"ask": "specialty"}, output_type=Route)
        return rig.wait(agents.Runner.run(agent, CASE)).final_output


class LiteLLM:
    modes = LangChain.modes

    def model(self, rig, name):
        def complete(_, messages, **arguments):
            sync = isinstance(arguments["client"], openai.OpenAI)
            return (litellm.completion if sync else litellm.acompletion)(
                f"openai/{name}", messages, **arguments
            )

        return complete

    def run(self, rig, mode, **options):
        is_async, stream = "async" in mode, "stream" in mode
        completion = gated(
            rig.gate, litellm.acompletion if is_async else litellm.completion, **options
        )
        with openai.OpenAI() as client:
            reply = completion(
                "openai/large", SAID, stream=stream, client=rig.client if is_async else client
            )
            reply = rig.wait(reply) if is_async else reply
            assert isinstance(
                reply, litellm.CustomStreamWrapper if stream else litellm.ModelResponse
            )
            if not stream:
                return reply.choices[0].message.content
            chunks = rig.wait(collect(reply)) if is_async else list(reply)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    def structured(self, rig):
        completion = gated(rig.gate, litellm.completion, ask="specialty")
        reply = completion(model="openai/large", messages=SAID, response_format=Route)
        assert reply.usage.total_tokens == 0
        return Route.model_validate_json(reply.choices[0].message.content)


REPLYING = [LangChain, PydanticAI, OpenAIAgents, LiteLLM]


def in_every_mode(frameworks):
    cases = [(framework, mode) for framework in frameworks for mode in framework.modes]
    return pytest.mark.parametrize(("framework", "mode"), cases)


@in_every_mode([*REPLYING, LangGraph])
def test_no_request_on_act_and_one_on_escalate(rig, framework, mode):
    assert framework().run(rig, mode, ask="specialty") == "Cardiology"
    assert not rig.llm.requests
    assert [(turn.role, turn.content) for turn in rig.fake.requests[0].state.messages] == [
        ("user", CASE)
    ]
    rig.fake.script(escalate(Reason.EMERGENCY))
    assert framework().run(rig, mode, ask="specialty") == "from large"
    assert len(rig.llm.requests) == 1


@in_every_mode(REPLYING)
def test_a_cheaper_model_replies_and_a_rejected_draft_is_never_seen(rig, framework, mode):
    adapter = framework()
    small = adapter.model(rig, "small")
    assert adapter.run(rig, mode, ask="easy_case", fast=small) == "from small"
    assert adapter.run(rig, mode, ask="answer_ok", draft=small) == "from small"
    assert rig.fake.requests[-1].asks[0].subject == "from small"
    rig.fake.script(act("no"))
    assert adapter.run(rig, mode, ask="answer_ok", draft=small) == "from large"
    assert (
        adapter.run(rig, mode, ask="sufficient", on_insufficient=lambda *_, **__: "Why?") == "Why?"
    )
    assert [body["model"] for body in rig.llm.requests] == ["small"] * 3 + ["large"]


@in_every_mode([*REPLYING, LangGraph])
def test_on_emergency_replies_to_a_flag_alone(rig, framework, mode):
    said, seen = ("heart", "Cardiology") if framework is LangGraph else ("Call 911.",) * 2
    rig.fake.script(flag(), unsure(), flag())
    replies = [
        framework().run(rig, mode, ask="intent", on_emergency=lambda *_, r=reply, **__: r)
        for reply in (said, said, None)
    ]
    assert replies == [seen, "from large", "from large"]
    assert len(rig.llm.requests) == 2


@pytest.mark.parametrize(("said", "seen"), [("Call 911.", "Call 911."), ("Nurse", "from nurse")])
def test_on_emergency_speaks_or_hands_off_for_a_triage_agent(rig, said, seen):
    adapter = OpenAIAgents()
    nurse = agents.Agent(name="Nurse", model=adapter.model(rig, "nurse"))
    options = {"ask": "intent", "on_emergency": lambda **_: said}
    rig.fake.script(flag())
    triage = adapter.build(rig, options, handoffs=[nurse])
    assert rig.wait(agents.Runner.run(triage, CASE)).final_output == seen


@pytest.mark.parametrize("framework", REPLYING)
def test_an_output_type_with_one_enum_is_filled(rig, framework):
    assert framework().structured(rig) == Route(to="Cardiology")
    assert not rig.llm.requests


def test_a_triage_agent_hands_off_without_its_llm(rig):
    adapter = OpenAIAgents()
    heart = agents.Agent(name="Heart", model=adapter.model(rig, "cardiologist"))
    triage = adapter.build(
        rig, {"ask": "specialty", "labels": {"Cardiology": "Heart"}}, handoffs=[heart]
    )
    assert rig.wait(agents.Runner.run(triage, CASE)).final_output == "from cardiologist"
    assert len(rig.llm.requests) == 1


def test_pydantic_ai_images_and_retries_go_to_the_llm(rig):
    agent = PydanticAI().build(rig, {"ask": "specialty"})
    photograph = pydantic_ai.BinaryContent(b"png", media_type="image/png")
    assert rig.wait(agent.run([CASE, photograph])).output == "from large"

    @agent.output_validator
    def refuse(output: str):
        if output == "Cardiology":
            raise pydantic_ai.ModelRetry("That clinic is closed.")
        return output

    assert rig.wait(agent.run(CASE)).output == "from large"


def test_an_async_gate_makes_an_async_edge(rig):
    edge = gate_edge(AsyncGate(rig.fake.address), ask="specialty", escalate="llm")
    assert rig.wait(edge({"messages": [("user", CASE)]})) == "Cardiology"


def test_a_litellm_stream_is_marked_as_the_gates_with_no_usage(rig):
    router = litellm.Router([{"model_name": "doctor", "litellm_params": {"model": "openai/large"}}])
    completion = gated(rig.gate, router.completion, ask="specialty")
    chunks = list(completion("doctor", SAID, stream=True, stream_options={"include_usage": True}))
    assert chunks[0].id.startswith("clingate-")
    assert chunks[-1].usage.total_tokens == 0
    assert not rig.llm.requests


@pytest.mark.parametrize(
    ("ending", "reply"),
    [
        ({"finish_reason": "length"}, "from large"),
        ({"finish_reason": "content_filter"}, "from large"),
        ({"stop_reason": "max_tokens"}, "from large"),
        ({"status": "incomplete"}, "from large"),
        ({"stop_reason": "end_turn"}, "Angina"),
    ],
)
def test_a_langchain_draft_that_was_cut_short_escalates(rig, ending, reply):
    draft = AIMessage("Angina", response_metadata=ending)
    assert LangChain().run(rig, "sync", ask="answer_ok", draft=lambda _: draft) == reply


def test_pydantic_ai_sends_a_question_asked_through_a_tool(rig):
    history = [
        pydantic_ai.ModelResponse([pydantic_ai.ToolCallPart("ask", {"q": "Pain?"}, "a")]),
        pydantic_ai.ModelRequest([pydantic_ai.ToolReturnPart("ask", "Yes.", "a")]),
    ]
    rig.wait(PydanticAI().build(rig, {"ask": "specialty"}).run(CASE, message_history=history))
    sent = [turn.content for turn in rig.fake.requests[0].state.messages]
    assert sent == ["Pain?", "Yes.", CASE]


def recorded(rig, log, *names):
    # In a thread, so that a shadow's task can finish on the loop meanwhile.
    rig.wait(asyncio.to_thread(rig.gate.close))
    lines = log.read_text().splitlines() if log.exists() else []
    return [tuple(map(json.loads(line).get, names)) for line in lines]


@in_every_mode(REPLYING)
def test_a_shadow_records_both_models(rig, tmp_path, caplog, framework, mode):
    adapter, log = framework(), tmp_path / "calls.jsonl"
    options = {"shadow": True, "record": log, "fast": lambda *_, **__: "from small"}
    if framework is not LiteLLM:  # whose client here closes with the call
        options["fast"] = adapter.model(rig, "small")
    assert adapter.run(rig, mode, ask=Noul("Easy?"), **options) == "from large"
    rows = recorded(rig, log, "state", "label", "cheap")
    if framework is LiteLLM and "stream" in mode:
        assert (rows, "cannot be watched" in caplog.text) == ([], True)
    else:
        assert rows == [({"messages": SAID}, "from large", "from small")]


def test_a_handoff_is_labelled_by_its_agent(rig, tmp_path):
    adapter, log = OpenAIAgents(), tmp_path / "calls.jsonl"
    labels = {"Cardiology": "Heart"}
    # The inner gate stands in for an LLM that hands off.
    inner = GatedModel(rig.gate, adapter.model(rig, "large"), ask="specialty", labels=labels)
    ask = Choice("Where to?", ["Neurology", "Cardiology"])
    model = GatedModel(rig.gate, inner, ask=ask, labels=labels, shadow=True, record=log)
    heart = agents.Agent(name="Heart", model=adapter.model(rig, "cardiologist"))
    rig.wait(agents.Runner.run(agents.Agent(name="Triage", model=model, handoffs=[heart]), CASE))
    assert recorded(rig, log, "label") == [("Cardiology",)]


@pytest.mark.parametrize("option", [{"record": "calls.jsonl"}, {"audit": 0.1}, {"label": str}])
def test_an_edge_refuses_to_record(rig, option):
    with pytest.raises(InvalidRequestError, match="sees no reply"):
        gate_edge(rig.gate, ask="specialty", escalate="llm", **option)
