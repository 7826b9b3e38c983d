"""What code can say of a record: whether the patient died, and each event's time before that."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from clingate_agents.adjudication.events import DEATH_RECORD, DEATHS, ENDS, SYMPTOMS, Event
from clingate_agents.adjudication.extraction import Extraction
from clingate_agents.adjudication.moments import Range
from clingate_agents.adjudication.tree import Tree
from clingate_agents.adjudication.vocabulary import Kind, Vocabulary

# How many mentions of the death are compared with each event, and how many intervals a node gets.
_DEATHS, _INTERVALS = 6, 8
MINUTES = {"minute": 1, "hour": 60, "day": 1440}


@dataclass(frozen=True)
class Interval:
    """From an event to the death. `within` is None if the record leaves that open."""

    node: str
    event: Event
    label: str
    span: Range
    unit: str
    limit: float
    within: bool | None

    @property
    def assumed(self) -> bool:
        """No dates give it. The two are told as one illness, with no discharge or gap between."""
        return bool(self.within) and not self.span.bounded

    def __str__(self) -> str:
        window = f"the {self.limit:g}-{self.unit} window"
        side = {True: "inside", False: "outside", None: "which does not settle"}[self.within]
        length = self.span.words(self.unit)
        if self.assumed:
            length, side = f"{length}, in one illness", "so taken to be inside"
        return f"From {self.label} [{self.event.id}] to death: {length}, {side} {window}."

    def to_dict(self) -> dict[str, Any]:
        low, high = (round(each, 2) if math.isfinite(each) else None for each in self.span)
        fields = {"node": self.node, "event": self.event.id, "unit": f"{self.unit}s"}
        limits = {"least": low, "most": high, "limit": self.limit, "within": self.within}
        return fields | limits | {"assumed": self.assumed, "text": str(self)}


class Case:
    def __init__(self, extraction: Extraction, tree: Tree, vocabulary: Vocabulary) -> None:
        self.extraction, self.tree, self.kinds = extraction, tree, vocabulary.kinds
        self.events = _unmasked(_standing(extraction.events), self.kinds)
        self._named: dict[str, list[Event]] = defaultdict(list)
        for event in self.events:
            self._named[event.name].append(event)
        self.deaths = deaths = self.named(*DEATHS) or self.named(DEATH_RECORD)
        dated = [death for death in deaths if death.dated]
        self._timed = [*{d.moments: d for d in dated or deaths[:1]}.values()][:_DEATHS]
        ends = (
            e for e in self.named(*ENDS) if e.dated and deaths and e.moments == deaths[0].moments
        )
        # If not, its moment is only the last time that the story gave.
        self.death_is_dated = bool(dated) or any(ends)
        last = (e.dated for e in self.events if deaths and e.episode == deaths[0].episode)
        self._end_is_dated = self.death_is_dated or any(last)
        self._last_dated = [event for event in self.events if event.dated][-_DEATHS:]
        self._admissions = {event.sentence for event in self.named("admission")}
        self._days: dict[Event, Range] = {}
        self._decline = max((e.place for e in self.named("decline")), default=None)

    def named(self, *names: str) -> list[Event]:
        """The events of these kinds that happened to the patient."""
        found = [event for name in names for event in self._named.get(name, ())]
        return sorted(found, key=lambda event: event.number) if names[1:] else found

    def weight(self, event: Event) -> str | None:
        """That of its kind, unless it is only a sign of an illness that has a diagnosis."""
        if "sign" in event.marks and "cause" not in event.marks:
            if event.name in self._diagnosed:
                return self.kinds[event.name].weight
            # ST elevation and then cardiogenic shock is still an infarction.
            causes = self.tree.causes
            own = (cause for cause in causes.values() if event.name in cause.events)
            lesser = (causes[name].events for cause in own for name in cause.outranks)
            if self._diagnosed.difference(*lesser):
                return "minor"
        return self.kinds[event.name].weight

    @cached_property
    def _diagnosed(self) -> set[str]:
        acute = (e for e in self.events if self.kinds[e.name].weight == "acute")
        return {event.name for event in acute if "sign" not in event.marks and self.final(event)}

    def on_a_ward(self, event: Event) -> bool:
        """Whether it came during a stay for something else, and was not what the stay was for."""
        return event.inpatient and event.sentence not in self._admissions

    def label(self, event: Event) -> str:
        return self.kinds[event.name].label

    def cite(self, event: Event) -> str:
        return f"{self.label(event)} [{event.id}]"

    @property
    def deceased(self) -> bool | None:
        if self.deaths or self.extraction.record.deceased:
            return True
        return False if self.extraction.alive else None

    def days(self, event: Event) -> Range:
        """Calendar days from the event to the death."""
        if event not in self._days:
            self._days[event] = self._between(event, self._timed, days=True)
        return self._days[event]

    def certain_days(self, event: Event) -> Range:
        """As `days`, but a death with no time of its own may have been any time later."""
        days = self.days(event)
        return days if self.death_is_dated else Range(days.low)

    def minutes(self, event: Event) -> Range:
        return self._between(event, self._timed[:1], days=False)

    def apart(self, first: Event, second: Event) -> Range:
        """Calendar days from one event to another."""
        return self._between(first, [second], days=True, forward=False)

    def precedes(self, first: Event, second: Event) -> bool:
        for days in (True, False):
            low, high = self._between(first, [second], days=days, forward=False)
            if low > 0 or high < 0:
                return low > 0
        return first.place < second.place

    def in_window(self, event: Event, limit: float) -> bool | None:
        days = self.days(event) if self._end_is_dated else self.certain_days(event)
        if (within := days.within(limit)) is not None or days.bounded:
            return within
        if event.marks & {"past", "aside"}:
            return False
        # The story itself may have gone past the window, though it does not date the death.
        outlived = any(self.apart(event, each).low > limit for each in self._last_dated)
        return True if self.same_illness(event) and not outlived else None

    def final(self, event: Event) -> bool:
        """Whether it is part of the illness that ended in death."""
        if "resolved" in event.marks:
            return False
        days, same = self.days(event), self.same_illness(event)
        declined = self._decline is not None and event.place < self._decline
        if not days.bounded:
            recent = days.low <= self.tree.long_illness_days
            return recent and same and not event.marks & {"past", "aside"}
        # With no date of its own or its document's, it may be later than the last one given.
        written = self.extraction.record.documents[event.sentence.document].date
        floating = not (event.dated or written or self.kinds[event.name].once)
        lasting = same and (event.inpatient or floating)
        long = days.low <= self.tree.long_illness_days and (declined or lasting)
        return (same or declined) and (days.low <= self.tree.final_illness_days or long)

    @cached_property
    def intervals(self) -> list[Interval]:
        """Those that the tree's windows are about, nearest to the death first."""
        found: list[Interval] = []
        for name, cause in self.tree.causes.items() if self.deceased else ():
            if (limit := cause.within_days) is not None:
                each = (
                    Interval(
                        name,
                        e,
                        self.label(e),
                        self.certain_days(e),
                        "day",
                        limit,
                        self.in_window(e, limit),
                    )
                    for e in self.named(*cause.events)
                    if not e.repeats
                )
                rank = {True: 0, None: 1, False: 2}
                found += sorted(each, key=lambda i: (rank[i.within], i.span.low))[:_INTERVALS]
            if sudden := cause.sudden:
                seen = [e for e in self.named("seen_well") if not e.marks & {"past"}]
                found += self._last(name, seen, "last seen", "hour", sudden.seen_within_hours)
                onset = [event for event in self.named(*SYMPTOMS) if self._leads_up(event)][:1]
                found += self._last(
                    name, onset, "symptoms", "minute", sudden.symptoms_within_minutes
                )
        return found

    def _leads_up(self, symptom: Event) -> bool:
        return self.final(symptom) and "stable" not in symptom.marks and self.days(symptom).low <= 7

    def _last(
        self, node: str, events: Iterable[Event], label: str, unit: str, limit: float
    ) -> list[Interval]:
        found = []
        for event in events:
            span = Range(*(minutes / MINUTES[unit] for minutes in self.minutes(event)))
            if not event.dated and not self.death_is_dated:
                span = Range()
            # A sighting with no time of its own is not known to be near the death.
            if (
                unit == "hour"
                and not event.dated
                and any(e.moments == event.moments for e in self._timed)
            ):
                span = Range()
            if unit == "hour" and "absent" in event.marks and span.low == 0:
                span = Range(math.nextafter(span.high, math.inf)) if span.bounded else span
            if "bedtime" in event.marks and not (event.dated and self.death_is_dated):
                span = Range(0, 24) if span.within(24) is None else span
            found.append(Interval(node, event, label, span, unit, limit, span.within(limit)))
        return sorted(found, key=lambda each: (each.span.high, -each.span.low))[:1]

    def same_illness(self, event: Event) -> bool:
        stated = bool(event.marks & {"cause", "autopsy"}) and not event.repeats
        return stated or any(event.episode == death.episode for death in self.deaths[:_DEATHS])

    @staticmethod
    def _between(event: Event, ends: list[Event], *, days: bool, forward: bool = True) -> Range:
        """Covers every reading of the dates."""
        readings = []
        for at, start in enumerate(event.moments):
            moments = (other.moments[at] for other in ends if other.moments)
            spans = [m.days_since(start) if days else m.minute.since(start.minute) for m in moments]
            if forward:  # nothing happens after death, which can show how a date must be read
                spans = [Range(max(low, 0), high) for low, high in spans if high >= 0]
            # Of two exact dates for one death, the later is that of its report.
            exact = [(span.high - span.low, span) for span in spans if span.bounded]
            readings += [min(exact)[1]] if exact else [max(spans)] if spans else []
        if not readings:
            return Range()
        return Range(min(each.low for each in readings), max(each.high for each in readings))


