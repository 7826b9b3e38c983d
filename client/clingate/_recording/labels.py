"""Turns a reply into a label: through the user's `label=`, or by the option that it names."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from numbers import Real
from typing import Any

_DECORATION = " \t\r\n.!*`\"'“”"
_CLAUSE = re.compile(r"[.,;:!?]\s|\n")
_DOUBT = re.compile(r"\b(no|not|non|never|neither|nor|cannot|unlikely|than|or)\b|n['’]t\b")


def as_text(value: object) -> str | None:
    """A label in the log's terms, if the value can be one."""
    value = value.value if isinstance(value, Enum) else value
    if type(value).__name__ == "bool":  # numpy's too
        return "yes" if value else "no"
    return str(value).strip() if isinstance(value, str | Real) else None


def bare(text: str) -> str:
    return " ".join(text.strip(_DECORATION).split())


def folded(text: str) -> str:
    return bare(text).casefold()


def decoded(reply: Any) -> Any:
    """The object or list that a reply spells in JSON. Any other reply is as it was."""
    with suppress(ValueError, RecursionError):
        value = json.loads((as_text(reply) or "").strip("`").removeprefix("json"))
        if isinstance(value, dict | list):
            return value
    return reply


class Options:
    """A question's options, known by their names and by the values that `labels=` gives them."""

    def __init__(self, names: Iterable[str], labels: Mapping[str, Any] | None) -> None:
        self.names = tuple(names)
        # An LLM writes `self_care` as "self care" or "self-care".
        spellings = [(name.replace("_", gap), name) for name in self.names for gap in "_ -"]
        spellings += [(as_text(value) or "", name) for name, value in (labels or {}).items()]
        self._meanings: dict[str, set[str]] = {}
        for spelling, name in spellings:
            self._meanings.setdefault(folded(spelling), set()).add(name)
        self._meanings.pop("", None)
        longest_first = sorted(self._meanings, key=len, reverse=True)
        self._mention = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(_pattern, longest_first))})")

    def exactly(self, label: str) -> str | None:
        """The option that this is, give or take case and punctuation around it."""
        return label if label in self.names else _only(self._meanings.get(folded(label), ()))

    def named_in(self, reply: Any) -> str | None:
        """The one option that a reply names, in prose or as a value in JSON."""
        return _only(self._found(reply))

    def absent_from(self, reply: Any) -> bool:
        """Whether a reply says something, and mentions no option at all."""
        return any(_values(decoded(reply))) and not self._found(reply)

    def _found(self, reply: Any) -> list[str | None]:
        if (text := as_text(reply)) and (option := self.exactly(text)):
            return [option]
        if text := as_text(reply := decoded(reply)):
            return list(self._mentions(text))
        return list(filter(None, map(self.exactly, _values(reply))))

    def _mentions(self, text: str) -> Iterator[str | None]:
        for clause in _CLAUSE.split(text.casefold()):
            for spelling in self._mention.findall(clause):
                doubted = _DOUBT.search(self._mention.sub("", clause))
                yield None if doubted else _only(self._meanings.get(spelling, ()))


def _pattern(spelling: str) -> str:
    # An option such as "no" or "A" is also an everyday word, so it must end its clause.
    everyday = len(spelling) <= 2 and spelling.isalpha()
    return re.escape(spelling) + (r"(?=\W*$)" if everyday else r"(?![\w-]|\.\d)")


def _only(found: Iterable[str | None]) -> str | None:
    distinct = set(found)
    return distinct.pop() if len(distinct) == 1 else None


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _values(item)
    elif text := as_text(value):
        yield text
