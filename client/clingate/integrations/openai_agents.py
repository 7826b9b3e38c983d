"""A model for the OpenAI Agents SDK.

It is not a guardrail, because those run beside the LLM call and can only abort it.
"""

import inspect
from collections.abc import AsyncIterator, Sequence
from typing import Any, Unpack

from clingate._call import Call, UnsupportedError
from clingate._decision import Decision
from clingate._gate import BaseGate
from clingate._policy import Policy, WrapOptions
from clingate._providers import responses
from clingate._providers.form import Form, Json, Reply, gathered
from clingate._questions import Asks
from clingate._request import State
from clingate.integrations import _needs

with _needs("openai-agents"):
    from agents import Model, ModelResponse, MultiProvider, Usage
    from openai.types.responses import Response, ResponseStreamEvent
    from pydantic import TypeAdapter

_SIGNATURE = inspect.signature(Model.get_response)
_EVENT: TypeAdapter[ResponseStreamEvent] = TypeAdapter(ResponseStreamEvent)


class GatedModel(Model):
    """Gates a Model, or a model's name.

    The options' functions get the arguments of `get_response`, by keyword. `fast` and `draft`
    may be Models.
    """

    def __init__(
        self, gate: BaseGate, model: Model | str, *, ask: Asks, **options: Unpack[WrapOptions]
    ) -> None:
        self._policy = Policy(gate, ask, **options)
        self._model = MultiProvider().get_model(model) if isinstance(model, str) else model

    async def get_response(self, *args: Any, **kwargs: Any) -> Any:
        call = _ModelCall(self._model.get_response, (), _by_keyword(args, kwargs))
        return await self._policy.acall(call)

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        call = _ModelCall(self._model.stream_response, (), _by_keyword(args, kwargs))
        result = await self._policy.acall(call)
        if isinstance(result, ModelResponse):
            for event in responses.events(_as_json(result), {}):
                yield _EVENT.validate_python(event)
        else:
            async for event in result:
                yield event

    def get_default_model_settings(self) -> Any:
        return self._model.get_default_model_settings()

    def get_retry_advice(self, request: Any) -> Any:
        return self._model.get_retry_advice(request)

    async def close(self) -> None:
        await self._model.close()


class _ModelCall(Call):
    def evidence(self) -> State:
        return responses.state({**self.kwargs, "conversation": self.kwargs["conversation_id"]})

    def run(self, function: Any) -> Any:
        return super().run(function.get_response if isinstance(function, Model) else function)

    def reply(self, value: Any, decision: Decision) -> Any:
        return self._reply(value, decision, may_speak=not self.kwargs["handoffs"])

    async def adopt(self, result: Any, decision: Decision) -> Any:
        if isinstance(result, str):
            return self._reply(result, decision, may_speak=True)
        return result

    def _reply(self, value: Any, decision: Decision, *, may_speak: bool) -> ModelResponse:
        """A triage agent's choice must name one of its agents. The user's text need not."""
        asked, schema = self.kwargs, self.kwargs["output_schema"]
        stored = asked["conversation_id"] or asked["previous_response_id"]
        if stored or asked["model_settings"].tool_choice not in (None, "auto", "none"):
            raise UnsupportedError
        tools = [each for each in asked["handoffs"] if each.agent_name == value]
        if tools or not may_speak:
            if len(tools) != 1 or tools[0].input_json_schema.get("properties"):
                raise UnsupportedError
            reply = Reply(decision.id, "{}", tools[0].tool_name)
        else:
            plain = schema is None or schema.is_plain_text()
            reply = Form(None if plain else schema.json_schema()).fill(value, decision)
        output = Response.model_validate(responses.response(reply)).output
        return ModelResponse(output=list(output), usage=Usage(), response_id=None)

    async def read(self, draft: Any) -> tuple[str, Any]:
        if isinstance(draft, ModelResponse):
            return responses.text([_as_json(draft)]), draft
        return await super().read(draft)

    def text(self, parts: Sequence[Any]) -> str:
        """A handoff says the name of its agent."""
        called = gathered(gathered(parts, "response")[-1:] or parts, "output", "name")
        agents = (each.agent_name for each in self.kwargs["handoffs"] if each.tool_name in called)
        return next(agents, None) or responses.said(parts)


def _by_keyword(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    names = list(_SIGNATURE.parameters)[1:]
    return dict(zip(names, args, strict=False)) | kwargs


def _as_json(result: ModelResponse) -> Json:
    whole = responses.response(Reply("", ""))
    usage = {name: getattr(result.usage, name) for name in whole["usage"]}
    output = [item.model_dump(exclude_none=True) for item in result.output]
    return {**whole, "id": result.response_id or whole["id"], "output": output, "usage": usage}
