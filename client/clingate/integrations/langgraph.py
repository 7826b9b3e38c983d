"""A conditional edge for hand-built LangGraph graphs."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack

from clingate._errors import InvalidRequestError
from clingate._gate import AsyncGate, BaseGate
from clingate._questions import Asks
from clingate._rpc.fields import field, fields_of
from clingate._rpc.request import Shown
from clingate._wrap.arguments import developer_turns
from clingate._wrap.call import Call
from clingate._wrap.options import WrapOptions
from clingate.integrations import _needs

with _needs("langgraph"):
    from langchain_core.messages import convert_to_messages


def gate_edge(
    gate: BaseGate, *, ask: Asks, escalate: str, **options: Unpack[WrapOptions]
) -> Callable[[Any], Any]:
    """A path for `add_conditional_edges`: the node for the gate's choice, or `escalate`.

    `labels` maps options to nodes. The options' functions get the graph's state, and `fast`,
    `on_emergency` and `on_insufficient` return a node's name.
    """
    given: Mapping[str, Any] = options
    for name in ("draft", "numbers", "record", "label", "redact", "audit", "fields"):
        if given.get(name):
            raise InvalidRequestError(
                f"An edge only picks a node, and sees no reply. For {name}=, wrap the node's LLM."
            )
    policy = gate._policy(ask, options)

    def edge(state: Any) -> Any:
        return policy.call(_Edge(lambda _: escalate, (state,), {}))

    async def aedge(state: Any) -> Any:
        return await policy.acall(_Edge(lambda _: escalate, (state,), {}))

    return aedge if isinstance(gate, AsyncGate) else edge


class _Edge(Call):
    calls_llm = False

    def shown(self) -> Shown:
        messages = field(self.args[0], "messages")
        if messages is None:
            raise InvalidRequestError('The graph has no "messages" in its state. Pass state=.')
        # The LLM's node may put any of the graph's state in its prompt.
        rest = (pair for pair in fields_of(self.args[0]).items() if pair[0] != "messages")
        return Shown(convert_to_messages(messages), developer_turns(rest))
