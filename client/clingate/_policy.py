"""A wrapper's options, checked once. Every wrapper and adapter passes its calls through one."""

import logging
from collections.abc import Callable, Coroutine, Hashable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

from clingate._call import Call
from clingate._errors import (
    InvalidRequestError,
)
from clingate._holds import Holds
from clingate._outcome import Outcome
from clingate._questions import Ask, Asks, keyed
from clingate._request import State
from clingate._run import NEVER_REPLIES, Run

if TYPE_CHECKING:
    from clingate._gate import BaseGate

T = TypeVar("T")

_log = logging.getLogger("clingate")
_MAX_WARNINGS = 16


class WrapOptions(TypedDict, total=False):
    """The options of `wrap` and of every adapter. Functions get the call's own arguments."""

    fast: Any
    """Replies on act, unless the answer is "no". A dict gives a fast path for each option."""
    draft: Any
    """Writes a draft, which is the question's subject and, on act, the reply."""
    on_insufficient: Callable[..., Any] | None
    """Replies while `sufficient` is a certified "no", usually with a question for the patient."""
    max_holds: int
    """How often one consultation may be held by `on_insufficient`. Defaults to 5."""
    conversation: Callable[..., Hashable] | None
    """Names the consultation, for counting holds. By default it is known by its facts."""
    state: Callable[..., State] | None
    """Picks the evidence out of the arguments."""
    labels: Mapping[str, Any] | None
    """Maps the gate's options to your own. An option left out escalates."""
    shadow: bool
    """Decide and trace, but always call the LLM."""
    max_error: float | None
    """Overrides the gate's."""
    timeout: float | None
    """Overrides the gate's."""
    on_outcome: Callable[[Outcome], object] | None
    """Told each call's outcome, before the LLM is called."""


class Policy:
    def __init__(self, gate: "BaseGate", ask: Asks, **options: Unpack[WrapOptions]) -> None:
        self.options = options
        self.asks = keyed(ask)
        _check(self.asks, options)
        replying = (key for key, ask in self.asks.items() if ask.question not in NEVER_REPLIES)
        self.key = next(replying, next(iter(self.asks)))
        self.gate = gate
        self.transport = gate._transport
        self.timeout = gate._deadline(options.get("timeout"))
        max_error = options.get("max_error")
        self.max_error = gate.max_error if max_error is None else max_error
        self.holds = Holds(options.get("max_holds", 5)) if options.get("on_insufficient") else None
        self._warned: set[str] = set()

    def call(self, call: Call) -> Any:
        return complete(Run(self, call).run())

    async def acall(self, call: Call) -> Any:
        call.is_async = True
        return await Run(self, call).run()

    def explain(self, state: State) -> list[str]:
        return self.gate._explain(state, self.timeout)

    def warn(self, message: str) -> None:
        """Once each: a wrapper that always escalates should say why, but not on every call."""
        if message not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(message)
            _log.warning("Calling the LLM. %s", message)


def complete(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends, so that sync callers share the async logic."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    coroutine.close()
    raise InvalidRequestError("A sync LLM needs sync fast, draft and on_insufficient functions.")


def _check(asks: Mapping[str, Ask], options: WrapOptions) -> None:
    if unknown := options.keys() - WrapOptions.__optional_keys__:
        known = ", ".join(WrapOptions.__annotations__)
        raise InvalidRequestError(f"{min(unknown)}= is not an option. The options are {known}.")
    if options.get("fast") is not None and options.get("draft") is not None:
        raise InvalidRequestError("Pass fast= or draft=, not both.")
    if options.get("on_insufficient") and all(a.question != "sufficient" for a in asks.values()):
        raise InvalidRequestError('on_insufficient= needs "sufficient" in ask=.')
    if not isinstance(limit := options.get("max_holds", 0), int) or limit < 0:
        raise InvalidRequestError("max_holds must be a whole number, 0 or more.")
