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
    from langchain.agents.middleware import wrap_model_call
    from langchain_core.messages import AIMessage
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from clingate.integrations.langchain import GateMiddleware
    from clingate.integrations.langgraph import gate_edge
    from clingate.integrations.litellm import gated
    from clingate.integrations.openai_agents import GatedModel
    from clingate.integrations.pydantic_ai import GateCapability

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


def sent(rig):
    return [(turn.role, turn.content) for turn in rig.fake.requests[-1].state.messages]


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
    prompt = [] if framework in (LiteLLM, LangGraph) else [("system", "Route.")]
    assert sent(rig) == [*prompt, ("user", CASE)]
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
    assert sent(rig) == [("assistant", '{"q": "Pain?"}'), ("tool", "Yes."), ("user", CASE)]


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
        assert "large" in recorded(rig, log, "llm")[0][0]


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


def run_agent(rig, stream, agent, **options):
    async def streamed():
        result = agents.Runner.run_streamed(agent, CASE, **options)
        await collect(result.stream_events())
        return result

    return rig.wait(streamed() if stream else agents.Runner.run(agent, CASE, **options))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("use_responses", [False, True])
@pytest.mark.parametrize(
    ("of_agent", "of_run"),
    [(None, None), ({"temperature": 0.5}, None), (None, {"timeout": 9, "verbosity": "high"})],
)
def test_a_named_model_is_the_runs_own_with_the_sdks_defaults(
    rig, stream, use_responses, of_agent, of_run
):
    rig.fake.script(escalate())
    settings = {"model_settings": agents.ModelSettings(**of_agent)} if of_agent else {}
    with MockLLM() as own:
        client = rig.client.with_options(base_url=own.openai_url)
        config = agents.RunConfig(
            model_provider=agents.OpenAIProvider(openai_client=client, use_responses=use_responses),
            model_settings=of_run and agents.ModelSettings(**of_run),
        )
        for model in ("gpt-5.4", GatedModel(rig.gate, "gpt-5.4", ask="specialty")):
            agent = agents.Agent("A", model=model, handoffs=[agents.Agent("B")], **settings)
            run_agent(rig, stream, agent, run_config=config)
    plain, through_gate = own.requests
    assert (through_gate, rig.llm.requests) == (plain, [])
    assert ("verbosity" in json.dumps(plain)) == (of_agent is None)


def test_a_named_model_is_never_guessed_outside_a_run(rig):
    with pytest.raises(InvalidRequestError, match="Give it a Model"):
        GatedModel(rig.gate, "large", ask="specialty").get_response(None, CASE)


@pytest.mark.parametrize("stream", [False, True])
def test_the_provider_hears_the_patient_in_a_run_that_it_stores(rig, stream):
    adapter, outcomes = OpenAIAgents(), []
    heart = agents.Agent(name="Cardiology", model=adapter.model(rig, "cardiologist"))
    triage = adapter.build(
        rig, {"ask": "specialty", "on_outcome": outcomes.append}, handoffs=[heart]
    )
    run_agent(rig, stream, triage, auto_previous_response_id=True)
    assert CASE in json.dumps(rig.llm.requests[0])
    run_agent(rig, stream, triage)
    assert [each.cause for each in outcomes] == ["unsupported", None]


def langchain_with(rig, options, model=None, bound=None, settings=None):
    @wrap_model_call
    def configure(request, handler):
        llm = request.model.bind(**bound) if bound else request.model
        return handler(request.override(model=llm, model_settings=settings or {}))

    llm = ChatOpenAI(model="large", use_responses_api=True, **model or {})
    agent = create_agent(llm, middleware=[configure, GateMiddleware(rig.gate, **options)])
    return agent.invoke({"messages": SAID})["messages"][-1].text


def pydantic_ai_with(rig, options, model=None, settings=None):
    provider = OpenAIProvider(openai_client=rig.client)
    llm = OpenAIResponsesModel("large", provider=provider, settings=model)
    agent = pydantic_ai.Agent(llm, capabilities=[GateCapability(rig.gate, **options)])
    return rig.wait(agent.run(CASE, model_settings=settings)).output


