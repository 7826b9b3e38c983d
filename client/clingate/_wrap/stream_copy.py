"""Copies a stream's chunks as the caller reads it, without reading ahead or changing its type."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, closing
from typing import Any, TypeAlias

# Told all the chunks, or None if they did not all pass.
Heard: TypeAlias = Callable[[list[Any] | None], None]


def copied(stream: Any, heard: Heard) -> Any:
    """What the caller gets in place of `stream`."""
    if inspect.isgenerator(stream):
        return _copy(stream, heard)
    if inspect.isasyncgen(stream):
        return _async_copy(stream, heard)
    if type(stream).__module__ in ("openai", "anthropic") and hasattr(stream, "_iterator"):
        stream._iterator = copied(stream._iterator, heard)
    else:
        heard(None)
    return stream


def _copy(stream: Generator[Any, Any, Any], heard: Heard) -> Generator[Any, Any, Any]:
    chunks, whole = [], False
    try:
        with closing(stream):
            while True:
                chunks.append(next(stream))
                yield chunks[-1]
    except StopIteration as end:
        whole = True
        return end.value
    finally:
        heard(chunks if whole else None)


async def _async_copy(stream: AsyncGenerator[Any, Any], heard: Heard) -> AsyncGenerator[Any, Any]:
    chunks, whole = [], False
    try:
        async with aclosing(stream):
            async for chunk in stream:
                chunks.append(chunk)
                yield chunk
        whole = True
    finally:
        heard(chunks if whole else None)
