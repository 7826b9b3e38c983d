"""One LLM call as the policy sees it. Providers and frameworks each subclass it."""

import copy
import inspect
from collections.abc import (
    AsyncIterator,
    Callable,
    Coroutine,
    Hashable,
    Iterator,
    Mapping,
    Sequence,
)
from typing import Any, NamedTuple, Self, TypeVar

from clingate._decision import Decision
from clingate._errors import InvalidRequestError
from clingate._recording.labels import decoded
from clingate._rpc.fields import field
from clingate._rpc.request import Shown, State
from clingate._wrap import arguments

T = TypeVar("T")

CHOICE, PROBABILITY = "$choice", "$probability"


class UnsupportedError(Exception):
    """The call wants a reply that the gate cannot give. A message, if any, is logged."""


class Filling(NamedTuple):
    """What a structured reply may hold beside the choice."""

    fields: Mapping[str, Any]
    # Set only when the reply is the gate's own answer, and not some function's.
    probability: float | None = None

    def values(self, choice: Any) -> dict[str, Any]:
        """`fields`, with the gate's answer in place of the marks. Without one, those go."""
        marks = {CHOICE: choice, PROBABILITY: self.probability}
        return {
            name: marks[value] if marked else value
            for name, value in self.fields.items()
            if not (marked := value in (CHOICE, PROBABILITY)) or self.probability is not None
        }

    def answer_in(self, reply: Any) -> Any:
        """The part of an LLM's reply that the gate's choice would stand in for."""
        if not (self.fields and isinstance(found := decoded(reply), Mapping)):
            return reply
        chosen = [value for name, value in found.items() if self.fields.get(name) == CHOICE]
        rest = chosen or [value for name, value in found.items() if name not in self.fields]
        return rest[0] if len(rest) == 1 else rest or reply

    @property
    def places_choice(self) -> bool:
        """Whether `values` is a whole reply."""
        return self.probability is not None and CHOICE in self.fields.values()


class Call:
    """A call to a plain function: its arguments are the state, and any value is a reply."""

    is_async = False
    is_aside = False
    calls_llm = True
    filling = Filling({})

    def __init__(
        self, llm: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self.llm = llm
        self.args = args
        self.kwargs = kwargs

    def state(self, pick: Callable[..., State] | None) -> State | Shown:
        """What the user's `state=` picks out, or else all that the LLM would see."""
        return pick(*self.args, **self.kwargs) if pick else self.shown()

    def shown(self) -> Shown:
        """Raises UnreadableError if some of it cannot be read."""
        return arguments.shown(self.llm, self.args, self.kwargs)

    def named(self) -> Mapping[str, Any]:
        """The arguments by name, for a record to find the `model` and the system prompt in."""
        name = getattr(self.llm, "__qualname__", type(self.llm).__qualname__)
        return {"model": f"{name}()"} | arguments.named(self.llm, self.args, self.kwargs)

    def conversation(self, namer: Callable[..., Hashable] | None) -> Hashable:
        """The consultation's name, or None."""
        return namer(*self.args, **self.kwargs) if namer else None

    def escalate(self) -> Any:
        """Calls the LLM."""
        return self.llm(*self.args, **self.kwargs)

    def run(self, function: Any) -> Any:
        """Calls one of the user's functions with the call's arguments."""
        return function(*self.args, **self.kwargs)

    def reply(self, value: Any, decision: Decision) -> Any:
        """`value` in the form that the LLM would return. May raise UnsupportedError."""
        return self.filling.values(value) if self.filling.places_choice else value

    async def adopt(self, result: Any, decision: Decision) -> Any:
        """What the caller gets, given the result of a function that replies for the LLM."""
        return (
            await self.settle(self.reply(result, decision)) if isinstance(result, str) else result
        )

    async def read(self, draft: Any) -> tuple[str, Any]:
        """A draft's whole text, and what to adopt if it passes."""
        if isinstance(draft, str):
            return draft, draft
        # Only a plain function may reply with an object of its own.
        if type(self) is Call and isinstance(text := field(draft, "text"), str):
            return text, draft
        if not (
            isinstance(draft, Iterator) or (self.is_async and isinstance(draft, AsyncIterator))
        ):
            raise UnsupportedError
        chunks = await drain(draft)
        return "".join(chunks), replay(chunks) if isinstance(draft, AsyncIterator) else iter(chunks)

    def aside(self) -> Self:
        """A copy for a path that runs beside the LLM, so neither can change the other's lists."""
        twin = copy.copy(self)
        twin.args, twin.kwargs, twin.is_aside = cloned(self.args), cloned(self.kwargs), True
        return twin

    def said(self, parts: Sequence[Any]) -> Any:
        """What `label=` gets, given a reply or all of its chunks."""
        if all(isinstance(part, str) for part in parts):
            return parts[0] if len(parts) == 1 else "".join(parts)
        return self.text(parts)

    def text(self, parts: Sequence[Any]) -> Any:
        """The text in a reply of the LLM's own type. A plain function's is left to `label=`."""
        return parts[0] if len(parts) == 1 else parts

    async def hear(self, result: Any) -> Any:
        """What `label=` gets of a reply that nobody else will read."""
        if not is_stream(result):
            return self.said([result])
        return self.said(await drain(result) if self.is_async else list(result))

    async def settle(self, result: Any) -> Any:
        """Awaits a result if it needs that and the call is async."""
        return await result if self.is_async and inspect.isawaitable(result) else result


def complete(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends, so that sync callers share the async logic."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    coroutine.close()
    raise InvalidRequestError("The LLM is sync, so the functions that reply for it must be too.")


def cloned(value: Any) -> Any:
    """Copies plain containers, and shares whatever else they hold."""
    if type(value) is dict:
        return {key: cloned(item) for key, item in value.items()}
    return type(value)(map(cloned, value)) if type(value) in (list, tuple) else value


def is_stream(result: Any) -> bool:
    return isinstance(result, Iterator | AsyncIterator)


async def drain(stream: Any) -> list[Any]:
    return [chunk async for chunk in stream] if hasattr(stream, "__aiter__") else list(stream)


async def replay(chunks: Sequence[Any]) -> AsyncIterator[Any]:
    for chunk in chunks:
        yield chunk
