"""Puts a policy in front of an LLM, keeping its kind: sync or async, streaming or not."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable
from typing import Any

from clingate._decision import Decision
from clingate._errors import InvalidRequestError
from clingate._wrap.call import Call
from clingate._wrap.policy import Policy
from clingate._wrap.sdk import gated
from clingate._wrap.twin import redirected, sdk_of


class _StreamingCall(Call):
    def reply(self, value: Any, decision: Decision) -> Any:
        return (chunk for chunk in [super().reply(value, decision)])


def wrap(llm: Any, policy: Policy, *, always_async: bool) -> Any:
    if sdk_of(llm):
        return gated(llm, policy)
    method = inspect.unwrap(llm, stop=inspect.ismethod)
    resource: Any = getattr(method, "__self__", None)
    if sdk_of(client := getattr(resource, "_client", None)):  # client.messages.create, say
        twin = gated(client, policy)
        if method is not llm:
            return redirected(llm, client, twin)
        return getattr(type(resource)(twin), llm.__name__)
    if not callable(llm):
        raise InvalidRequestError(
            f"wrap takes a callable, or an OpenAI or Anthropic client, not {type(llm).__name__}."
        )
    kind = _StreamingCall if _is(inspect.isgeneratorfunction, llm) else Call
    return function(llm, policy, kind, always_async=always_async)


def function(llm: Any, policy: Policy, kind: type[Call], *, always_async: bool = False) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return policy.call(kind(llm, args, kwargs))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await policy.acall(kind(llm, args, kwargs))

    async def astream(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        chunks = await policy.acall(_StreamingCall(llm, args, kwargs))
        if hasattr(chunks, "__aiter__"):
            async for chunk in chunks:
                yield chunk
        else:
            for chunk in chunks:
                yield chunk

    wrapper: Any
    if _is(inspect.isasyncgenfunction, llm):
        wrapper = astream
    elif always_async or _is(inspect.iscoroutinefunction, llm):
        wrapper = acall
    else:
        wrapper = call
        for name in ("fast", "draft", "on_emergency", "on_insufficient"):
            if _is(inspect.iscoroutinefunction, getattr(policy.settings, name)):
                raise InvalidRequestError(f"{name}= is async and the LLM is not. Make them alike.")
    functools.update_wrapper(wrapper, llm, updated=())
    pick = policy.settings.state
    wrapper.explain = lambda *args, **kwargs: policy.explain(kind(llm, args, kwargs).state(pick))
    return wrapper


def _is(test: Callable[[Any], bool], function: Any) -> bool:
    """Looks through partials, decorators and callable objects."""
    while isinstance(function, functools.partial):
        function = function.func
    return callable(function) and any(
        map(test, (function, inspect.unwrap(function), type(function).__call__))
    )
