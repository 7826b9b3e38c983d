"""Reads a review that a page saved. The page merges reviews, and says which entries stand."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from clingate import GateError
from clingate_agents.records import Record
from clingate_text.rows import Reader

Command: TypeAlias = Literal["prescreen", "adjudicate"]


class ReviewError(GateError, ValueError):
    """A review cannot be read, or is of something else."""


class Entry(BaseModel):
    """One thing that one reviewer did. Entries are only ever added.

    Attributes:
        record: The `fingerprint` of the record that they saw.
        as_of: The day of screening. Empty for a cause of death.
        proposed: The answer that the page showed them.
        label: Their answer. None takes back the entries in `replaces`.
        time: Their own clock's, in ISO 8601 with its offset.
    """

    model_config = ConfigDict(frozen=True, strict=True)

    id: str
    title: str
    patient: str = Field(repr=False)
    question: str
    record: str
    as_of: str
    proposed: str | None
    label: str | None
    note: str = Field(repr=False)
    reviewer: str
    time: str = Field(pattern=r"^\d{4}-\d\d-\d\dT")
    replaces: list[str]


@dataclass(frozen=True)
class Verdict:
    """The entries that stand for one question about one patient."""

    entries: Sequence[Entry] = field(repr=False)

    @property
    def label(self) -> str | None:
        """None while the reviewers disagree."""
        first, *others = {entry.label for entry in self.entries}
        return None if others else first

    @property
    def note(self) -> str:
        return " | ".join(entry.note for entry in self.entries if entry.note)

    def to_dict(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "reviewer": ", ".join(dict.fromkeys(entry.reviewer for entry in self.entries)),
            "date": max(entry.time[:10] for entry in self.entries),
            "note": self.note,
        }


class Review(BaseModel):
    """`standing` are the ids of the entries that were neither overruled nor taken back."""

    model_config = ConfigDict(frozen=True, strict=True)

    clingate_review: Literal[1]
    command: Command
    entries: list[Entry] = Field(repr=False)
    standing: list[str] = Field(repr=False)

    def verdicts(self, record: Record, as_of: date | None = None) -> dict[str, Verdict]:
        """By question. An answer counts only for the record and the day that its reviewer saw."""
        seen = fingerprint(record), str(as_of or "")
        found = defaultdict(list)
        for entry in self._standing.get(record.id, ()):
            if (entry.record, entry.as_of) == seen:
                found[entry.question].append(entry)
        return {question: Verdict(entries) for question, entries in found.items()}

    def summary(self, used: Sequence[Verdict]) -> str:
        """What became of the answers, given those that were used."""
        asked = {(entry.patient, entry.question) for verdict in used for entry in verdict.entries}
        left = [
            entry
            for entries in self._standing.values()
            for entry in entries
            if (entry.patient, entry.question) not in asked
        ]
        days = " or ".join(sorted({entry.as_of for entry in left} - {""}))
        others = "other patients or records"
        others += f", other criteria, or another day (they were as of {days})" if days else ""
        disputed = sum(verdict.label is None for verdict in used)
        counts = {
            "used": len(used) - disputed,
            "left open because reviewers disagree": disputed,
            f"not used because they are for {others}": len({(e.patient, e.question) for e in left}),
        }
        said = (f"{n:,} {words}" for words, n in counts.items() if n or words == "used")
        return f"Reviewed answers: {'; '.join(said)}."

    @cached_property
    def _standing(self) -> dict[str, list[Entry]]:
        ids, found = set(self.standing), defaultdict(list)
        for entry in self.entries:
            if entry.id in ids:
                found[entry.patient].append(entry)
        return found


def read_review(
    path: Path | str, command: Command, labels: Container[str], records: Iterable[Record]
) -> Review:
    """It must be of some of these records, and its answers must be among `labels`."""
    path = Path(path)
    try:
        ((_, saved),) = Reader(ReviewError).objects(path)
        review = Review.model_validate(saved)
    except ReviewError:
        raise
    except ValueError:  # pydantic's message would quote the file
        raise ReviewError(
            f'{path} is not a review, or was edited. Give the file that "Save review" wrote.'
        ) from None
    if review.command != command:
        raise ReviewError(f"{path} is a review for `clingate {review.command}`. Give it to that.")
    if {entry.patient for entry in review.entries}.isdisjoint(record.id for record in records):
        raise ReviewError(f"{path} is a review of other patients. Give the records of its page.")
    standing = set(review.standing)
    if any(entry.label not in labels for entry in review.entries if entry.id in standing):
        raise ReviewError(f"{path} has an answer that is not an option. Check --tree, if any.")
    return review


def fingerprint(record: Record) -> str:
    """Changes with what the documents say and their dates, not with their names or order."""
    said = sorted((str(each.date), " ".join(each.text.split())) for each in record.documents)
    return hashlib.sha256(json.dumps(said).encode()).hexdigest()[:32]
