"""A wrapper's options, checked once. Every wrapper and adapter passes its calls through one."""

import inspect
import logging
import os
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from clingate._call import Call, complete
from clingate._errors import (
    InvalidRequestError,
)
from clingate._holds import Holds
from clingate._outcome import Outcome
from clingate._questions import Ask, Asks, keyed
from clingate._request import Shown, State
from clingate._run import NEVER_REPLIES, Run

if TYPE_CHECKING:
    from clingate._gate import BaseGate
    from clingate._watch import Watch

_log = logging.getLogger("clingate")
_MAX_WARNINGS = 16


class WrapOptions(TypedDict, total=False):
    """The options of `wrap` and of every adapter. Functions get the call's own arguments."""

    fast: Any
    """Replies on act, unless the answer is "no". A dict gives a fast path for each option."""
    draft: Any
    """Writes a draft, which is the question's subject and, on act, the reply."""
    on_emergency: Callable[..., Any] | None
    """Replies when the emergency check flags the state. If it returns None, the LLM does."""
    on_insufficient: Callable[..., Any] | None
    """Replies while `sufficient` is a certified "no", usually with a question for the patient."""
    max_holds: int
    """How often one consultation may be held by `on_insufficient`. Defaults to 5."""
    conversation: Callable[..., Hashable] | None
    """Names the consultation, for holds and records. By default it is known by its facts."""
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
    record: str | os.PathLike[str] | None
    """Appends each call that the LLM answers to this file, patient text and all."""
    label: Callable[[Any], object] | None
    """Turns a reply into an option, or into None to skip it. It gets the reply's text, or what a
    plain function returned. By default, the label is the option that the reply names."""
    audit: float
    """The share of calls that go to the LLM whatever the gate says, to check its acts."""
    numbers: Callable[[Any], Mapping[str, float]] | None
    """Gets the draft, and returns the numbers that come with it, such as its log-probability."""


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
        self.watch: Callable[[Call], Watch] | None = None
        if options.get("record") is not None or options.get("audit"):
            from clingate import _recorder, _watch  # here, to keep `import clingate` quick

            ask, telemetry = self.asks[self.key], self.transport.telemetry
            recorder = _recorder.Recorder(self.key, ask, options, telemetry)
            self.watch = lambda call: _watch.Watch(recorder, options, call)
        # Whether the questions skip the emergency check, by the hash of the bundle that said so.
        self.retrospective: dict[str, bool] = {}
        self._warned: set[str] = set()

    def call(self, call: Call) -> Any:
        return complete(Run(self, call).run())

    async def acall(self, call: Call) -> Any:
        call.is_async = True
        return await Run(self, call).run()

    def explain(self, state: State | Shown) -> list[str]:
        return self.gate._explain(state, self.timeout)

    def warn(self, message: str) -> None:
        """Once each: a wrapper that always escalates should say why, but not on every call."""
        if message not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(message)
            _log.warning("Calling the LLM. %s", message)


def _check(asks: Mapping[str, Ask], options: WrapOptions) -> None:
    if unknown := options.keys() - WrapOptions.__optional_keys__:
        known = ", ".join(WrapOptions.__annotations__)
        raise InvalidRequestError(f"{min(unknown)}= is not an option. The options are {known}.")
    if options.get("fast") is not None and options.get("draft") is not None:
        raise InvalidRequestError("Pass fast= or draft=, not both.")
    if options.get("on_insufficient") and all(a.question != "sufficient" for a in asks.values()):
        raise InvalidRequestError('on_insufficient= needs "sufficient" in ask=.')
    if (respond := options.get("on_emergency")) is not None and not callable(respond):
        # Otherwise the mistake would first show when a patient is in danger.
        raise InvalidRequestError("on_emergency= must be a function of the call's arguments.")
    if not isinstance(limit := options.get("max_holds", 0), int) or limit < 0:
        raise InvalidRequestError("max_holds must be a whole number, 0 or more.")
    if not (isinstance(share := options.get("audit", 0), int | float) and 0 <= share <= 1):
        raise InvalidRequestError("audit must be a share from 0 to 1, such as 0.02.")
    if options.get("numbers") is not None and options.get("draft") is None:
        raise InvalidRequestError("numbers= reads a draft, so it needs draft=.")
    for name in ("label", "numbers"):
        function = options.get(name)
        if function is not None and (
            not callable(function) or inspect.iscoroutinefunction(function)
        ):
            raise InvalidRequestError(f"{name}= must be a function of the reply, and not async.")
