"""Finds the names of vital signs and laboratory tests."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from clingate_text.quantities import MEASURES


class Name(NamedTuple):
    # Empty for a test that is not measured here, whose number must not go to its neighbour.
    measure: str
    short: bool
    start: int
    end: int


_DATA = tomllib.loads((Path(__file__).parent / "data/measurements.toml").read_text("utf-8"))
KNOWN: dict[str, dict[str, Any]] = {
    name: MEASURES.get(name, {}) | entry for name, entry in _DATA["measures"].items()
}
WORDS = {key: frozenset(listed.split()) for key, listed in _DATA["words"].items()}
LINKING = WORDS["linking"] | WORDS["leading"]
WORD, _DIGIT = re.compile(r"[a-z][a-z']*"), re.compile(r"\d")
# As in "Glucose (mmol/L): 5" and "temp_f: 99".
LABELLED_UNIT = re.compile(
    r"(?<![a-z'])(?:(?:mg|g|mmol|umol|meq|ng|pg|ug)[/ ]?[dm]?l|kpa|celsius|fahrenheit|[cf])\b(?!/)"
)
_REACH = 60


def _names() -> Iterator[tuple[str, tuple[str, bool]]]:
    """Each name with its measure, and whether it is short. A later one replaces an earlier."""
    lists = [(each["names"], name, False) for name, each in MEASURES.items()]
    lists.append((_DATA["words"]["other_names"], "", False))
    for name, entry in _DATA["measures"].items():
        lists += [(entry.get(key, ""), name, key == "short") for key in ("names", "short")]
    for listed, name, short in lists:
        for spelling in filter(None, re.split(r",\s+", listed.lower())):
            yield spelling, (name if name in KNOWN else "", short)


def _tree(spellings: list[str]) -> str:
    """A pattern for the longest of them. Shared beginnings make it many times quicker."""
    firsts = dict.fromkeys(spelling[0] for spelling in spellings if spelling)
    branches = "|".join(
        ("[ -]?" if first == " " else re.escape(first))
        + _tree([each[1:] for each in spellings if each[:1] == first])
        for first in firsts
    )
    return f"(?:{branches}){'?' * ('' in spellings)}" if branches else ""


_SQUEEZED = str.maketrans("", "", " -")
_NAMES = {spelling.translate(_SQUEEZED): meaning for spelling, meaning in _names()}
# A value may touch its name, as in "HR190", but "K2" and "P53" are names of their own.
_NAME = re.compile(
    rf"(?<![a-z\d'])({_tree([spelling for spelling, _ in _names()])})(?:(?<=[a-z]{{2}})s)?"
    r"(?:(?![a-z\d])|(?<=[a-z]{2})(?=\d\d|\d\.)|(?=\d+\.\d))(?:\+\+?|2\+)?"
)


def find_names(plain: str) -> Iterator[Name]:
    """`plain` is from numerals.plain."""
    for match in _NAME.finditer(plain):
        measure, short = _NAMES[match[1].translate(_SQUEEZED)]
        start, end = match.span()
        before = plain[max(0, start - 20) : start]
        if short or len(match[1]) < 3:
            # Without a number of its own it is a word or a unit, as in "8 k" or "a 2 hr glucose".
            number = _DIGIT.search(plain, end, end + _REACH)
            gap = plain[end : number.start()] if number else "none"
            if not LINKING.issuperset(WORD.findall(LABELLED_UNIT.sub("", gap))):
                continue
            if match[1] == "hr" and re.search(r"(?<![\d.])[1-4][ -]$|/$|per $", before):
                continue
        yield Name(measure, short, start, end)
