"""A patient's documents."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field

from clingate import GateError


class RecordError(GateError, ValueError):
    """A file cannot be read. The message names the file, the row and the cause, never a cell."""


class NoPatientError(RecordError):
    """The files hold no patient that could be read."""


@dataclass(frozen=True)
class Document:
    """`date` is the day on which it was written, if that is known."""

    name: str
    text: str = field(repr=False)
    date: datetime.date | None = None


@dataclass(frozen=True)
class Record:
    """One patient's documents. There are none if the patient is named but has no readable note.

    Attributes:
        unread: What the source holds and the documents do not, such as a scanned page.
        deceased: Whether structured data says that the patient has died.
        incomplete: The source says that there is more of the chart than was given.
        left_out: What was read and does not count, such as a cancelled report.
    """

    id: str
    documents: tuple[Document, ...]
    unread: tuple[str, ...] = ()
    deceased: bool = False
    incomplete: bool = False
    left_out: tuple[str, ...] = ()


def merged(name: str, parts: Sequence[Record]) -> Record:
    """The parts of one patient's record, as one."""
    return Record(
        name,
        tuple(document for part in parts for document in part.documents),
        tuple(gap for part in parts for gap in part.unread),
        any(part.deceased for part in parts),
        any(part.incomplete for part in parts),
        tuple(each for part in parts for each in part.left_out),
    )
