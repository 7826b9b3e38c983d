"""Stage one: from a record's documents to dated events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby
from typing import Literal

from clingate_agents.adjudication.clauses import divide
from clingate_agents.adjudication.episodes import link
from clingate_agents.adjudication.events import Event
from clingate_agents.adjudication.readings import Reading, read
from clingate_agents.adjudication.sentences import Sentence, split
from clingate_agents.adjudication.timeline import Timeline
from clingate_agents.adjudication.vital import settle
from clingate_agents.adjudication.vocabulary import Vocabulary
from clingate_agents.records import Record
from clingate_text.times import NO_YEAR

DateOrder = Literal["month-first", "day-first"]


@dataclass(frozen=True)
class Extraction:
    """`dropped` counts the LLM's events whose quoted sentence is not in the record.

    `alive` is false if the patient died, and if the record does not say.
    """

    record: Record
    sentences: list[Sentence] = field(repr=False)
    events: list[Event] = field(repr=False)
    dropped: int = 0
    ambiguous_dates: bool = False
    alive: bool = False


def extract(
    record: Record,
    vocabulary: Vocabulary | None = None,
    *,
    date_order: DateOrder | None = None,
    revise: Callable[[list[Reading]], int] | None = None,
) -> Extraction:
    """The record's events, in the order of its text.

    Args:
        date_order: How to read 03/04/2024. By default, as the record's other dates show, or if
            they do not, both ways.
        revise: Changes the events before they are dated, and returns how many it dropped.
    """
    vocabulary = vocabulary or Vocabulary()
    documents = record.documents
    order = sorted(range(len(documents)), key=lambda at: documents[at].date or date.max)
    sentences = [each for at in order for each in split(documents[at].text, at)]
    readings = list(read(sentences, vocabulary))
    dropped = revise(readings) if revise else 0
    alive = settle(readings)
    clauses = {reading.sentence: divide(reading) for reading in readings}
    gaps = link(readings, clauses, record, vocabulary)
    orders = _orders(readings, date_order)
    # Without a year, it is not known whether February had a 29th.
    yearless = any(day.year == NO_YEAR for r in readings for t in r.times for day in t.dates)
    timelines = [
        Timeline(day_first=day_first, year=year)
        for day_first in orders
        for year in ((2002, 2004) if yearless else (2002,))
    ]
    for at, group in groupby(readings, lambda reading: reading.sentence.document):
        document = list(group)
        years = (day.year for r in document for t in r.times if t.kind == "date" for day in t.dates)
        year = max((year for year in years if year != NO_YEAR), default=None)
        for timeline in timelines:
            timeline.begin(documents[at].date, year)
        for reading in document:
            for timeline in timelines:
                timeline.follow(reading, clauses[reading.sentence], gap=reading.sentence in gaps)
    events = [event for reading in readings for event in reading.events]
    for number, event in enumerate(events, 1):
        event.number = number
        if all(event in timeline.moments for timeline in timelines):
            event.moments = tuple(timeline.moments[event] for timeline in timelines)
    return Extraction(record, sentences, events, dropped, len(orders) > 1, alive)


def _orders(readings: Sequence[Reading], given: DateOrder | None) -> tuple[bool, ...]:
    """The values of "day first" that the record allows."""
    if given:
        return (given == "day-first",)
    times = [time for reading in readings for time in reading.times]
    if len(shown := {time.day_first for time in times if time.day_first is not None}) == 1:
        return tuple(shown)
    return (False, True) if any(len(set(time.dates)) > 1 for time in times) else (False,)
