"""Splits prose, lists and conversations into facts. Training and serving both use it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# Bundles pin this. Raise it when a change would split any state differently.
VERSION = 1

ROLES = frozenset({"user", "tool", "assistant", "system", "developer"})

# A context is repeated for each of its facts, so an unbounded one would make cost quadratic.
_MAX_CONTEXT = 200
_WRAPPED_LINE = 50

_PLAIN = dict.fromkeys([*range(9), *range(14, 28), *range(127, 133), *range(134, 160)], " ")
_PLAIN |= dict.fromkeys([0xAD, 0x200B, 0x200C, 0x200D, 0x2060, 0xFEFF], "")
# NFKC would turn the numero sign into "No", a denial.
_PLAIN |= {0x2116: "#", 0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}
_BULLET = re.compile(r"(?:[-*•·–>]|\d{1,3}[.)]) ")
_HEADING = re.compile(r"#{1,6} (.{1,60}?):?$|\**([^\W\d][\w /&()'-]{0,48})\**:\**(?: (.+))?$")
_BOUNDARY = re.compile(
    r"""[.!?]["')]?\ (?=\S)
    (?<!\b[A-Z]\.\ )(?<!\b[DM][rs]\.\ )(?<!\bMrs\.\ )(?<!\bvs\.\ )(?<!\bSt\.\ )
    (?<!\.[a-z]\.\ )(?<!\bapprox\.\ )""",
    re.VERBOSE,
)


class Fact(NamedTuple):
    """One statement, with its section heading or the question it answers."""

    text: str
    context: str = ""

    def __str__(self) -> str:
        return f"{self.context} {self.text}" if self.context else self.text


def split(
    text: str = "", facts: Iterable[str] = (), messages: Iterable[tuple[str, str]] = ()
) -> list[Fact]:
    """The distinct facts of a state, in order. `messages` are (role, content) pairs."""
    return list(_distinct(_all_facts(text, facts, messages)))


def _distinct(facts: Iterable[Fact]) -> Iterator[Fact]:
    seen = set()
    for fact in facts:
        key = fact.text.lower().rstrip(".!"), fact.context.lower()
        if key not in seen:
            seen.add(key)
            yield fact


def _all_facts(
    text: str, facts: Iterable[str], messages: Iterable[tuple[str, str]]
) -> Iterator[Fact]:
    yield from _prose(text)
    for statement in facts:
        yield from _prose(statement)
    question = ""
    for role, content in messages:
        if role == "assistant":
            asked = (fact.text for fact in _prose(content) if "?" in fact.text)
            question = " ".join(asked)[-_MAX_CONTEXT:] or question
        elif role == "tool":
            yield from _prose(content)
        elif role == "user":
            for fact in _prose(content):
                # Only the first sentence leans on the question, as in "Yes, since Monday."
                yield Fact(fact.text, fact.context or question)
                question = ""


def _prose(text: str) -> Iterator[Fact]:
    heading, used = "", True
    for line in _lines(text):
        match = _HEADING.match(line) if ":" in line or line.startswith("#") else None
        opens_section = match is not None and not match[3]
        if not line and not used:
            continue
        if not line or opens_section:
            if not used:
                yield Fact(heading)
            heading, used = (f"{match[1] or match[2]}:", False) if match else ("", True)
            continue
        used = True
        context = heading
        for sentence in _sentences(line):
            yield Fact(sentence, context)
            if match:
                # The first sentence holds the line's own heading; those after it inherit it.
                context = f"{match[2]}:"
    if not used:
        yield Fact(heading)


def _lines(text: str) -> Iterator[str]:
    """Lines without bullets or odd spacing, with hard-wrapped ones joined again."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", text.translate(_PLAIN))
    parts: list[str] = []
    for raw in text.splitlines():
        line = " ".join(raw.split())
        if parts and not (len(parts[-1]) >= _WRAPPED_LINE and _continues(parts[-1], line)):
            yield " ".join(parts)
            parts = []
        bullet = None if parts else _BULLET.match(line)
        parts.append(line[bullet.end() :] if bullet else line)
    if parts:
        yield " ".join(parts)


def _continues(previous: str, line: str) -> bool:
    if not line or previous[-1] in ".!?:" or _BULLET.match(line):
        return False
    return not line[0].isupper() or previous[-1] == ","


def _sentences(line: str) -> Iterator[str]:
    start = 0
    for boundary in _BOUNDARY.finditer(line):
        yield line[start : boundary.end() - 1]
        start = boundary.end()
    yield line[start:]
