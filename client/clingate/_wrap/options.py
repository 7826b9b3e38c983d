"""A wrapper's options: as callers spell them, and as the wrapper holds them once checked."""

import inspect
import json
import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypedDict

from clingate._errors import InvalidRequestError
from clingate._outcome import Outcome
from clingate._rpc.request import State


class WrapOptions(TypedDict, total=False):
    """The options of `wrap` and of every adapter. Functions get the call's own arguments."""

    fast: Any
    """Replies on act, unless the answer is "no". A dict gives a fast path for each option."""
    draft: Any
    """Writes a draft, which is the question's subject and, on act, the reply."""
    on_emergency: Callable[..., Any] | None
    """Replies when the emergency check flags the state. If it returns None, the LLM does."""
    on_insufficient: Callable[..., Any] | None
    """Replies while `sufficient` is a certified "no", as `ask_missing` does. None calls the LLM."""
    max_holds: int
    """How often one consultation may be held by `on_insufficient`. Defaults to 5."""
    conversation: Callable[..., Hashable] | None
    """Names the consultation, for holds and records. By default it is known by its facts."""
    state: Callable[..., State] | None
    """Picks the evidence out of the arguments."""
    labels: Mapping[str, Any] | None
    """Maps the gate's options to your own. An option left out escalates."""
    fields: Mapping[str, Any] | None
    """Fixed values for the other fields of a structured reply. "$choice" and "$probability" stand
    for the gate's."""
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
    redact: Callable[[str], str] | None
    """Gets each text that is about to be recorded, and returns what to write in its place."""
    audit: float
    """The share of calls that go to the LLM whatever the gate says, to check its acts."""
    numbers: Callable[[Any], Mapping[str, float]] | None
    """Gets the draft, and returns the numbers that come with it, such as its log-probability."""


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Settings:
    """WrapOptions with their defaults."""

    fast: Any = None
    draft: Any = None
    on_emergency: Callable[..., Any] | None = None
    on_insufficient: Callable[..., Any] | None = None
    max_holds: int = 5
    conversation: Callable[..., Hashable] | None = None
    state: Callable[..., State] | None = None
    labels: Mapping[str, Any] | None = None
    fields: Mapping[str, Any] | None = None
    shadow: bool = False
    max_error: float | None = None
    timeout: float | None = None
    on_outcome: Callable[[Outcome], object] | None = None
    record: str | os.PathLike[str] | None = None
    label: Callable[[Any], object] | None = None
    redact: Callable[[str], str] | None = None
    audit: float = 0
    numbers: Callable[[Any], Mapping[str, float]] | None = None

    @classmethod
    def of(cls, options: WrapOptions) -> Self:
        if unknown := options.keys() - WrapOptions.__optional_keys__:
            known = ", ".join(WrapOptions.__annotations__)
            raise InvalidRequestError(f"{min(unknown)}= is not an option. The options are {known}.")
        return cls(**options)

    def __post_init__(self) -> None:
        if self.fast is not None and self.draft is not None:
            raise InvalidRequestError("Pass fast= or draft=, not both.")
        if self.on_emergency is not None and not callable(self.on_emergency):
            # Otherwise the mistake would first show when a patient is in danger.
            raise InvalidRequestError("on_emergency= must be a function of the call's arguments.")
        if not isinstance(self.max_holds, int) or self.max_holds < 0:
            raise InvalidRequestError("max_holds must be a whole number, 0 or more.")
        if not (isinstance(self.audit, int | float) and 0 <= self.audit <= 1):
            raise InvalidRequestError("audit must be a share from 0 to 1, such as 0.02.")
        if self.numbers is not None and self.draft is None:
            raise InvalidRequestError("numbers= reads a draft, so it needs draft=.")
        if self.fields is not None and not _is_json_object(self.fields):
            raise InvalidRequestError(
                "fields= must be a dict from names to values of JSON's types."
            )
        readers = {"label": self.label, "numbers": self.numbers, "redact": self.redact}
        for name, function in readers.items():
            if function is not None and (
                not callable(function) or inspect.iscoroutinefunction(function)
            ):
                raise InvalidRequestError(
                    f"{name}= must be a function of one argument, and not async."
                )

    @property
    def path(self) -> Literal["answer", "fast", "draft"]:
        """What the gate vouches for. With a fast path for each option, that is the option."""
        if self.draft is not None:
            return "draft"
        return "answer" if self.fast is None or isinstance(self.fast, Mapping) else "fast"


def _is_json_object(value: Any) -> bool:
    try:
        json.dumps({**value}, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return all(isinstance(name, str) for name in value)
