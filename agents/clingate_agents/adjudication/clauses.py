"""Divides a sentence into parts, so that each has at most one time."""

from dataclasses import dataclass, field
from itertools import pairwise

from clingate_agents.adjudication.events import DEATHS, ENDS, Event
from clingate_agents.adjudication.readings import Reading
from clingate_text.times import Time

# A clause has one of these, and may have a time of day beside it.
DAYS = ("date", "month", "year", "day_of_month", "near_day", "numbered")
_SUBJECTS = ("he", "she", "the", "patient", "pt")


@dataclass
class Clause:
    """`anchor` is what its time counts from: in "he died a week after the MI", the MI."""

    start: int
    opener: str
    events: list[Event] = field(default_factory=list)
    times: list[Time] = field(default_factory=list)
    anchor: "Clause | None" = None
    subject: bool = False

    def has(self, *kinds: str) -> Time | None:
        return next((time for time in self.times if time.kind in kinds), None)


def divide(reading: Reading) -> list[Clause]:
    items: list[Event | Time] = [*reading.events, *reading.times]
    items.sort(key=lambda item: item.start)
    keys = {token.start: token.key for token in reading.tokens}
    bounds = [*reversed(reading.clauses)]
    clauses = [Clause(0, "")]
    anchoring = False
    for item in items:
        while bounds and bounds[-1] <= item.start:
            at = bounds.pop()
            # In "two days before he died", the pronoun opens the anchor and does not end it.
            if not (anchoring and at <= clauses[-1].start + 5 and not clauses[-1].events):
                clauses.append(Clause(at, keys[at]))
                anchoring = False
        last = clauses[-1]
        if isinstance(item, Event):
            apart = last.events and item.start - last.events[-1].end > 2
            if anchoring and apart and item.name != last.events[-1].name:
                clauses.append(last := Clause(item.start, "and"))
                anchoring = False
            last.events.append(item)
            continue
        if rival := _rival(last, item):
            # "MI on 1 March with death on 11 March", or "on 1 March an MI on 11 March death".
            trailing = bool(last.events) and last.events[0].start < rival.start
            moved = [event for event in last.events if trailing and event.start > rival.start]
            last.events = [event for event in last.events if event not in moved]
            clauses.append(last := Clause(item.start, "and", moved))
            anchoring = False
        last.times.append(item)
        if item.anchored:
            last.anchor = Clause(item.end, "")
            clauses.append(last.anchor)
            anchoring = True
    anchors = {id(clause.anchor) for clause in clauses}
    clauses = _joined([c for c in clauses if id(c) not in anchors or c.anchor])
    _gather_endings(clauses)
    _follow_hints(clauses, reading.sentence.text)
    return clauses


def _gather_endings(clauses: list[Clause]) -> None:
    """In "he collapsed and died on 3 May", the date is the collapse's too."""
    for before, clause in pairwise(clauses):
        dies = clause.events and clause.events[0].name in DEATHS and clause.has("date")
        since = max((time.start for time in before.times), default=-1)
        moved = [event for event in before.events if event.name in ENDS and event.start > since]
        if dies and clause.opener == "and" and (since < 0 or moved != before.events):
            before.events = [event for event in before.events if event not in moved]
            clause.events[:0] = moved


def _follow_hints(clauses: list[Clause], text: str) -> None:
    """An LLM may say which of a sentence's dates is an event's. Code still reads that date."""
    dates = {text[t.start : t.end]: c for c in clauses for t in c.times if t.kind in DAYS}
    for clause in clauses:
        for event in [event for event in clause.events if event.hint]:
            if home := next((dates[words] for words in dates if words in event.hint), None):
                clause.events.remove(event)
                home.events.append(event)


def _rival(clause: Clause, time: Time) -> Time | None:
    if time.kind in DAYS:
        return (
            clause.has(*DAYS)
            if time.kind == "date" and clause.has("date", "year")
            else (clause.has(time.kind, "month", "year") if clause.events else None)
        )
    rough = clause.has("month", "year")
    return clause.has(time.kind) or (rough if time.kind in ("later", "earlier") else None)


def _joined(clauses: list[Clause]) -> list[Clause]:
    """A time with no event of its own goes to the event beside it."""
    filled, opener = [], ""
    for clause in clauses:
        # Of "and then he", the "and" says most about how the two parts are related.
        opener = opener if opener not in ("", ",") else clause.opener
        if clause.events or clause.times:
            clause.subject = clause.opener in _SUBJECTS
            clause.opener, opener = opener, ""
            filled.append(clause)
        elif not filled:
            opener = ""
    joined: list[Clause] = []
    for clause, following in zip(filled, [*filled[1:], None], strict=False):
        last = joined[-1] if joined else None
        if last and _belong(last, clause, following):
            last.events += clause.events
            last.times += clause.times
            last.anchor = last.anchor or clause.anchor
        else:
            joined.append(clause)
    return joined


def _belong(first: Clause, second: Clause, following: Clause | None) -> bool:
    if (first.anchor and second.anchor) or any(_rival(first, time) for time in second.times):
        return False
    names = {event.name for event in (*first.events, *second.events)}
    if names == {"seen_well"}:  # "seen alive and well, at home, an hour before"
        return second.opener not in (";", ".", "but", "then")
    rough = second.has("year", "month", "earlier")
    if rough and second.opener == "and" and first.events and not first.times:
        # "An MI and a stroke in 2019."
        last, listed = first.events[-1], second.events[:1]
        beside = listed and listed[0].start - last.end <= 12 and listed[0].start < rough.start
        return bool(beside) and not names.intersection((*DEATHS, "admission"))
    if not first.events:
        return second.opener not in (";", ".", "and", "but", "then")
    if not second.events and second.has("earlier") and second.opener in ("which", "he", "she"):
        return not first.times  # "an MI that he had a week before"
    return not second.events and second.opener == "," and not (following and following.subject)
