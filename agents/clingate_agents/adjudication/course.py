"""The course of the last illness: which event came last, and what each one followed from."""

from collections.abc import Iterable
from functools import reduce

from clingate_agents.adjudication.case import Case
from clingate_agents.adjudication.events import UNLISTED, Event
from clingate_agents.adjudication.sudden import UNSEEN
from clingate_agents.adjudication.tree import Cause

_LONGEST_CHAIN = 6
# How long after other surgery a death with no other cause is put down to it, in days.
_AFTER_SURGERY = 2


class Course:
    def __init__(self, case: Case) -> None:
        self._case, causes = case, case.tree.causes
        self.node = {event: name for name, cause in causes.items() for event in cause.events}
        known = [event for event in case.events if event.name in (*self.node, UNLISTED)]
        # An event outside its window explains nothing.
        self.possible = [event for event in known if self.in_window(event) is not False]
        self._final = [e for e in self.possible if case.final(e) or self.in_window(e)]
        said = (event for event in self.possible if event.marks & {"cause", "autopsy"})
        self._sources = list(dict.fromkeys([*self._final, *said]))

    def cause(self, event: Event) -> Cause | None:
        return self._case.tree.causes.get(self.node.get(event.name, ""))

    def weight(self, event: Event) -> str | None:
        return self._case.kinds[event.name].weight

    def in_window(self, event: Event) -> bool | None:
        """None too if its cause has no window."""
        limit = cause.within_days if (cause := self.cause(event)) else None
        return None if limit is None else self._case.in_window(event, limit)

    def is_procedure(self, event: Event) -> bool:
        cause = self.cause(event)
        return bool(
            cause and cause.immediate_days is not None and event.name in cause.complications
        )

    def last_serious(self) -> Event | None:
        """The last event that is acute, or chronic and worsening."""
        case = self._case
        acute = [e for e in self._final if self.weight(e) == "acute" and e.name != UNLISTED]
        worse = [
            event
            for event in self._chronic("worsening")
            if case.final(event) or (not event.moments and case.same_illness(event))
        ]
        last = self._latest([*acute, *worse])
        # In "end-stage COPD, admitted with a stroke", the chronic disease is the setting.
        if last in worse and acute and last.sentence is acute[-1].sentence:
            return acute[-1] if last.start < acute[-1].start else last
        return last

    def last_resort(self) -> Event | None:
        """With nothing acute: a procedure, cardiac signs, a long decline or a minor illness."""
        case = self._case
        arrest = self._latest(e for e in self._final if self.weight(e) == "mechanism")
        ends = [arrest] if arrest else case.deaths[:1]
        for event in reversed(self._final):
            if self.is_procedure(event) and any(self._soon_after(event, end) for end in ends):
                return event
        minor = [e for e in self._final if self.weight(e) == "minor" and not self.is_procedure(e)]
        if cardiac := [e for e in minor if (cause := self.cause(e)) and cause.cardiovascular]:
            return self._latest(cardiac)
        # "A cardiac arrest due to hyperkalemia."
        blamed = (e for e in minor if arrest and e.sentence is arrest.sentence)
        if because := self._latest(e for e in blamed if "earlier" in e.marks):
            return because
        abrupt = arrest and (cause := self.cause(arrest)) and cause.sudden
        unexpected = abrupt or any(map(case.final, case.named(*UNSEEN)))
        declining = not abrupt and any(map(case.final, case.named("decline")))
        if unexpected and not declining:
            return None
        ill = self._chronic("advanced") or (self._chronic() if declining else [])
        if len({self.node[event.name] for event in ill}) == 1:
            return ill[-1]
        surgery = [event for event in minor if event.name == "other_surgery"]
        return self._latest(e for e in minor if e.name != "other_surgery") or self._latest(
            event for event in surgery for end in ends if self._soon_after(event, end)
        )

    def underlying(self, event: Event) -> list[Event]:
        """The event, then what it was a complication of, and so on."""
        chain = [event]
        while source := self._latest(e for e in self._sources if self._explains(e, chain)):
            chain.append(source)
        return chain

    def _chronic(self, *marks: str) -> list[Event]:
        return [
            event
            for event in self.possible
            if self.weight(event) == "chronic"
            and event.marks.issuperset(marks)
            and not event.marks & {"stable", "resolved"}
        ]

    def _latest(self, events: Iterable[Event]) -> Event | None:
        listed = list(events)
        return (
            reduce(lambda a, b: a if self._case.precedes(b, a) else b, listed) if listed else None
        )

    def _soon_after(self, procedure: Event, event: Event) -> bool:
        apart, cause = self._case.apart(procedure, event), self.cause(procedure)
        blamed = "procedural" in event.marks and apart.low <= self._case.tree.final_illness_days
        if blamed or "cause" in procedure.marks:
            return True
        limit = (
            cause.immediate_days if cause and cause.immediate_days is not None else _AFTER_SURGERY
        )
        soon = apart.high >= 0 and (apart.high if apart.bounded else apart.low) <= limit
        return soon and procedure.episode == event.episode

    def _explains(self, source: Event, chain: list[Event]) -> bool:
        event, cause = chain[-1], self.cause(source)
        if not cause or event.name not in cause.complications.get(source.name, ()):
            return False
        used = any((source.repeats or source) is (each.repeats or each) for each in chain)
        quiet = self.weight(source) == "chronic" and not source.marks & {"cause", "worsening"}
        if used or quiet or len(chain) > _LONGEST_CHAIN:
            return False
        if self.is_procedure(source):
            return self._case.precedes(source, event) and self._soon_after(source, event)
        together = all(each.marks & {"cause", "autopsy"} for each in (source, event))
        blamed = source.sentence is event.sentence and "earlier" in source.marks
        beside = (together or blamed) and not self.is_procedure(event)
        return beside or self._case.precedes(source, event)
