"""The one reader of the files that `replay`, `eval` and `fit` take."""

from clingate_tools.transcripts.calls import Call, Calls, Filter
from clingate_tools.transcripts.files import Entry, read

__all__ = ["Call", "Calls", "Entry", "Filter", "read"]