def _unmasked(events: list[Event], kinds: Mapping[str, Kind]) -> list[Event]:
    """Drops a working diagnosis, such as an acute coronary syndrome, that proved to be another."""
    last = {(e.episode, e.name): e.number for e in events if not e.marks & {"past", "stable"}}

    def mistaken(event: Event) -> bool:
        if event.marks & {"cause", "autopsy"}:
            return False
        clear = last.get((event.episode, "normal_coronaries"), 0) > event.number
        # A weak heart may be the infarction's doing, unless the arteries are clear.
        mimics = (
            name for name in kinds[event.name].mimics if clear or kinds[name].weight == "acute"
        )
        found = any((event.episode, name) in last for name in mimics)
        return found and (clear or "provisional" in event.marks)

    return [event for event in events if not mistaken(event)]


def _standing(events: list[Event]) -> list[Event]:
    """The affirmed events, less those that were later ruled out, or not found at autopsy."""
    refuted: dict[str, Event] = {}
    kept = []
    for event in reversed(events):
        if event.status == "negated" and event.marks & {"ruled_out", "autopsy"}:
            if "new" not in event.marks and event.name not in (*DEATHS, DEATH_RECORD):
                refuted[event.name] = event
        elif event.happened:
            denial = refuted.get(event.name)
            if not denial or (denial.episode != event.episode and "cause" not in event.marks):
                kept.append(event)
    return kept[::-1]
