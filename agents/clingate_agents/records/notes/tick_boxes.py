"""Finds a PDF page's tick boxes, which may be a symbol font's letters or only drawings."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from pdfplumber.page import Page

from clingate_agents.records.notes.forms import MARKS
from clingate_agents.records.notes.layout import Word

_FONTS = {
    "zapfdingbats": {"34": "✓", "5678": "✗", "opqr": "☐", "l": "•"},
    "wingdings2": {"£*": "☐", "RST": "☒", "P": "✓"},
    "wingdings": {"¨opqr": "☐", "þýx": "☒", "ü": "✓", "û": "✗", "§": "•"},
}
# In points.
_SMALLEST, _LARGEST = 6, 20


@lru_cache(4096)
def symbol(text: str, font: Hashable) -> str:
    name = str(font).lower().replace(" ", "").replace("-", "")
    table = next((table for family, table in _FONTS.items() if family in name), None)
    if table is None or len(text) != 1:
        return text
    letter = chr(ord(text) - 0xF000) if "\uf000" <= text <= "\uf0ff" else text
    return next((mark for letters, mark in table.items() if letter in letters), text)


def drawn_boxes(page: Page, words: list[Word], fields: list[Word]) -> list[Word]:
    """The words and the fields, with a ☐ or a ☒ for each small outline and what is in it."""
    shapes = [
        (Word(each["x0"], each["top"], each["x1"], each["bottom"], ""), each)
        for each in (*page.rects, *page.curves, *page.lines)
        if max(each["width"], each["height"]) <= _LARGEST
    ]
    # So many are a chart, or letters drawn as outlines.
    shapes = shapes if len(shapes) < 2000 else []
    squares = [pair for pair in shapes if _is_square(pair[0]) and len(pair[1]["pts"]) > 3]
    taken = [field for field in fields if field.text in "☐☒"]
    # A field hides a box that is printed under it.
    words = [w for w in words if w.text not in "☐□" or not any(f.holds(w) for f in taken)]
    boxes: list[Word] = []
    for box, shape in sorted(squares, key=lambda pair: -pair[0].height):
        if any(other.holds(box) or box.holds(other) for other in (*taken, *boxes)):
            continue
        inside = [word for word in (*words, *fields) if box.holds(word)]
        if any(word.text not in MARKS for word in inside):
            continue
        drawn = any(box.holds(other) and _is_mark(other, each, box) for other, each in shapes)
        if inside or drawn or shape["stroke"]:
            boxes.append(box._replace(text="☒" if inside or drawn else "☐"))
            words, fields = ([w for w in each if w not in inside] for each in (words, fields))
    return [*words, *fields, *boxes]


def _is_square(shape: Word) -> bool:
    return shape.height >= _SMALLEST and abs(shape.right - shape.left - shape.height) < 2


def _is_mark(place: Word, shape: dict[str, Any], box: Word) -> bool:
    """A box is often drawn twice, as its border and its ground."""
    if min(place.height, place.right - place.left) < 2:
        return False
    crosses = len(shape["pts"]) <= 3 or not _is_square(place)
    return crosses or place.height < 0.75 * box.height
