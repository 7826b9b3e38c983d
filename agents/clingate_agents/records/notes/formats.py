"""Chooses a note's reader by its media type. Each library loads only when it is needed."""

import base64
from dataclasses import replace
from email.message import Message

from clingate_agents.records.limits import TEXT_BYTES
from clingate_agents.records.notes.forms import spell_out
from clingate_agents.records.notes.note import Note, NoteError
from clingate_text.rows import whole

_DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
MEDIA_TYPES = {
    **dict.fromkeys(("", ".txt", ".text", ".md", ".markdown"), "text/plain"),
    ".pdf": "application/pdf",
    ".docx": _DOCX,
    **dict.fromkeys((".xml", ".cda", ".ccd", ".ccda"), "application/xml"),
}


def read_note(data: bytes, media_type: str) -> Note:
    note = _read(data, media_type)
    if len(note.text) > TEXT_BYTES:
        raise NoteError(f"has more than {TEXT_BYTES:,} characters. Split it.")
    return replace(note, text=whole(spell_out(note.text)))


def read_attachment(encoded: str, media_type: str) -> Note:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        raise NoteError("is not valid base64.") from None
    return read_note(data, media_type)


def _read(data: bytes, media_type: str) -> Note:
    header = Message()
    header["content-type"] = media_type
    form = header.get_content_subtype()
    if form in ("plain", "markdown", "html", "xhtml+xml"):
        try:
            text = data.decode(header.get_content_charset("utf-8-sig"))
        except (LookupError, ValueError):
            raise NoteError("is not text in the encoding that it names.") from None
        if "html" not in form:
            return Note(text)
        from clingate_agents.records.notes.markup import read_html

        return read_html(text)
    if form == "pdf":
        from clingate_agents.records.notes.pdf import read_pdf

        return read_pdf(data)
    if header.get_content_type() == _DOCX:
        from clingate_agents.records.notes.docx import read_docx

        return read_docx(data)
    if form.endswith("xml"):
        from clingate_agents.records.notes.cda import read_cda

        return read_cda(data, read_attachment)
    raise NoteError("is not text, HTML, PDF, DOCX or C-CDA.")
