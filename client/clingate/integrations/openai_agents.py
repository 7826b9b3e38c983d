"""A model for the OpenAI Agents SDK.

It is not a guardrail, because those run beside the LLM call and can only abort it.
"""

import inspect
from collections.abc import AsyncIterator, Sequence
from typing import Any, Unpack

from clingate._decision import Decision
from clingate._errors import InvalidRequestError
from clingate._gate import BaseGate
from clingate._questions import Asks
from clingate._rpc.fields import check_request, is_stored
from clingate._rpc.request import Shown
from clingate._wrap.apis import responses
from clingate._wrap.apis.form import Form, Json, Reply, gathered
from clingate._wrap.call import Call, UnsupportedError
from clingate._wrap.options import WrapOptions
from clingate.integrations import _needs

with _needs("openai-agents"):
    from agents import Model, ModelResponse, Usage
    from agents.models import get_default_model_settings
    from openai.types.responses import Response, ResponseStreamEvent
    from pydantic import TypeAdapter

    from clingate.integrations._agents_run import AgentsRun, current_run

_SIGNATURE = inspect.signature(Model.get_response)
_READ = ("system_instructions", "input", "model_settings", "output_schema", "handoffs", "tracing")
_EVENT: TypeAdapter[ResponseStreamEvent] = TypeAdapter(ResponseStreamEvent)


class GatedModel(Model):
    """Gates a Model, or a model's name, which each run's own model provider looks up.

    The options' functions get the arguments of `get_response`, by keyword. `fast` and `draft`
    may be Models.
    """

    def __init__(
        self, gate: BaseGate, model: Model | str, *, ask: Asks, **options: Unpack[WrapOptions]
    ) -> None:
        self._policy = gate._policy(ask, options)
        self._given = model
        self._latest = None if isinstance(model, str) else model

    # Neither is async, so that the runner is still on the stack when it is called.
    def get_response(self, *args: Any, **kwargs: Any) -> Any:
        return self._policy.acall(self._call("get_response", _by_keyword(args, kwargs)))

    def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        return self._stream(self._call("stream_response", _by_keyword(args, kwargs)))

    def _call(self, method: str, asked: dict[str, Any]) -> "_ModelCall":
        given, run = self._given, current_run()
        if not isinstance(given, str):
            return _ModelCall(getattr(given, method), asked, run, getattr(given, "model", None))
        if run is None:
            # The default provider might send the patient's words where the user did not say.
            raise InvalidRequestError(
                "GatedModel cannot see which model provider this run uses. Give it a Model, "
                "such as provider.get_model(name), in place of the name."
            )

        def llm(**asked: Any) -> Any:
            model = self._latest = run.config.model_provider.get_model(given)
            settings = run.settings_for(given, model, asked)
            return getattr(model, method)(**asked | {"model_settings": settings})

        return _ModelCall(llm, asked, run, given)

    async def _stream(self, call: "_ModelCall") -> AsyncIterator[Any]:
        result = await self._policy.acall(call)
        if isinstance(result, ModelResponse):
            for event in responses.events(_as_json(result), {}):
                yield _EVENT.validate_python(event)
        else:
            async for event in result:
                yield event

    def get_default_model_settings(self) -> Any:
        if isinstance(self._given, str):
            return get_default_model_settings(self._given)
        return self._given.get_default_model_settings()

    def get_retry_advice(self, request: Any) -> Any:
        return self._latest.get_retry_advice(request) if self._latest else None

    async def close(self) -> None:
        if not isinstance(self._given, str):  # a provider closes its own
            await self._given.close()


class _ModelCall(Call):
    def __init__(self, llm: Any, asked: dict[str, Any], run: AgentsRun | None, name: Any) -> None:
        super().__init__(llm, (), asked)
        self._run, self._name = run, name

    def shown(self) -> Shown:
        asked = self.kwargs
        check_request(asked, read=_READ)
        check_request(asked["model_settings"])
        return responses.shown(
            {"input": asked["input"], "instructions": asked["system_instructions"]}
        )

    def named(self) -> dict[str, Any]:
        return {"model": self._name, **self.kwargs}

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
        # Out of sight of the runner, only a handoff has a next request to lose anything from.
        chained = self._run.is_stored if self._run else bool(asked["handoffs"])
        stored = chained or is_stored(asked, asked["model_settings"])
        if stored or asked["model_settings"].tool_choice not in (None, "auto", "none"):
            raise UnsupportedError
        tools = [each for each in asked["handoffs"] if each.agent_name == value]
        if tools or not may_speak:
            if len(tools) != 1 or tools[0].input_json_schema.get("properties"):
                raise UnsupportedError
            reply = Reply(decision.id, "{}", tools[0].tool_name)
        else:
            plain = schema is None or schema.is_plain_text()
            reply = Form(None if plain else schema.json_schema()).fill(
                value, decision, self.filling
            )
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
