"""Stage one: from a record's documents to dated events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby
from typing import Literal

from clingate_agents.adjudication.clauses import DAYS, divide
from clingate_agents.adjudication.events import DEATHS, SYMPTOMS, Event
from clingate_agents.adjudication.mentions import Reading, read
from clingate_agents.adjudication.sentences import Sentence, split
from clingate_agents.adjudication.timeline import Timeline
from clingate_agents.adjudication.times import NO_YEAR
from clingate_agents.adjudication.vocabulary import Vocabulary
from clingate_agents.records import Record

DateOrder = Literal["month-first", "day-first"]


@dataclass(frozen=True)
class Extraction:
    """`dropped` counts the LLM's events whose quoted sentence is not in the record."""

    record: Record
    sentences: list[Sentence] = field(repr=False)
    events: list[Event] = field(repr=False)
    dropped: int = 0
    ambiguous_dates: bool = False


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
    gaps = _link(readings, record, vocabulary)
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
            clauses = divide(reading)
            for timeline in timelines:
                timeline.follow(reading, clauses, gap=reading.sentence in gaps)
    events = [event for reading in readings for event in reading.events]
    for number, event in enumerate(events, 1):
        event.id = f"E{number}"
        if all(event in timeline.moments for timeline in timelines):
            event.moments = tuple(timeline.moments[event] for timeline in timelines)
    return Extraction(record, sentences, events, dropped, len(orders) > 1)


def _orders(readings: Sequence[Reading], given: DateOrder | None) -> tuple[bool, ...]:
    """The values of "day first" that the record allows."""
    if given:
        return (given == "day-first",)
    shown, open_ = set(), False
    for reading in readings:
        for time in reading.times:
            if time.numeric and time.dates[0] != time.dates[1]:
                open_ = True
            elif time.numeric and time.dates[0].day > 12:
                shown.add(int(reading.sentence.text[time.start :][:2].strip("/-")) > 12)
    return tuple(shown) if len(shown) == 1 else (False, True) if open_ else (False,)


def _link(readings: Sequence[Reading], record: Record, vocabulary: Vocabulary) -> set[Sentence]:
    """Sets what each event refers back to, and its episode. Returns the sentences after gaps."""
    latest: dict[str, Event] = {}
    gaps: set[Sentence] = set()
    episode, inpatient, left, document = 0, False, False, None
    for reading in readings:
        sentence = reading.sentence
        if sentence.document != document:
            document, inpatient = sentence.document, False
            episode += not record.documents[document].date
        reading.events.sort(key=lambda event: event.start)
        happened = [event for event in reading.events if event.happened]
        elsewhere = any(e.name == "found_dead" or "gap" in e.marks for e in happened)
        if happened and (left or (elsewhere and (inpatient or _far(latest, episode)))):
            if "death" not in latest:
                gaps.add(sentence)
                told = (e for e in latest.values() if e.episode == episode)
                episode += inpatient or any(vocabulary.kinds[e.name].once for e in told)
            left, inpatient = False, False
        timed = any(time.kind in (*DAYS, "later", "earlier") for time in reading.times)
        for event in reading.events:
            _specify(event, latest, vocabulary)
            event.episode, event.inpatient = episode, inpatient
            earlier = latest.get(event.name)
            if earlier and _repeats(event, earlier, latest, vocabulary, timed):
                event.repeats = earlier.repeats or earlier
                event.episode, event.inpatient = earlier.episode, earlier.inpatient
                event.marks |= earlier.marks & {"past", "recent"}
            elif "recent" in event.marks and not timed:
                event.episode = -1
            if not event.happened:
                continue
            latest.pop(key := "death" if event.name in DEATHS else event.name, None)
            latest[key] = event
            if event.name == "admission" and "past" not in event.marks:
                inpatient = event.inpatient = True
            elif event.name == "discharge" and _leaves(event, reading):
                episode, inpatient, left = episode + 1, False, True
    return gaps


def _far(latest: dict[str, Event], episode: int) -> bool:
    """Whether the story so far is about something other than the last hours."""
    told = (e for e in latest.values() if e.episode == episode and "past" not in e.marks)
    return not any(event.name in ("seen_well", "collapse", *SYMPTOMS) for event in told)


def _leaves(discharge: Event, reading: Reading) -> bool:
    """A discharge to a hospice ends no illness, and nor does a form's "date of discharge"."""
    text = reading.sentence.text
    field_ = ":" in text[discharge.end : discharge.end + 8]
    ending = any(event.name == "decline" and event.happened for event in reading.events)
    return not (field_ or ending or discharge.marks & {"past", "earlier"})


def _specify(event: Event, latest: dict[str, Event], vocabulary: Vocabulary) -> None:
    becomes = vocabulary.kinds[event.name].becomes
    if known := becomes and next((name for name in reversed(latest) if name in becomes), None):
        event.name = becomes[known]
        if known == event.name and "new" not in event.marks and "onset" not in event.marks:
            event.marks.add("again")


def _repeats(
    event: Event, earlier: Event, latest: dict[str, Event], vocabulary: Vocabulary, timed: bool
) -> bool:
    if "new" in event.marks or not vocabulary.kinds[event.name].once:
        return False
    if "again" in event.marks and not ("onset" in event.marks and "past" in earlier.marks):
        return True
    if "past" in earlier.marks:
        return False
    if earlier.sentence is event.sentence or event.marks & {"autopsy", "cause"}:
        return (
            earlier.episode == event.episode
            and not (timed and "onset" in event.marks)
            or (
                "onset" not in event.marks
                and "autopsy" not in event.marks
                and "acute" not in event.words.lower()
            )
        )
    since = (latest.get(name) for name in ("admission", *SYMPTOMS))
    came_back = any(each and each.episode > earlier.episode for each in since)
    return not (timed or came_back or "onset" in event.marks)
