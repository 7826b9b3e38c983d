"""Tells one illness from the next, and a new event from another mention of an old one."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice

from clingate_agents.adjudication.clauses import DAYS, Clause
from clingate_agents.adjudication.events import DEATHS, SYMPTOMS, Event
from clingate_agents.adjudication.readings import Reading
from clingate_agents.adjudication.sentences import Sentence
from clingate_agents.adjudication.vocabulary import Vocabulary
from clingate_agents.records import Record
from clingate_text.times import Time

_LAST_HOURS = ("seen_well", "collapse", *SYMPTOMS)


def link(
    readings: Sequence[Reading],
    clauses: Mapping[Sentence, Sequence[Clause]],
    record: Record,
    vocabulary: Vocabulary,
) -> set[Sentence]:
    """Sets each event's episode, and what it repeats. Returns the sentences that follow a gap."""
    named = dict.fromkeys(e.name for reading in readings for e in reading.events if e.happened)
    chronic = [name for name in named if vocabulary.kinds[name].weight == "chronic"]
    story, document, gaps = _Story(vocabulary, chronic), None, set()
    for reading in readings:
        if reading.sentence.document != document:
            document, story.inpatient = reading.sentence.document, False
            story.episode += not record.documents[document].date
        if story.skips(reading):
            gaps.add(reading.sentence)
        times = {
            event: part.has(*DAYS, "later", "earlier")
            for clause in clauses[reading.sentence]
            for part in filter(None, (clause, clause.anchor))
            for event in part.events
        }
        reading.events.sort(key=lambda event: event.start)
        for event in reading.events:
            story.add(event, times.get(event), reading)
        if "ward" in reading.cues and not any(e.name == "discharge" for e in reading.events):
            story.inpatient = True
    return gaps


class _Story:
    def __init__(self, vocabulary: Vocabulary, chronic: list[str]) -> None:
        # These explain a vague word wherever in the record they are named.
        self._chronic = chronic
        self.episode, self.inpatient = 0, False
        self._kinds = vocabulary.kinds
        # The last affirmed event of each kind, oldest first.
        self._latest: dict[str, Event] = {}
        self._away = False

    def skips(self, reading: Reading) -> bool:
        """Whether an unknown time may have passed. If an illness was under way, that ends it."""
        happened = [event for event in reading.events if event.happened]
        self._away &= not any(time.kind in (*DAYS, "later") for time in reading.times)
        if not happened or "death" in self._latest:
            return False
        told = [e for e in self._latest.values() if e.episode == self.episode]
        told = [event for event in told if "past" not in event.marks]
        elsewhere = any(event.name == "found_dead" or "gap" in event.marks for event in happened)
        elsewhere &= self.inpatient or not any(event.name in _LAST_HOURS for event in told)
        if elsewhere:
            self.episode += self.inpatient or any(self._kinds[e.name].once for e in told)
            self.inpatient = False
        away, self._away = self._away, False
        return away or elsewhere or "onward" in reading.cues

    def add(self, event: Event, time: Time | None, reading: Reading) -> None:
        self._specify(event)
        event.episode, event.inpatient = self.episode, self.inpatient
        earlier = self._latest.get(event.name)
        if earlier and self._repeats(event, earlier, time):
            event.repeats = earlier.repeats or earlier
            event.episode, event.inpatient = earlier.episode, earlier.inpatient
            event.marks |= earlier.marks & {"past", "recent"}
        elif "recent" in event.marks and not time:
            event.episode = -1
        if not event.happened:
            return
        if event.name == "cv_procedure" and self._answers_pain(event):
            event.marks.add("urgent")
        if event.name in DEATHS and "of_it" in event.marks:
            named = reversed(self._latest.values())
            ills = (e for e in named if self._kinds[e.name].weight in ("acute", "chronic"))
            for illness in islice(ills, 1):
                illness.marks.add("cause")
        self._latest.pop(key := "death" if event.name in DEATHS else event.name, None)
        self._latest[key] = event
        if event.name == "admission" and "past" not in event.marks:
            self.inpatient = event.inpatient = True
        elif event.name == "discharge" and _leaves(event, reading):
            self.episode, self.inpatient, self._away = self.episode + 1, False, True
        elif event.name == "enrolment" and not self.inpatient and event is reading.events[-1]:
            self._away = True

    def _answers_pain(self, procedure: Event) -> bool:
        """Whether it was done for the chest pain or the ECG that brought the patient in."""
        pain = self._latest.get("st_elevation") or self._latest.get("chest_pain")
        if not (pain and self.inpatient and pain.episode == self.episode):
            return False
        first = "cv_procedure" not in self._latest or "urgent" in self._latest["cv_procedure"].marks
        return first and not (pain.marks | procedure.marks) & {"elective", "stable", "past"}

    def _specify(self, event: Event) -> None:
        becomes = self._kinds[event.name].becomes
        cued = (name for name in becomes if name in event.marks)
        names = chain(cued, reversed(self._latest), self._chronic)
        if becomes and (known := next((n for n in names if n in becomes), None)):
            event.name = becomes[known]
            if known == event.name and not event.marks & {"new", "onset"}:
                event.marks.add("again")

    def _repeats(self, event: Event, earlier: Event, time: Time | None) -> bool:
        marks = event.marks
        if "new" in marks or not self._kinds[event.name].once:
            return False
        if (
            time
            and time.kind in DAYS
            and 0 <= time.start - event.end <= 12
            and not (time.kind == "numbered" and "earlier" in marks)
            and "cause" not in marks
        ):
            return False  # it has a date of its own
        if "again" in marks:
            return not ("onset" in marks and "past" in earlier.marks)
        if "past" in earlier.marks:
            return False
        if marks & {"autopsy", "cause"}:
            fresh = marks & {"onset", "autopsy"} or "acute" in event.words.lower()
            return not fresh or (
                earlier.episode == event.episode and not (time and "onset" in marks)
            )
        if earlier.sentence is event.sentence:
            return not time or "listed" in marks
        since = (self._latest.get(name) for name in ("admission", *SYMPTOMS))
        came_back = any(each and each.episode > earlier.episode for each in since)
        return not (came_back or ("listed" not in marks and (time or "onset" in marks)))


def _leaves(discharge: Event, reading: Reading) -> bool:
    """A discharge to a hospice ends no illness, and nor does a form's "date of discharge"."""
    field = ":" in reading.sentence.text[discharge.end : discharge.end + 8]
    ending = any(event.name == "decline" and event.happened for event in reading.events)
    return not (field or ending or discharge.marks & {"past", "earlier"})
