"""What extraction finds."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any, Literal

from clingate_agents.adjudication.moments import YEARLESS, Moment
from clingate_agents.adjudication.sentences import Sentence

Status = Literal["affirmed", "negated", "possible", "hypothetical", "relative"]

DEATHS = ("death", "found_dead", "sudden_death")
ENDS = ("collapse", "cardiac_arrest", "arrhythmia", "unwitnessed", "resuscitation")
SYMPTOMS = ("chest_pain", "cardiac_symptom")
DEATH_RECORD, UNLISTED = "death_record", "unlisted_cause"
DIAGNOSIS, HEART_DISEASE = "other_diagnosis", "heart_disease"
UNKNOWN_CAUSES = (UNLISTED, "unlisted_cardiovascular")
PROCEDURES = ("cv_procedure", "other_surgery", "procedure")


@dataclass(eq=False, kw_only=True)
class Event:
    """One mention of an event.

    Attributes:
        start: With `end`, where its name is in the sentence.
        status: Only an affirmed event happened to this patient.
        marks: The cues that bear on it, such as "past", "cause" or "worsening".
        moments: When it happened, for each way of reading the record's dates. Empty if unknown.
        dated: Whether its own sentence gives its time. If not, it has the story's time so far.
        hint: The words that date it, according to an LLM.
        episode: Rises at each discharge, and at each gap of unknown length.
        repeats: The earlier mention of the same occurrence.
    """

    name: str
    sentence: Sentence
    start: int
    end: int
    status: Status = "affirmed"
    marks: set[str] = field(default_factory=set)
    found_by: Literal["rules", "llm"] = "rules"
    number: int = 0
    moments: tuple[Moment, ...] = field(default=(), repr=False)
    dated: bool = False
    time_words: str = field(default="", repr=False)
    hint: str = field(default="", repr=False)
    episode: int = 0
    inpatient: bool = False
    repeats: "Event | None" = field(default=None, repr=False)

    @property
    def id(self) -> str:
        return f"E{self.number}"

    @property
    def words(self) -> str:
        return self.sentence.text[self.start : self.end]

    @property
    def happened(self) -> bool:
        return self.status == "affirmed"

    @property
    def certified(self) -> bool:
        """Whether an autopsy or a certificate gives it as the cause of death."""
        formal = self.marks & {"autopsy", "certified"} or self.sentence.section == "cause"
        return bool(formal) and "cause" in self.marks

    @property
    def place(self) -> tuple[int, int, int, int]:
        """Sorts as the story goes: in "PCI for an MI", the MI is first."""
        first = self.repeats or self
        sentence = first.sentence
        rank = 0 if "treated" in first.marks else 1 if "earlier" in first.marks else 2
        return sentence.document, sentence.start, rank, first.start

    def dates(self) -> list[str]:
        """ISO 8601. Two, if day and month could be either way round. A/B is a span of days."""
        found = []
        for moment in self.moments:
            if days := moment.dates():
                found.append(_iso(*days))
            elif days := moment.dates(YEARLESS):
                found.append("/".join(dict.fromkeys(f"--{day:%m-%d}" for day in days)))
        return list(dict.fromkeys(found))

    def clock(self) -> str | None:
        low, high = self.moments[0].clock if self.moments else (0, 1)
        return f"{int(low // 60):02}:{int(low % 60):02}" if low == high else None

    def to_dict(self) -> dict[str, Any]:
        dates = self.dates()
        return {
            "id": self.id,
            "event": self.name,
            "words": self.words,
            "sentence": self.sentence.text,
            "document": self.sentence.document,
            "span": [self.sentence.start + self.start, self.sentence.start + self.end],
            "negated": self.status == "negated",
            "status": self.status,
            "history": "past" in self.marks,
            "date": dates[0] if len(dates) == 1 else None,
            "possible_dates": dates if len(dates) > 1 else [],
            "time": self.clock(),
            "time_words": self.time_words or None,
            "date_inferred": bool(dates) and not self.dated,
            "found_by": self.found_by,
        }


def _iso(first: date, last: date) -> str:
    if (
        first.day == 1
        and last < date.max
        and (last + timedelta(1)).day == 1
        and first.year == last.year
    ):
        if (first.month, last.month) == (1, 12):
            return f"{first.year}"
        if first.month == last.month:
            return f"{first:%Y-%m}"
    return "/".join(dict.fromkeys(map(str, (first, last))))
