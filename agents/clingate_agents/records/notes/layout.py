"""Puts the words of a PDF page into lines and tables, in the order in which a person reads them."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from clingate_agents.records.notes.forms import spell_out
from clingate_agents.records.notes.markup import table_lines

# Each row's cells, as left, top, right and bottom. A cell that another spans is None.
Table: TypeAlias = Sequence[Sequence[tuple[float, float, float, float] | None]]

# Points for each character of a line that is set out in columns. No letter is narrower on average.
_PITCH = 3
_GAP = re.compile(r" {3,}")
_PROSE_WORDS, _PROSE_LINES = 5, 3


class Word(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    text: str

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def holds(self, other: "Word") -> bool:
        across = self.left <= (other.left + other.right) / 2 <= self.right
        return across and self.top <= other.middle <= self.bottom

    def level_with(self, other: "Word") -> bool:
        return abs(self.middle - other.middle) < max(self.height, other.height) / 2


def lay_out(words: list[Word], tables: Sequence[Table]) -> Iterator[str]:
    """`words` are in the order in which they were drawn."""
    blocks: list[list[Word]] = []
    for table in tables:
        cells = [[cell and Word(*cell, "") for cell in row] for row in table]
        lefts, tops, rights, bottoms, _ = zip(*(c for row in cells for c in row if c), strict=True)
        frame = Word(min(lefts), min(tops), max(rights), max(bottoms), "")
        inside = [word for word in words if frame.holds(word)]
        words = [word for word in words if not frame.holds(word)]
        rows = [[_take(cell, inside) for cell in row] for row in cells]
        words += inside
        if text := "\n".join(table_lines([row for row in rows if any(row)])):
            blocks.append([frame._replace(bottom=frame.top, text=text)])
    # Boxes and fields are drawn last, wherever they stand.
    lines = _in_drawn_order(words)
    if any(word.text in "☐☒" for word in words) or not _has_columns(lines):
        lines = _from_the_top(words)
    for block in blocks:
        below = (at for at, line in enumerate(lines) if line[0].top > block[0].top)
        lines.insert(next(below, len(lines)), block)
    texts = [_text(line) for line in lines[:1]]
    steps = [line[0].middle - above[0].middle for above, line in pairwise(lines)]
    usual = sorted(steps)[len(steps) // 4] if steps else 0
    for line, step in zip(lines[1:], steps, strict=True):
        texts += [""] * (step > 1.6 * usual > 0 and line[0].height > 0) + [_text(line)]
    # Forms are read while their columns still line up.
    for text in spell_out("\n".join(texts)).splitlines():
        parts = _GAP.split(text.strip())
        if sum(":" in part for part in parts) > 1:
            yield re.sub(r"(?<!:)\t", "\n", "\t".join(parts)).replace("\t", " ")
        else:
            yield re.sub(r"(^\S{1,3}[.)]|^\W|:)\t", r"\1 ", "\t".join(parts))


def _take(cell: Word | None, words: list[Word]) -> list[str]:
    """The cell's paragraphs. Its words are removed from `words`."""
    if not cell:
        return []
    held = [word for word in words if cell.holds(word)]
    words[:] = [word for word in words if not cell.holds(word)]
    lines = [" ".join(_text(line).split()) for line in _from_the_top(held)]
    return re.sub(r"\n(?=[a-z(\d])", " ", "\n".join(lines)).splitlines()


def _in_drawn_order(words: list[Word]) -> list[list[Word]]:
    lines: list[list[Word]] = []
    for word in words:
        if lines and lines[-1][-1].level_with(word) and word.left > lines[-1][-1].left:
            lines[-1].append(word)
        else:
            lines.append([word])
    return lines


def _has_columns(lines: list[list[Word]]) -> bool:
    """Whether lines of prose that were drawn apart stand side by side."""
    prose = sorted(
        (line for line in lines if len(line) >= _PROSE_WORDS), key=lambda line: line[0].top
    )
    beside = sum(
        other[0].top < one[0].bottom + 2
        and (one[-1].right < other[0].left or other[-1].right < one[0].left)
        for one, other in pairwise(prose)
    )
    return beside >= _PROSE_LINES


def _from_the_top(words: list[Word]) -> list[list[Word]]:
    lines: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.middle):
        if lines and min(lines[-1], key=lambda each: abs(each.height - 11)).level_with(word):
            lines[-1].append(word)
        else:
            lines.append([word])
    return [sorted(line) for line in lines]


def _text(line: list[Word]) -> str:
    """A word after a wide gap is placed in its own column."""

    def column(word: Word) -> int:
        return min(int(word.left / _PITCH), 1000)

    text = " " * column(line[0]) * bool(line[0].height) + line[0].text
    for before, word in pairwise(line):
        gap, size = word.left - before.right, max(before.height, word.height)
        if gap > 1.2 * size:
            text = f"{text}   ".ljust(column(word))
        elif gap > 0.15 * size or word.text in "☐☒" or before.text in "☐☒":
            text += " "
        elif word.text.isdigit() and word.bottom < before.bottom - 0.15 * size:
            text += "^"
        text += word.text
    return text