def agents_with(rig, options, settings=None, **run):
    agent = OpenAIAgents().build(
        rig, options, model_settings=agents.ModelSettings(**settings or {})
    )
    return run_agent(rig, False, agent, **run).final_output


def litellm_with(rig, options, settings):
    with openai.OpenAI() as client:
        completion = gated(rig.gate, litellm.completion, **options)
        reply = completion("openai/large", SAID, client=client, **settings)
    return reply.choices[0].message.content


EARLIER = {"previous_response_id": "resp_1"}


@pytest.mark.parametrize(
    ("run", "given"),
    [
        (langchain_with, {"model": {"model_kwargs": EARLIER}}),
        (langchain_with, {"model": {"extra_body": {"conversation": "conv_1"}}}),
        (langchain_with, {"model": {"use_previous_response_id": True}}),
        (langchain_with, {"bound": EARLIER}),
        (langchain_with, {"settings": EARLIER}),
        (pydantic_ai_with, {"model": {"openai_conversation_id": "conv_1"}}),
        (pydantic_ai_with, {"settings": {"openai_previous_response_id": "resp_1"}}),
        (pydantic_ai_with, {"settings": {"openai_previous_response_id": "auto"}}),
        (agents_with, EARLIER),
        (agents_with, {"conversation_id": "conv_1"}),
        (agents_with, {"settings": {"extra_body": EARLIER}}),
        (litellm_with, {"settings": {"extra_body": {"thread": {"type": "create"}}}}),
    ],
)
def test_a_conversation_that_the_provider_holds_goes_to_it(rig, run, given):
    assert run(rig, {"ask": "specialty"}, **given) == "from large"
    assert not rig.fake.requests
    picked = {"ask": "specialty", "state": lambda *_, **__: CASE}
    assert run(rig, picked, **given) == "from large"


@pytest.mark.parametrize("run", [langchain_with, pydantic_ai_with, agents_with, litellm_with])
def test_only_settings_known_to_be_harmless_act(rig, run):
    harmless = {"temperature": 0.5, "max_tokens": 20, "extra_body": {"top_k": 5}}
    assert run(rig, {"ask": "specialty"}, settings=harmless) == "Cardiology"
    assert run(rig, {"ask": "specialty"}, settings={"extra_body": {"memory": "m"}}) == "from large"


def test_pydantic_ais_instructions_are_read(rig):
    agent = PydanticAI().build(rig, {"ask": "specialty"}, instructions=lambda: "He is choking.")
    rig.wait(agent.run(CASE))
    assert sent(rig) == [("system", "He is choking."), ("system", "Route."), ("user", CASE)]


def test_an_edge_reads_the_rest_of_the_graphs_state(rig):
    edge = gate_edge(rig.gate, ask="specialty", escalate="llm")
    edge({"messages": SAID, "summary": "He is choking on food."})
    assert sent(rig) == [("developer", "He is choking on food."), ("user", CASE)]


@pytest.mark.parametrize("framework", [LangChain, PydanticAI, OpenAIAgents])
def test_a_history_of_the_frameworks_own_replies_still_acts(rig, framework):
    agent = framework().build(rig, {"ask": "specialty"})
    rig.fake.script(escalate(), act("Cardiology"))
    if framework is LangChain:
        agent.invoke({"messages": [*agent.invoke({"messages": SAID})["messages"], *SAID]})
    elif framework is PydanticAI:
        rig.wait(agent.run(CASE, message_history=rig.wait(agent.run(CASE)).all_messages()))
    else:
        rig.wait(agents.Runner.run(agent, run_agent(rig, False, agent).to_input_list() + SAID))
    assert [role for role, _ in sent(rig)] == ["system", "user", "assistant", "user"]
    assert len(rig.llm.requests) == 1
