"""Finds a text's lines, without their bullets, and joined where they were only wrapped."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from clingate_text.rules import entries
from clingate_text.stops import Stops

# Unicode's paragraph separator: a line break that was never a wrap.
HARD_BREAK = "\u2029"

_BULLET = re.compile(r"(?:[-*·–]\s|[•◦▪]|>\s(?!\d)|(\d{1,3})[.)](?:\s|(?=[^\W\d]{3})))\s*")
# A table's row, a heading, a tick box, a lettered item, a label, or a date that starts an entry.
_ITEM = re.compile(
    r"[#|*\[☐☑☒]|(?:\d\w?|[A-Za-z]|[Ii][Iia-d])[.)]\s(?![a-z])|[^\s:,.][^:,.]{0,40}:(?!\d)"
    r"|\d+(?:[-/.:]\d+){2,}+(?![.,])"
)


class Line(NamedTuple):
    start: int
    end: int
    listed: bool
    after_blank: bool


class Lines:
    def __init__(self, rules: Mapping[str, Any], stops: Stops, headings: Mapping[str, str]) -> None:
        self._stops, self._headings = stops, headings
        self._open_ends = entries(rules["lines"]["open_ends"])
        self._narrowest, self._widest = rules["limits"]["wrapped"]
        self._width = rules["limits"]["assumed_width"]

    def find(self, text: str) -> Iterator[Line]:
        held: Line | None = None
        at, number, width, previous, blank = 0, 0, self._width, "", False
        for raw in text.splitlines(keepends=True):
            line = raw.strip()
            start, at = at + raw.find(line[:1]), at + len(raw)
            if not line:
                previous, blank = "", True
                continue
            end = start + len(line)
            bullet = _BULLET.match(line)
            if bullet and bullet[1]:
                # A number out of sequence is a value, as in "190. She is pale."
                counts = int(bullet[1]) in (1, number + 1)
                number, bullet = (int(bullet[1]), bullet) if counts else (number, None)
            if held and previous and not bullet and self._wraps(previous, line, width):
                held = held._replace(end=end)
                if self._narrowest <= len(previous) <= self._widest:
                    width = max(width, len(previous))
            else:
                if held:
                    yield held
                held = Line(start + bullet.end() if bullet else start, end, bool(bullet), blank)
            previous, blank = "" if raw[-1] == HARD_BREAK else line, False
        if held:
            yield held

    def _wraps(self, previous: str, line: str, width: int) -> bool:
        """`width` is that of the widest line that was wrapped so far."""
        if previous[-1] in "!?:|" or previous[0] == "#" or line[0] in "#|":
            return False
        if line.lower().partition(":")[0] in self._headings and (":" in line or line[0].isupper()):
            return False
        full = self._narrowest <= len(previous) <= self._widest
        if previous[-1] == ".":
            joined = f"{previous} {line[:40]}"
            return full and not (
                _ITEM.match(line) or self._stops.ends_at(joined, len(previous) - 1)
            )
        *before, last = previous.rsplit(None, 3)
        if last == "no" and (len(before) < 2 or before[-1][-1] in ":?-="):
            return False  # an answer on a form
        first = line.split(None, 1)[0]
        opens = first[0].isupper() and first.lower() in self._stops.openers
        if previous[-1] == "," or last in self._open_ends:
            return full or not (opens or previous.lower() in self._headings)
        if not full or _ITEM.match(line):
            return False
        # A capital goes on only where the text is known to be wrapped, and the word did not fit.
        return not first[0].isupper() or (0 < width <= len(previous) + len(first) and not opens)
