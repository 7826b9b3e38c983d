"""What each way of putting the gate before an LLM adds to a call, in a short and a long chat."""

import asyncio
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from clingate import Gate, Outcome
from clingate_lab.markdown import markdown, shown
from clingate_lab.results.loopback import OFFLINE, Server, beyond, by_turns, llm_command
from clingate_lab.results.run import Parts, Run
from clingate_tools.bench.measure import median, paired
from clingate_tools.datasets import sources
from clingate_tools.evaluation.report import Cell, Table

Chat = list[dict[str, str]]
Caller = Callable[[Chat], object]

_CALLS = 100
_SIZES = (5, 50)
_SKIPPED = [{"role": "user", "content": "can u send a refill of my lisinopril pls"}]


def measure(run: Run) -> Parts:
    os.environ.update(OFFLINE)
    interview = max((each.turns for each in sources.osce(run.data)), key=len)
    start = next(at for at, turn in enumerate(interview) if turn["role"] == "user")
    chats = {size: interview[start : start + size] for size in _SIZES}
    table: Table = {}
    with ExitStack() as stack:
        url = f"http://127.0.0.1:{Server(stack, llm_command).port}"
        gate, outcomes = stack.enter_context(Gate.in_process()), list[Outcome]()
        options = {"ask": "intent", "on_outcome": outcomes.append}
        runner = stack.enter_context(asyncio.Runner())
        pairs = _clients(url, gate, options) | _frameworks(url, gate, options, runner)

        def times(call: Caller, others: list[Caller], chat: Chat, action: str) -> list[list[float]]:
            outcomes.clear()
            callers: list[Caller] = [call, partial(gate.decide, ask="intent"), *others]
            steps = {str(at): partial(each, chat) for at, each in enumerate(callers)}
            found = by_turns(steps, run.sample or _CALLS)
            if {outcome.action for outcome in outcomes} != {action}:
                raise RuntimeError(f"A timed call did not end in {action}.")
            return [*found.values()]

        for name, (bare, gated) in pairs.items():
            row: dict[str, Cell] = {}
            for size, chat in chats.items():
                found = times(gated, [bare], chat, "llm")
                row[f"{size} messages: with no gate"] = shown(median(found[-1]), ".2f")
                row[f"{size} messages: added"] = shown(paired(beyond, *found), ".2f")
            row["A skipped call"] = shown(
                paired(beyond, *times(gated, [], _SKIPPED, "answer")), ".2f"
            )
            table[name] = row
    return {"adapters": markdown("Milliseconds", table), "calls": str(run.sample or _CALLS)}


def _clients(url: str, gate: Gate, options: dict[str, Any]) -> dict[str, list[Caller]]:
    """For each: a call without the gate, and the same call with it."""
    import litellm
    from anthropic import Anthropic
    from openai import OpenAI

    from clingate.integrations.litellm import gated

    def both(llm: Any) -> tuple[Any, Any]:
        return llm, gate.wrap(llm, **options)

    def completing(complete: Any, stream: bool) -> Caller:
        read: Any = list if stream else id
        return lambda chat: read(complete(messages=chat, stream=stream))

    openai = both(OpenAI(base_url=f"{url}/v1", api_key="local"))
    anthropic = both(Anthropic(base_url=url, api_key="local"))
    chats = [partial(client.chat.completions.create, model="m") for client in openai]
    lites = [
        partial(each, model="openai/gpt-4.1", api_base=f"{url}/v1", api_key="local")
        for each in (litellm.completion, gated(gate, litellm.completion, **options))
    ]
    return {
        "A function": [*both(lambda messages: "symptom")],
        "OpenAI, chat": [completing(each, False) for each in chats],
        "OpenAI, chat, streamed": [completing(each, True) for each in chats],
        "OpenAI, responses": [
            partial(lambda client, chat: client.responses.create(model="m", input=chat), each)
            for each in openai
        ],
        "Anthropic": [
            completing(partial(each.messages.create, model="m", max_tokens=9), False)
            for each in anthropic
        ],
        "LiteLLM": [completing(each, False) for each in lites],
        "LiteLLM, streamed": [completing(each, True) for each in lites],
    }


def _frameworks(
    url: str, gate: Gate, options: dict[str, Any], runner: asyncio.Runner
) -> dict[str, list[Caller]]:
    import agents
    import pydantic_ai
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.graph import END, START, MessagesState, StateGraph
    from openai import AsyncOpenAI
    from pydantic import SecretStr
    from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from clingate.integrations.langchain import GateMiddleware
    from clingate.integrations.langgraph import gate_edge
    from clingate.integrations.openai_agents import GatedModel
    from clingate.integrations.pydantic_ai import GateCapability

    client = AsyncOpenAI(base_url=f"{url}/v1", api_key="local")
    chat_model = ChatOpenAI(model="m", base_url=f"{url}/v1", api_key=SecretStr("local"))

    def invoking(graph: Any) -> Caller:
        return lambda chat: graph.invoke({"messages": chat})

    def graph(edge: Callable[[Any], Any]) -> Caller:
        built = StateGraph(MessagesState)
        built.add_node("llm", lambda state: {"messages": [chat_model.invoke(state["messages"])]})
        return invoking(built.add_conditional_edges(START, edge).compile())

    def pydantic(*capabilities: Any) -> Caller:
        model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
        agent = pydantic_ai.Agent(model, capabilities=capabilities)

        def call(chat: Chat) -> object:
            history = [
                ModelRequest.user_text_prompt(turn["content"])
                if turn["role"] == "user"
                else ModelResponse([TextPart(turn["content"])])
                for turn in chat[:-1]
            ]
            return runner.run(agent.run(chat[-1]["content"], message_history=history))

        return call

    def openai_agent(model: Any) -> Callable[[Any], object]:
        agent = agents.Agent(name="Router", model=model)
        return lambda chat: runner.run(agents.Runner.run(agent, chat))

    model = agents.OpenAIChatCompletionsModel("m", client)
    edge = gate_edge(gate, escalate="llm", labels={"refill": END}, **options)
    return {
        "LangChain": [
            invoking(create_agent(chat_model, middleware=each))
            for each in ([], [GateMiddleware(gate, **options)])
        ],
        "LangGraph": [graph(lambda _: "llm"), graph(edge)],
        "Pydantic AI": [pydantic(), pydantic(GateCapability(gate, **options))],
        "OpenAI Agents": [openai_agent(model), openai_agent(GatedModel(gate, model, **options))],
    }
