"""One note's text, from plain text, HTML, PDF, DOCX or C-CDA."""

from clingate_agents.records.notes.formats import MEDIA_TYPES, read_attachment, read_note
from clingate_agents.records.notes.note import Note, NoteError

__all__ = ["MEDIA_TYPES", "Note", "NoteError", "read_attachment", "read_note"]
