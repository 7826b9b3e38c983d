"""Patient records, from notes, tables or FHIR R4."""

from clingate_agents.records.files import read_records
from clingate_agents.records.record import Document, Record, RecordError

__all__ = ["Document", "Record", "RecordError", "read_records"]
