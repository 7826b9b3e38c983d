"""The reader of files, raising the agents' own error."""

from clingate_agents.records.record import RecordError
from clingate_text.rows import Reader

_READER = Reader(RecordError)
read_text, read_objects, read_rows = _READER.text, _READER.objects, _READER.rows
read_bytes = _READER.data
