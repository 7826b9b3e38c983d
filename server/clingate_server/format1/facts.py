"""Splits prose, lists and conversations into facts."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# A context is repeated for each of its facts, so an unbounded one would make cost quadratic.
_MAX_CONTEXT = 200
_WRAPPED_LINE = 50
# Normalising a run of combining marks takes quadratic time, so text is normalised in pieces.
_PIECE = 512

_PLAIN = dict.fromkeys([*range(9), *range(14, 28), *range(127, 133), *range(134, 160)], " ")
_PLAIN |= dict.fromkeys([0xAD, 0x200B, 0x200C, 0x200D, 0x2060, 0xFEFF], "")
# NFKC would turn the numero sign into "No", a denial.
_PLAIN |= {0x2116: "#", 0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}
_BULLET = re.compile(r"[-*•·–] |> (?!\d)|(\d{1,3})[.)] ")
_REPLY = re.compile(r"(yes|yeah|yep|no|nope|never|none)\b", re.IGNORECASE)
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
    question = request = ""
    for role, content in messages:
        if role == "assistant":
            said = [fact.text for fact in _prose(content)]
            asked = " ".join(sentence for sentence in said if "?" in sentence)
            question = asked[-_MAX_CONTEXT:] or question
            request = said[-1][-_MAX_CONTEXT:] if said else request
        elif role in ("user", "tool"):
            for fact in _prose(content):
                # Only the first sentence leans on the question, as in "Yes, since Monday."
                # "Tell me if it hurts." is a question too, if the reply takes it for one.
                question = question or (request if _REPLY.match(fact.text) else "")
                yield Fact(fact.text, fact.context or question)
                question = request = ""


def _prose(text: str) -> Iterator[Fact]:
    heading, used, after_blank = "", True, False
    for line, listed in _lines(text):
        if not line:
            after_blank = True
            continue
        # A blank line ends a section, unless a list goes on after it.
        if after_blank and used and not listed:
            heading = ""
        after_blank = False
        match = _HEADING.match(line) if ":" in line or line[0] == "#" else None
        if match and not match[3]:
            if not used:
                yield Fact(heading)
            heading, used = f"{match[1] or match[2]}:", False
            continue
        used = True
        context = heading
        for sentence, question in _answered(list(_sentences(line))):
            yield Fact(sentence, question or context)
            if match:
                # The first sentence holds the line's own heading; those after it inherit it.
                context = f"{match[2]}:"
    if not used:
        yield Fact(heading)


def _answered(sentences: list[str]) -> Iterator[tuple[str, str]]:
    """Each sentence with the question it answers, so that "Any fever? No." is one fact."""
    question = ""
    for sentence, following in zip(sentences, [*sentences[1:], ""], strict=True):
        asks = sentence.endswith("?") and len(sentence) <= _MAX_CONTEXT and not question
        if asks and _REPLY.match(following):
            question = sentence
        else:
            yield sentence, question
            question = ""


def _lines(text: str) -> Iterator[tuple[str, bool]]:
    """Each line without odd spacing, hard-wrapped ones joined, and whether it had a bullet."""
    if not (text.isascii() and text.isprintable()):
        text = text.translate(_PLAIN)
        pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
        text = "".join(unicodedata.normalize("NFKC", piece) for piece in pieces)
    parts: list[str] = []
    listed, number = False, 0
    for raw in text.splitlines():
        line = " ".join(raw.split())
        bullet = _BULLET.match(line)
        if bullet and bullet[1]:
            # A number out of sequence is a value, as in "190. She is pale."
            counts = int(bullet[1]) in (1, number + 1)
            number, bullet = (int(bullet[1]), bullet) if counts else (number, None)
        if parts and (bullet or not _continues(parts[-1], line)):
            yield " ".join(parts), listed
            parts = []
        listed = listed if parts else bool(bullet)
        parts.append(line[bullet.end() :] if bullet else line)
    if parts:
        yield " ".join(parts), listed


def _continues(previous: str, line: str) -> bool:
    if len(previous) < _WRAPPED_LINE or previous[-1] in ".!?:" or line[:1] in ("", "#", "*"):
        return False
    return not line[0].isupper() or previous[-1] == ","


def _sentences(line: str) -> Iterator[str]:
    start = 0
    for boundary in _BOUNDARY.finditer(line):
        yield line[start : boundary.end() - 1]
        start = boundary.end()
    yield line[start:]
