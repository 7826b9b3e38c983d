"""Reads a PDF's text, tables and form fields, and lists the pages that are only pictures.

pypdf opens it first, since it bounds what a stream may unpack to. pdfplumber places the words.
"""

import io
import logging
from collections.abc import Iterator
from typing import Any

import pdfplumber
from pdfplumber.page import Page
from pdfplumber.utils.text import extract_words
from pypdf import PageObject, PdfReader
from pypdf.errors import FileNotDecryptedError, LimitReachedError
from pypdf.generic import IndirectObject, StreamObject

from clingate_agents.records.limits import DOCUMENT_BYTES, PAGES
from clingate_agents.records.notes.layout import Word, lay_out
from clingate_agents.records.notes.note import Note, NoteError
from clingate_agents.records.notes.tick_boxes import drawn_boxes, symbol

# Their warnings quote the file.
for _library in ("pdfminer", "pdfplumber", "pypdf"):
    logging.getLogger(_library).addHandler(logging.NullHandler())
    logging.getLogger(_library).propagate = False

_TOO_LARGE = "unpacks to more than the limit. Split it, or save its text."
# Smaller pictures are logos and signatures. A scan with this much text on it has had OCR.
_PICTURE_SHARE, _OCR_CHARACTERS = 0.1, 200
_PUSH_BUTTON = 1 << 16


def read_pdf(data: bytes) -> Note:
    try:
        reader = PdfReader(io.BytesIO(data))
        if (count := len(reader.pages)) > PAGES:
            raise NoteError(f"has {count:,} pages; the limit is {PAGES:,}. Split it.")
        _check_streams(reader)
        with pdfplumber.open(io.BytesIO(data)) as pdf:
            pages = [_page(*pair) for pair in zip(pdf.pages, reader.pages, strict=True)]
        unread = [gap for page in pages for gap in page.unread]
        unread += ["attached files"] if reader.attachments else []
        unread += ["an XFA form"] if reader.xfa and not reader.get_fields() else []
    except NoteError:
        raise
    except FileNotDecryptedError:
        raise NoteError("needs a password. Save a copy without one.") from None
    except LimitReachedError:
        raise NoteError(_TOO_LARGE) from None
    except Exception:  # a damaged file raises many kinds, whose messages may quote it
        raise NoteError("is not a PDF, or is damaged. Export it again.") from None
    return Note("\n".join(page.text for page in pages if page.text), tuple(unread))


def _check_streams(reader: PdfReader) -> None:
    total = 0
    for generation, numbers in list(reader.xref.items()):
        for number in list(numbers):
            found = IndirectObject(number, generation, reader).get_object()
            # Pictures are never unpacked.
            if isinstance(found, StreamObject) and found.get("/Subtype") != "/Image":
                total += len(found.get_data())
            if total > DOCUMENT_BYTES:
                raise NoteError(_TOO_LARGE)


def _page(page: Page, source: PageObject) -> Note:
    where = f"page {page.page_number}"
    annotations = [each.get_object() for each in source.annotations or ()]
    # Bold is sometimes a letter drawn twice.
    chars = {(c["text"], round(c["x0"]), round(c["top"])): c for c in page.chars}.values()
    for char in chars:
        char["text"] = symbol(char["text"], char["fontname"])
    found = extract_words(
        list(chars), use_text_flow=True, x_tolerance_ratio=0.15, extra_attrs=["size"]
    )
    words = [Word(w["x0"], w["top"], w["x1"], w["bottom"], w["text"]) for w in found]
    unread = []
    if sum("(cid:" in word.text or "\ufffd" in word.text for word in words) > len(words) / 5:
        words, unread = [], [f"{where}, whose font does not say what its letters are"]
    elif _is_scan(page) or (not words and (page.images or page.curves)):
        unread.append(f"{where}, which is a scan or has a picture")
    if any(each.get("/Subtype") == "/Ink" for each in annotations):
        unread.append(f"handwriting on {where}")
    words = drawn_boxes(page, words, list(_fields(page, annotations)))
    comments = [
        f"Comment: {each['/Contents']}"
        for each in annotations
        if each.get("/Subtype") not in ("/Widget", "/Link", "/FreeText") and each.get("/Contents")
    ]
    tables = [[row.cells for row in table.rows] for table in page.find_tables()]
    page.close()
    return Note("\n".join([*lay_out(words, tables), *comments]), tuple(unread))


def _is_scan(page: Page) -> bool:
    """A scanner may cut a page into strips, so the pictures' areas are added up."""
    if sum(each["width"] * each["height"] for each in page.images) < (
        _PICTURE_SHARE * page.width * page.height
    ):
        return False
    top, bottom = min(i["top"] for i in page.images), max(i["bottom"] for i in page.images)
    return sum(top <= char["top"] <= bottom for char in page.chars) < _OCR_CHARACTERS


def _fields(page: Page, annotations: list[Any]) -> Iterator[Word]:
    """What was ticked or typed lies over the page, and is not part of its text."""
    for each in annotations:
        if each.get("/Subtype") == "/FreeText":
            text = str(each.get("/Contents", ""))
        elif each.get("/Subtype") != "/Widget":
            continue
        elif (kind := each.get_inherited("/FT")) == "/Btn":
            if each.get_inherited("/Ff", 0) & _PUSH_BUTTON:
                continue
            state = each.get("/AS") or each.get_inherited("/V")
            text = "☐" if state in (None, "", "/Off") else "☒"
        else:
            value = "" if kind == "/Sig" else each.get_inherited("/V", "")
            text = ", ".join(value) if isinstance(value, list) else str(value)
        (left, right), (low, high) = (sorted(map(float, each["/Rect"][at::2])) for at in (0, 1))
        top = page.bbox[3] - (high - page.page_obj.mediabox[1])
        if text.strip():
            yield Word(left, top, right, top + min(high - low, 16), " ".join(text.splitlines()))
