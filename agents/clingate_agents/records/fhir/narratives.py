"""The prose that a resource holds: its narrative, its sections and its attachments."""

from collections.abc import Callable, Iterator
from datetime import date

from clingate_agents.records.fhir.datatypes import Json, codes, is_spelled, named, period, when
from clingate_agents.records.fhir.sentences import RENDERERS
from clingate_agents.records.notes import Note, NoteError, read_attachment, read_note
from clingate_agents.records.notes.note import FAMILY_HISTORY
from clingate_agents.records.record import Document

_NAME_FIELDS = {
    **dict.fromkeys(("Condition", "Procedure", "AllergyIntolerance", "ServiceRequest"), "code"),
    **{kind: "medicationCodeableConcept" for kind in RENDERERS if kind.startswith("Medication")},
    "Immunization": "vaccineCode",
    "Device": "type",
}
_NAME_WORDS = 8


def written(resource: Json) -> str:
    """A note on a stay is no older than the stay's end."""
    start, end = period(resource.get("context", {})) if "content" in resource else ("", "")
    return end or start or when(resource)


def named_by_narrative(resource: Json) -> Json:
    """A few words of narrative stand in for a missing name, so that the status still applies."""
    field = _NAME_FIELDS.get(resource["resourceType"])
    if field and not is_spelled(resource.get(field)):
        text = _narrative(resource).text
        if 0 < len(text.split()) <= _NAME_WORDS and "\n" not in text:
            return resource | {field: {"text": text.rstrip(".")}, "text": {}}
    return resource


def of(resource: Json, binary: Callable[[str], Json]) -> tuple[list[Document], list[str]]:
    """Its documents, and what they lack. `binary` finds a Binary by its URL in the same files."""
    kind, notes = resource["resourceType"], []
    concept = resource.get(_NAME_FIELDS.get(kind, "code"), {"text": kind not in _NAME_FIELDS})
    # A generated narrative only repeats the fields.
    adds = resource.get("text", {}).get("status") in ("additional", "extensions")
    if adds or kind not in RENDERERS or not is_spelled(concept):
        parts = [_narrative(resource), *_sections(resource)]
        lines = "\n\n".join(part.text for part in parts if part.text)
        if kind == "FamilyMemberHistory":
            lines = "\n".join(f"Family history: {line}" for line in lines.splitlines() if line)
        notes.append(Note(lines, tuple(gap for part in parts for gap in part.unread)))
    attachments = (
        [part["attachment"] for part in resource.get("content", [])]
        if kind == "DocumentReference"
        else []
    )
    attachments += resource.get("presentedForm", [])
    read = [
        _attachment(each if "data" in each else each | binary(each.get("url", "")))
        for each in attachments
    ]
    # They should be one content in several formats, but two of one format are two pages.
    forms = {
        each.get("contentType") for each, note in zip(attachments, read, strict=True) if note.text
    }
    notes += (
        note
        for each, note in zip(attachments, read, strict=True)
        if note.text or not forms or each.get("contentType") in forms
    )
    name = resource.get("title") or next(
        (named(each) for key in ("type", "code") if isinstance(each := resource.get(key), dict)),
        kind,
    )
    day = written(resource)
    dated = date.fromisoformat(day) if len(day) == len("YYYY-MM-DD") else None
    documents = [Document(str(name or kind), note.text, dated) for note in notes if note.text]
    return documents, [gap for note in notes for gap in note.unread]


def _narrative(holder: Json) -> Note:
    text = holder.get("text", {})
    if not text.get("div") or text.get("status") == "empty":
        return Note("")
    try:
        return read_note(text["div"].encode(errors="replace"), "text/html")
    except NoteError:
        return Note("", ("narratives that cannot be read",))


def _sections(holder: Json) -> Iterator[Note]:
    for section in holder.get("section", []):
        family = FAMILY_HISTORY in codes(section.get("code"))
        if "focus" in section and not family:
            yield Note("", ("sections that are about someone or something else",))
            continue
        title = "Family history" if family else section.get("title") or named(section.get("code"))
        note = _narrative(section)
        if note.text or "section" in section:
            heading = f"{title.rstrip(':')}:\n" if title else ""
            yield Note(f"{heading}{note.text}".strip(), note.unread)
        yield from _sections(section)


def _attachment(attachment: Json) -> Note:
    try:
        note = read_attachment(
            attachment.get("data", ""), attachment.get("contentType", "text/plain")
        )
    except NoteError:
        note = Note("")
    if not (note.text.strip() or note.unread):
        return Note("", ("attachments that cannot be read, or are held elsewhere",))
    return Note(note.text.strip(), tuple(f"in an attachment, {gap}" for gap in note.unread))
