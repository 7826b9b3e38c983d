"""Sorts a plain function's arguments into the evidence, and the rest that the LLM may see."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from clingate._errors import InvalidRequestError, UnreadableError
from clingate._rpc.fields import is_given, is_media, listed, words
from clingate._rpc.json_text import json_text
from clingate._rpc.request import Shown

_PROSE_WORDS = 4
_HOTTEST_SAMPLER = 2


class _Argument(NamedTuple):
    name: str
    value: Any
    positional: bool


def named(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    return {each.name: each.value for each in _given(function, args, kwargs)}


def shown(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Shown:
    given = _given(function, args, kwargs)
    evidence = _evidence(given)
    rest = ((each.name, each.value) for each in given if each is not evidence)
    return Shown(evidence.value, developer_turns(rest))


def developer_turns(pairs: Iterable[tuple[str, Any]]) -> list[dict[str, str]]:
    """What these values say, for the gate to read for danger alone."""
    texts = (_text(name, value) for name, value in pairs)
    return [{"role": "developer", "content": text} for text in texts if text]


def _given(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[_Argument]:
    names = _positional_names(function) if len(args) + len(kwargs) > 1 else ()
    padded = itertools.chain(names, itertools.repeat(""))
    given = [_Argument(name, value, True) for name, value in zip(padded, args, strict=False)]
    return given + [_Argument(name, value, False) for name, value in kwargs.items()]


def _positional_names(function: Callable[..., Any]) -> Iterator[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # some builtins have none
        return
    yield from (each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)


def _evidence(given: Sequence[_Argument]) -> _Argument:
    """A wrong guess could act on the instructions, so a doubt is the caller's to settle."""
    rivals = [
        each
        for each in given
        if not (
            each.name in listed("arguments", "instructions") or _is_setting(each.name, each.value)
        )
        and (_is_state(each.value) or (each.positional and isinstance(each.value, Mapping)))
    ]
    if len(rivals) > 1:
        names = listed("arguments", "evidence")
        surest = [each for each in rivals if each.positional and each.name in names]
        rivals = surest or [each for each in rivals if each.positional or each.name in names]
    if len(rivals) != 1 or not _is_state(rivals[0].value):
        raise InvalidRequestError(
            "The gate cannot tell which argument is the evidence. Pass state=, a function of "
            "the call's arguments that returns text, a list of facts or chat messages."
        )
    return rivals[0]


def _is_state(value: Any) -> bool:
    return isinstance(value, str | list | tuple)


def _is_setting(name: str, value: Any) -> bool:
    """Settings hold credentials, and numbers that would pass for the patient's."""
    if name in listed("arguments", "temperatures"):
        return isinstance(value, int | float) and value <= _HOTTEST_SAMPLER
    if not listed("arguments", "setting_endings").isdisjoint(words(name)[-1:]):
        return not _is_prose(value)
    return name in listed("arguments", "settings")


def _text(name: str, value: Any) -> str:
    if not is_given(value) or value is False or (_is_state(value) and not value):
        return ""
    if name in listed("request", "stored") or is_media(name):
        raise UnreadableError(
            f"`{name}` may give the LLM evidence that the gate cannot see. If it gives none, "
            "pass state=."
        )
    if _is_setting(name, value) or callable(value) or type(value) is object:
        return ""
    text = value if isinstance(value, str) else json_text(value, _is_setting)
    if text == "{}":
        return ""
    # "60/30" means nothing without its name, but "history" before prose would put it in the past.
    if not name or name in listed("arguments", "instructions") or _is_prose(value):
        return text
    return json_text({name: value}, _is_setting)


def _is_prose(value: Any) -> bool:
    """Whether it is or holds a sentence."""
    pending, seen = [value], set()
    while pending:
        each = pending.pop()
        if isinstance(each, str) and len(each.split(maxsplit=_PROSE_WORDS)) >= _PROSE_WORDS:
            return True
        if isinstance(each, Mapping | list | tuple) and id(each) not in seen:
            seen.add(id(each))
            pending += each.values() if isinstance(each, Mapping) else each
    return False
