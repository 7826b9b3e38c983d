"""Reads a C-CDA document: its patient, its date, and the narrative of each section.

CDA requires the narrative to hold all that the author attested, so coded entries only repeat it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date

from clingate_agents.records.notes.markup import Element, name_of, parse_xml, read_markup
from clingate_agents.records.notes.note import FAMILY_HISTORY, Note, NoteError
from clingate_agents.records.person import Person

_TIME = re.compile(r"(\d{4})(\d\d)?(\d\d)?")


def read_cda(data: bytes, read_attachment: Callable[[str, str], Note]) -> Note:
    root = parse_xml(data)
    if name_of(root) != "clinicaldocument":
        fhir = root.tag.startswith("{http://hl7.org/fhir}")
        cure = "Export FHIR as JSON." if fhir else "Save its text, or move it away."
        raise NoteError(f"is XML, but not a C-CDA document. {cure}")
    if len(root.findall("{*}recordTarget")) > 1:
        raise NoteError("is about several patients. Export a document for each.")
    parts = [Note(_text(root, "{*}title")), *map(_section, root.iterfind(".//{*}section"))]
    for body in root.iterfind(".//{*}nonXMLBody/{*}text"):
        parts.append(_embedded(body, read_attachment))
    for body in root.iterfind(".//{*}entry//{*}text[@representation='B64']"):
        parts.append(_embedded(body, read_attachment))
    written = None
    with suppress(ValueError):
        written = date.fromisoformat(_day(root, "{*}effectiveTime"))
    text = "\n\n".join(part.text for part in parts if part.text)
    return Note(text, tuple(gap for part in parts for gap in part.unread), written, _person(root))


def _section(section: Element) -> Note:
    title = _text(section, "{*}title") or _value(section, "{*}code", "displayName")
    # Whatever its title, a relative's illness must not read as the patient's.
    if _value(section, "{*}code", "code") == FAMILY_HISTORY:
        title = "Family history"
    elif section.find("{*}subject") is not None:
        return Note("", ("a section that is about someone else",))
    narrative = section.find("{*}text")
    note = Note("") if narrative is None else read_markup(narrative)
    if not note.text and section.find("{*}entry") is not None:
        return Note("", (*note.unread, "a section that has coded entries and no narrative"))
    if title and (note.text or section.find("{*}component") is not None):
        return replace(note, text=f"{title.rstrip(':')}:\n{note.text}".strip())
    return note


def _embedded(body: Element, read_attachment: Callable[[str, str], Note]) -> Note:
    text, media_type = (body.text or "").strip(), body.get("mediaType", "text/plain")
    # A document inside a document could nest without end.
    if text and not body.get("compression") and not media_type.endswith("xml"):
        with suppress(NoteError):
            if body.get("representation") == "B64":
                return read_attachment(text, media_type)
            if media_type == "text/plain":
                return Note(text)
    return Note("", ("an embedded file that cannot be read, or is held elsewhere",))


def _person(root: Element) -> Person | None:
    if (patient := root.find("{*}recordTarget/{*}patientRole/{*}patient")) is None:
        return None
    sex = _value(patient, "{*}administrativeGenderCode", "code")
    try:
        return Person(
            {"F": "female", "M": "male"}.get(sex, ""),
            _day(patient, "{*}birthTime"),
            _day(patient, "{*}deceasedTime"),
            _value(patient, "{*}deceasedInd") == "true",
        )
    except ValueError:
        raise NoteError("has a date of birth or death that is not YYYYMMDD.") from None


def _text(parent: Element, path: str) -> str:
    return " ".join((parent.findtext(path) or "").split())


def _value(parent: Element, path: str, attribute: str = "value") -> str:
    found = parent.find(path)
    return "" if found is None else found.get(attribute, "")


def _day(parent: Element, path: str) -> str:
    found = _TIME.match(_value(parent, path).replace("-", ""))
    return "-".join(filter(None, found.groups())) if found else ""
