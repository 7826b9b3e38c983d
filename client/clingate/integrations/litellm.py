"""LiteLLM's `completion` and `acompletion`, and those of its Router."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, Unpack, cast

from clingate._decision import Decision
from clingate._gate import BaseGate
from clingate._questions import Asks
from clingate._rpc.request import Shown
from clingate._wrap.apis import chat
from clingate._wrap.call import Call, drain
from clingate._wrap.function import function
from clingate._wrap.options import WrapOptions
from clingate.integrations import _needs

with _needs("litellm"):
    from litellm import CustomStreamWrapper, stream_chunk_builder
    from litellm.llms.base_llm.base_utils import type_to_response_format_param
    from litellm.types.utils import ModelResponse

F = TypeVar("F", bound=Callable[..., Any])


def gated(gate: BaseGate, completion: F, *, ask: Asks, **options: Unpack[WrapOptions]) -> F:
    """`completion`, with the gate in front of it. On act it returns LiteLLM's own types."""
    return cast(F, function(completion, gate._policy(ask, options), _Completion))


class _Completion(Call):
    @property
    def body(self) -> dict[str, Any]:
        return dict(zip(("model", "messages"), self.args, strict=False)) | dict(self.kwargs)

    def shown(self) -> Shown:
        return chat.shown(self.body)

    def named(self) -> dict[str, Any]:
        return self.body

    def reply(self, value: Any, decision: Decision) -> Any:
        body = self.body
        body["response_format"] = type_to_response_format_param(body.get("response_format"))
        return self._replay(
            ModelResponse(**chat.response(chat.form(body).fill(value, decision, self.filling)))
        )

    async def adopt(self, result: Any, decision: Decision) -> Any:
        if isinstance(result, ModelResponse) and self.kwargs.get("stream"):
            return await self.settle(self._replay(result))
        return await super().adopt(result, decision)

    async def read(self, draft: Any) -> tuple[str, Any]:
        if isinstance(draft, CustomStreamWrapper):
            draft = stream_chunk_builder(await drain(draft) if self.is_async else list(draft))
        if isinstance(draft, ModelResponse):
            return chat.text([draft.model_dump(warnings=False)]), draft
        return await super().read(draft)

    def text(self, parts: Sequence[Any]) -> str:
        return chat.said(parts)

    def _replay(self, response: ModelResponse) -> Any:
        if not self.kwargs.get("stream"):
            return response
        # Only LiteLLM can build its stream type. Given a mock_response, it sends no request.
        return self.llm(*self.args, **{**self.kwargs, "mock_response": response, "caching": False})
