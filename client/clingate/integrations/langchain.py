"""Middleware for LangChain's `create_agent`."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Unpack

from clingate._decision import Decision
from clingate._gate import BaseGate
from clingate._questions import Asks
from clingate._rpc.fields import check_request, is_stored, listed
from clingate._rpc.request import Shown
from clingate._wrap.apis.form import MODEL, Form
from clingate._wrap.call import Call, UnsupportedError
from clingate._wrap.options import WrapOptions
from clingate.integrations import _needs

with _needs("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.agents.structured_output import ProviderStrategy, ProviderStrategyBinding
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import Runnable

# LangChain passes on each provider's own words for how a reply ended.
_ENDINGS = ("finish_reason", "stop_reason", "status")
_WHOLE = ("stop", "end_turn", "stop_sequence", "complete", "completed")


class GateMiddleware(AgentMiddleware[Any, Any]):
    """Gates an agent's model calls.

    The options' functions get the ModelRequest. `fast` and `draft` may be chat models.
    """

    def __init__(self, gate: BaseGate, *, ask: Asks, **options: Unpack[WrapOptions]) -> None:
        self._policy = gate._policy(ask, options)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return self._policy.call(_ModelCall(handler, (request,), {}))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[..., Any]
    ) -> Any:
        return await self._policy.acall(_ModelCall(handler, (request,), {}))


class _ModelCall(Call):
    def shown(self) -> Shown:
        request = self.args[0]
        check_request(*_settings(request))
        prompt = request.system_message
        return Shown(list(request.messages), [] if prompt is None else [prompt])

    def named(self) -> dict[str, Any]:
        request = self.args[0]
        model = getattr(request.model, "model_name", None) or getattr(request.model, "model", None)
        return {"model": model, "messages": [request.system_message, *request.messages]}

    def run(self, function: Any) -> Any:
        if not isinstance(function, BaseChatModel):
            return super().run(function)
        # The tag keeps its tokens out of the agent's stream, since the reply may yet be dropped.
        quiet = function.model_copy(update={"tags": [*(function.tags or ()), "nostream"]})
        return self.llm(self.args[0].override(model=quiet))

    def reply(self, value: Any, decision: Decision) -> Any:
        request = self.args[0]
        if is_stored(*_settings(request)) or request.tool_choice not in (None, "auto", "none"):
            raise UnsupportedError
        wanted, spec = request.response_format, None
        if wanted is not None:
            try:
                spec = ProviderStrategy(getattr(wanted, "schema", wanted)).schema_spec
            except ValueError:  # a union of schemas
                raise UnsupportedError from None
        reply = Form(spec.json_schema if spec else None).fill(value, decision, self.filling)
        message = AIMessage(
            reply.text,
            id=reply.id,
            response_metadata={"model_name": MODEL},
            usage_metadata={"input_tokens": 0, "output_tokens": 0, "total_tokens": 0},
        )
        parsed = ProviderStrategyBinding.from_schema_spec(spec).parse(message) if spec else None
        return ModelResponse([message], parsed)

    async def read(self, draft: Any) -> tuple[str, Any]:
        message = _message(draft)
        if not isinstance(message, AIMessage):
            return await super().read(draft)
        endings = filter(None, map(message.response_metadata.get, _ENDINGS))
        if message.tool_calls or any(str(ending).lower() not in _WHOLE for ending in endings):
            raise UnsupportedError
        return str(message.text), draft

    def text(self, parts: Sequence[Any]) -> str:
        message = _message(parts[0])
        return "".join(json.dumps(call["args"]) for call in message.tool_calls) or str(message.text)


def _settings(request: ModelRequest[Any]) -> Iterator[Any]:
    """The fields that the call, its model, and whatever is bound to that add to the request."""
    yield request.model_settings
    models: list[Any] = [request.model]
    while models:
        # Not getattr, which a binding would pass on to its model.
        own = vars(models.pop())
        names = listed("request", "bags") | listed("request", "stored")
        yield own.get("kwargs")
        yield {name: own.get(name) for name in names}
        inner = [own.get("bound"), own.get("runnable"), own.get("default")]
        models += filter(
            lambda each: isinstance(each, Runnable), [*inner, *(own.get("fallbacks") or ())]
        )


def _message(reply: Any) -> Any:
    return reply.result[0] if isinstance(reply, ModelResponse) else reply
