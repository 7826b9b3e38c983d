"""A patient's documents."""

import datetime
from dataclasses import dataclass, field

from clingate import GateError


class RecordError(GateError, ValueError):
    """A file cannot be read. The message names the file, the row and the cause, never a cell."""


@dataclass(frozen=True)
class Document:
    """`date` is the day on which it was written, if that is known."""

    name: str
    text: str = field(repr=False)
    date: datetime.date | None = None


@dataclass(frozen=True)
class Record:
    """One patient's documents.

    Attributes:
        unread: What the source holds and the documents do not, such as a PDF attachment.
        deceased: Whether structured data says that the patient has died.
    """

    id: str
    documents: tuple[Document, ...]
    unread: tuple[str, ...] = ()
    deceased: bool = False
