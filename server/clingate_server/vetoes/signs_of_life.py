"""Finds where a text says that a sign of life is absent, and questions that ask after one."""

import re
from collections.abc import Iterator

from clingate_server.vetoes.words import data

_DATA = data("signs_of_life")
_REACH = 80


def _expanded(pattern: str) -> str:
    pattern = pattern.replace("\n", "")
    return re.sub(r"<(\w+)>", lambda part: f"(?:{_expanded(_DATA['parts'][part[1]])})", pattern)


_ABSENT = [
    (
        frozenset(each["stems"].split()),
        re.compile(rf"\b(?:{_expanded(each['pattern'])})\b"),
        re.compile(rf"\b(?:{_expanded(each.get('before', '(?!)'))}) $"),
        re.compile(rf" (?:{_expanded(each.get('after', '(?!)'))})"),
    )
    for each in _DATA["absent"]
]
_STEMS = sorted({stem for stems, *_ in _ABSENT for stem in stems})
_ASKED = re.compile(_expanded(_DATA["asked"]["pattern"]))
_HARMLESS = re.compile(_expanded(r"\b(?:<things>|<trouble>)\b"))


def absent(lower: str) -> Iterator[tuple[int, int]]:
    """The start and end of each such phrase, in lower-case text."""
    # A plain search is much quicker than a pattern, and most facts name no such sign.
    held = [stem for stem in _STEMS if stem in lower]
    for stems, phrase, before, after in _ABSENT if held else ():
        for match in () if stems.isdisjoint(held) else phrase.finditer(lower):
            start, end = match.span()
            if not before.search(lower, max(0, start - _REACH), start) and not after.match(
                lower, end
            ):
                yield start, end


def asked(lower: str) -> bool:
    """Whether a "no" to this would mean that one is absent, as after "Is he awake?"."""
    question = _ASKED.search(lower)
    return bool(question and not _HARMLESS.search(question[0]))
