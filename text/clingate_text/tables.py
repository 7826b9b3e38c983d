"""Puts the rows of Markdown and tab-separated tables into words, as in "BP: 60/30"."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby, zip_longest
from typing import Any

from clingate_text.lines import HARD_BREAK
from clingate_text.rules import entries

_RULE = re.compile(r":?-+:?|")
_NUMBER = re.compile(r"[<>≤≥~+-]?\s?\.?\d")
_ANSWER = re.compile(r"yes|no", re.IGNORECASE)

_Row = list[str]


class Tables:
    def __init__(self, rules: Mapping[str, Any]) -> None:
        self._names, self._values, self._units, self._times = (
            entries(rules["fields"][kind]) for kind in ("names", "values", "units", "times")
        )
        self._longest = rules["limits"]["key"]

    def reword(self, text: str) -> str:
        """The text, with a line for each statement in place of each table."""
        parts: list[str] = []
        for separator, group in groupby(text.splitlines(keepends=True), _separator):
            lines = list(group)
            # One line of prose may have a bar or a tab in it.
            if separator and (len(lines) > 1 or lines[0].lstrip()[0] == "|"):
                rows = [_cells(line, separator) for line in lines]
                lines = [HARD_BREAK.join(self._statements(rows)), HARD_BREAK]
            parts += lines
        return "".join(parts)

    def _statements(self, table: list[_Row]) -> Iterator[str]:
        ruled = len(table) > 1 and all(map(_RULE.fullmatch, table[1]))
        rows = [row for row in table if not all(map(_RULE.fullmatch, row))]
        if len(rows) < 2 or not self._is_header(rows[0], rows[1], ruled):
            for row in rows:
                yield from _bare(row)
            return
        header, *rows = rows
        generic = self._names | self._values | self._units
        unused = dict(enumerate(header))
        for row in rows:
            yield from self._under(header, row)
            for at, cell in enumerate(row):
                if cell:
                    unused.pop(at, None)
        yield from (name for name in unused.values() if name and name.lower() not in generic)

    def _is_header(self, row: _Row, below: _Row, ruled: bool) -> bool:
        if len(row) > 64 or max(map(len, row)) > self._longest:
            return False
        first = row[0].lower()
        named = first in self._names and (ruled or len(row) > 2)
        if named or not first or self._values.intersection(map(str.lower, row)):
            return not any(map(_ANSWER.fullmatch, row))
        if any(_NUMBER.match(cell) or _ANSWER.fullmatch(cell) for cell in row):
            return False
        return ruled or first in self._times or any(map(_NUMBER.match, below[:1] + below[2:]))

    def _under(self, header: _Row, row: _Row) -> Iterator[str]:
        pairs = [pair for pair in zip_longest(header, row, fillvalue="") if pair[1]]
        name = _take(pairs, self._names) or ("" if header[0] else _take(pairs, frozenset([""])))
        valued = any(key.lower() in self._values for key, _ in pairs)
        if valued and not name:
            at = next(
                (at for at, (key, _) in enumerate(pairs) if key.lower() not in self._times), 0
            )
            name = "" if pairs[at][0].lower() in self._values else " ".join(pairs.pop(at))
        if len(name) > self._longest:
            yield name
            name = ""
        unit = _take(pairs, self._units) if name or valued else ""
        if valued:
            value = f"{_take(pairs, self._values)} {unit}".strip()
            yield _noted(_pair(name, value), "; ".join(_pair(*each) for each in pairs))
        elif name:
            # Each other column is a day or a visit.
            values = [_noted(f"{name}: {cell} {unit}".strip(), key) for key, cell in pairs]
            yield from values or [f"{name} {unit}"]
        elif pairs and (pairs[0][0].lower() in self._times or _NUMBER.match(pairs[0][1])):
            dated = len(pairs) > 1 and len(pairs[0][1]) <= self._longest
            when = " ".join(pairs.pop(0)) if dated and pairs[0][0].lower() in self._times else ""
            yield from (_noted(_pair(*each), when) for each in pairs)
        else:
            # A record stays whole, so that a dose keeps its drug.
            yield "; ".join(_pair(*each) for each in pairs)


def _separator(line: str) -> str:
    return (
        "|" if "|" in line else "\t" if "\t" in line.strip().lstrip("-*•0123456789.)")[1:] else ""
    )


def _cells(line: str, separator: str) -> _Row:
    inner = line.strip().removeprefix("|").removesuffix("|") if separator == "|" else line
    return [cell.strip().strip("*").removesuffix(":") for cell in inner.split(separator)]


def _bare(row: _Row) -> Iterator[str]:
    """A row with no header above it."""
    cells = [cell for cell in row if cell]
    numbers = [bool(_NUMBER.match(cell)) for cell in cells]
    if len(cells) > 1 and numbers == [False, True] * (len(cells) // 2):
        yield from map(_pair, cells[::2], cells[1::2])
    elif len(cells) == 1 or (not any(numbers) and re.search(r"\s\d", cells[0])):
        yield from cells
    else:
        yield _pair(cells[0], " ".join(cells[1:]))


def _take(pairs: list[tuple[str, str]], keys: frozenset[str]) -> str:
    at = next((at for at, (key, _) in enumerate(pairs) if key.lower() in keys), None)
    return "" if at is None else pairs.pop(at)[1]


def _pair(name: str, value: str) -> str:
    # "Fever? No" is read as a question and its reply.
    return f"{name}{'' if name.endswith('?') else ':'} {value}" if name else value


def _noted(statement: str, note: str) -> str:
    return f"{statement} ({note})" if note else statement
