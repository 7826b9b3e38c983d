"""A capability for Pydantic AI agents."""

from collections.abc import Iterator, Sequence
from typing import Any, Unpack

from clingate._decision import Decision
from clingate._errors import UnreadableError
from clingate._gate import BaseGate
from clingate._questions import Asks
from clingate._rpc.fields import check_request, is_stored
from clingate._rpc.request import Shown, system
from clingate._wrap.apis.form import MODEL, Form
from clingate._wrap.call import Call, UnsupportedError
from clingate._wrap.options import WrapOptions
from clingate.integrations import _needs

with _needs("pydantic-ai"):
    from pydantic_ai import RunContext
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import CachePoint, ModelResponse, TextContent, TextPart, ToolCallPart
    from pydantic_ai.models import Model, ModelRequestContext

# Bookkeeping, with no text. The instructions now in force are among the request's parameters.
_NO_TEXT = (
    "instruction-baseline",
    "instruction-digest",
    "tool-availability",
    "capability-load",
    "model-settings",
)


class GateCapability(AbstractCapability[Any]):
    """Gates an agent's model requests.

    The options' functions get the ModelRequestContext. `fast` and `draft` may be Models.
    """

    def __init__(self, gate: BaseGate, *, ask: Asks, **options: Unpack[WrapOptions]) -> None:
        self._policy = gate._policy(ask, options)

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a live gate, so it cannot be built from an agent spec."""

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> Any:
        return await self._policy.acall(_Request(handler, (request_context,), {}))


class _Request(Call):
    def shown(self) -> Shown:
        asked = self.args[0]
        check_request(asked.model_settings, *_settings(asked.model))
        parts = (part for message in asked.messages for part in message.parts)
        said = [message for part in parts for message in _messages(part)]
        instructions = asked.model_request_parameters.instruction_parts or ()
        return Shown(said, system([part.content for part in instructions]))

    def named(self) -> dict[str, Any]:
        asked = self.args[0]
        parts = (part for message in asked.messages for part in message.parts)
        prompts = [part for part in parts if part.part_kind == "system-prompt"]
        prompts += asked.model_request_parameters.instruction_parts or ()
        return {"model": asked.model.model_name, "system": [part.content for part in prompts]}

    def run(self, function: Any) -> Any:
        if not isinstance(function, Model):
            return super().run(function)
        # Not through the handler, which may be called only once and is kept for the LLM.
        asked = self.args[0]
        return function.request(
            asked.messages, asked.model_settings, asked.model_request_parameters
        )

    def reply(self, value: Any, decision: Decision) -> Any:
        wanted = self.args[0].model_request_parameters
        choice = (self.args[0].model_settings or {}).get("tool_choice")
        if choice not in (None, "auto", "none") or len(wanted.output_tools) > 1:
            raise UnsupportedError
        if is_stored(self.args[0].model_settings, *_settings(self.args[0].model)):
            raise UnsupportedError
        if wanted.output_tools:
            form = Form(wanted.output_tools[0].parameters_json_schema, wanted.output_tools[0].name)
        elif wanted.allow_text_output:
            form = Form(wanted.output_object.json_schema if wanted.output_object else None)
        else:
            raise UnsupportedError
        reply = form.fill(value, decision, self.filling)
        part = ToolCallPart(reply.tool, reply.text) if reply.tool else TextPart(reply.text)
        return ModelResponse(
            [part], model_name=MODEL, provider_details={"decision_id": decision.id}
        )

    async def read(self, draft: Any) -> tuple[str, Any]:
        if not isinstance(draft, ModelResponse):
            return await super().read(draft)
        if draft.tool_calls or draft.finish_reason not in (None, "stop"):
            raise UnsupportedError
        return draft.text or "", draft

    def text(self, parts: Sequence[Any]) -> str:
        [reply] = parts
        return "".join(call.args_as_json_str() for call in reply.tool_calls) or reply.text or ""


def _settings(model: Any) -> Iterator[Any]:
    """The model's own, and those of any model that it wraps or falls back on."""
    yield model.settings
    for inner in (getattr(model, "wrapped", None), *getattr(model, "models", ())):
        if isinstance(inner, Model):
            yield from _settings(inner)


def _messages(part: Any) -> Iterator[dict[str, Any]]:
    kind = part.part_kind
    if kind == "user-prompt":
        for item in [part.content] if isinstance(part.content, str) else part.content:
            if not isinstance(item, CachePoint):
                content = item.content if isinstance(item, TextContent) else item
                yield {"role": "user", "content": content}
    elif kind == "text":
        yield {"role": "assistant", "content": part.content}
    elif kind in ("system-prompt", "instruction", "instruction-delta"):
        yield from system(part.content)
    elif kind == "thinking":
        yield {"type": "thinking", "thinking": part.content}
    elif kind == "tool-call":
        yield {"type": "tool_call", "id": part.tool_call_id, "args": part.args}
    elif kind == "tool-return" and not part.files:
        yield {"role": "tool", "content": part.model_response_str(), "call_id": part.tool_call_id}
    elif not kind.startswith(_NO_TEXT):
        # That includes a retry: asked again, the gate would repeat the reply that was refused.
        raise UnreadableError(f"The gate cannot read the conversation's {kind} part.")
