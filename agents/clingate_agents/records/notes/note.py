"""What is got from one note, whatever its format."""

import datetime
from dataclasses import dataclass, field

from clingate_agents.records.person import Person

# The LOINC code of a section.
FAMILY_HISTORY = "10157-6"


class NoteError(ValueError):
    """Its message follows the note's name, as in "a.pdf needs a password"."""


@dataclass(frozen=True)
class Note:
    """`unread` are its parts that are not in `text`. Only C-CDA gives a date and a person."""

    text: str = field(repr=False)
    unread: tuple[str, ...] = ()
    date: datetime.date | None = None
    person: Person | None = None
