"""Parses XML safely, and gives HTML or a CDA narrative as lines, lists and Markdown tables."""

import re
from collections.abc import Iterator
from typing import TypeAlias

from lxml import etree

from clingate_agents.records.limits import XML_BYTES
from clingate_agents.records.notes.note import Note, NoteError

Element: TypeAlias = etree._Element

_BLOCKS = re.compile(r"p|paragraph|div|br|hr|ul|ol|list|dl|dt|dd|blockquote|section|footnote|tr")
_HIDDEN = {"head", "script", "style", "del", "s", "strike"}
_PICTURES = {"img", "object", "embed", "svg", "rendermultimedia"}
# A table with a longer cell lays out prose.
_LONGEST_CELL = 300
_WIDEST = 64
_BLANK = "\0"


def parse_xml(data: bytes) -> Element:
    """No entity is expanded, and no other file or address is opened."""
    if len(data) > XML_BYTES:
        raise NoteError(f"has more than {XML_BYTES:,} bytes of XML. Split it.")
    # `huge_tree` allows an embedded file of over 10 MB.
    parser = etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True)
    try:
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError as error:  # its message may quote the text
        raise NoteError(f"is not valid XML, at line {error.lineno}. Export it again.") from None
    if root.getroottree().docinfo.doctype:  # type: ignore[union-attr]
        raise NoteError("has a DOCTYPE, which could expand without limit. Remove that.")
    return root


def name_of(element: Element) -> str:
    """A comment has none."""
    return element.tag.rpartition("}")[2].lower() if isinstance(element.tag, str) else ""


def read_html(html: str) -> Note:
    if len(html) > XML_BYTES:
        raise NoteError(f"has more than {XML_BYTES:,} characters of HTML. Split it.")
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
    root = etree.fromstring(html.encode(errors="replace"), parser) if html.strip() else None
    return Note("") if root is None else read_markup(root)


def read_markup(root: Element) -> Note:
    try:
        text = "\n".join(_lines(_inner(root)))
    except RecursionError:
        raise NoteError("is nested too deeply. Save it as text.") from None
    pictures = sum(name_of(each) in _PICTURES for each in root.iter())
    text = re.sub(r"\n{3,}", "\n\n", text.replace(_BLANK, "")).strip()
    return Note(text, (f"pictures ({pictures})",) if pictures else ())


def _lines(text: str) -> list[str]:
    return [
        "\t".join(" ".join(cell.split()) for cell in line.strip().split("\t"))
        for line in text.split("\n")
        if line.strip()
    ]


def _inner(element: Element, keep_lines: bool = False) -> str:
    def flow(text: str | None) -> str:
        return text or "" if keep_lines else re.sub(r"\s+", " ", text or "")

    parts = (_outer(child, keep_lines) + flow(child.tail) for child in element)
    return flow(element.text) + "".join(parts)


def _outer(element: Element, keep_lines: bool) -> str:
    name = name_of(element)
    if not name or name in _HIDDEN or element.get("revised") == "delete":
        return ""
    if name == "table":
        return "\n".join(["", *_table(element), ""]).replace("\t", " ")
    if name == "input" and element.get("type") in ("checkbox", "radio"):
        return " ☐ " if element.get("checked") is None else " ☒ "
    as_typed = name == "pre" or re.search(r"white-space: *pre", element.get("style", ""))
    text = _inner(element, keep_lines or bool(as_typed))
    if name == "caption" or re.fullmatch(r"h\d", name):
        title = " ".join(text.split())
        return f"\n{_BLANK}\n{title}{':' * title[-1:].isalnum()}\n"
    if name in ("li", "item"):
        return f"\n- {text.strip()}\n" if text.strip() else ""
    if name == "sup":
        return f"^{text}" if text.isdigit() else text
    if name == "p" and not text.strip():
        return f"\n{_BLANK}\n"
    return f"\n{text}\n" if name == "pre" or _BLOCKS.fullmatch(name) else text


def _table(table: Element) -> Iterator[str]:
    parts = [each for part in table for each in (part, *part)]
    yield from (_outer(each, False) for each in parts if name_of(each) == "caption")
    rows = [
        [cell for cell in row if name_of(cell) in ("td", "th")]
        for row in parts
        if name_of(row) == "tr"
    ]
    headed = bool(rows) and all(name_of(cell) == "th" for cell in rows[0])
    yield from table_lines(list(_grid(rows)), headed)


def _grid(rows: list[list[Element]]) -> Iterator[list[list[str]]]:
    """Each cell's lines, in its own column. A short cell that spans rows is in each of them."""
    above: dict[int, tuple[int, list[str]]] = {}
    for number, row in enumerate(rows):
        cells: list[list[str]] = []
        for cell in row:
            while len(cells) in above and above[len(cells)][0] > number:
                cells.append(above[len(cells)][1])
            lines = _lines(_inner(cell).replace(_BLANK, ""))
            if (down := _span(cell, "rowspan")) > 1:
                short = sum(map(len, lines)) < _WIDEST
                above[len(cells)] = number + down, lines if short else []
            cells += [lines, *[[]] * (_span(cell, "colspan") - 1 if len(cells) < _WIDEST else 0)]
        yield cells


def _span(cell: Element, name: str) -> int:
    given = cell.get(name, "")
    return min(int(given), _WIDEST) if given.isdecimal() and len(given) < 6 else 1


def table_lines(rows: list[list[list[str]]], headed: bool = False) -> Iterator[str]:
    """`rows` hold each cell's lines."""
    for number, row in enumerate(rows):
        cells, filled = ["; ".join(lines) for lines in row], [lines for lines in row if lines]
        if len(row) > 1 and all(len(cell) <= _LONGEST_CELL and "|" not in cell for cell in cells):
            yield f"| {' | '.join(cells)} |"
            if headed and not number:
                yield "|---" * len(cells) + "|"
            continue
        for lines in filled:
            labels = lines is filled[0] and filled[1:] and len("".join(lines)) < _WIDEST
            yield from [f"{' '.join(lines).rstrip(':')}:"] if labels else lines
