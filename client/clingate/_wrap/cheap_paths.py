"""Runs the user's cheaper paths, in place of the LLM or beside it."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import math
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from clingate._recording import backlog
from clingate._recording.recorder import CheapReply
from clingate._wrap.call import Call, complete, is_stream
from clingate._wrap.options import Settings

T = TypeVar("T")


class NoReplyError(ValueError):
    """The function returned None."""


async def result_of(call: Call, function: Any) -> Any:
    if call.is_aside and call.is_async and not inspect.iscoroutinefunction(function):
        result = await asyncio.wrap_future(_in_thread(lambda: call.run(function)))
    else:
        result = call.run(function)
    result = await call.settle(result)
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError
    if result is None:
        raise NoReplyError
    return result


async def fast(call: Call, settings: Settings) -> CheapReply:
    return CheapReply(await call.hear(await result_of(call, settings.fast)))


async def draft(call: Call, settings: Settings) -> CheapReply:
    result = await result_of(call, settings.draft)
    text, adoptable = await call.read(result)
    if not any(map(str.isalnum, text)):  # the gate refuses such a subject
        raise ValueError
    whole, numbers = text if is_stream(result) else result, None
    if measure := settings.numbers:
        numbers = {str(name): float(value) for name, value in measure(whole).items()}
        if not all(map(math.isfinite, numbers.values())):
            raise ValueError
    return CheapReply(call.said([whole]), text, numbers, adoptable)


def start(call: Call, step: Callable[[], Coroutine[Any, Any, Any]]) -> backlog.Pending:
    """Runs a step beside the call: in a task if the call is async, and otherwise in a thread."""
    return asyncio.create_task(step()) if call.is_async else _in_thread(lambda: complete(step()))


async def wait(pending: backlog.Pending, seconds: float) -> None:
    """Returns when it is done or the time is up, and leaves it running."""
    if isinstance(pending, asyncio.Future):
        await asyncio.wait([pending], timeout=seconds)
    else:
        concurrent.futures.wait([pending], seconds)


def _in_thread(work: Callable[[], T]) -> concurrent.futures.Future[T]:
    return backlog.current().pool.submit(contextvars.copy_context().run, work)
