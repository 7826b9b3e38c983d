"""The course of the last illness: which event came last, and what each one followed from."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

from clingate_agents.adjudication.case import Case
from clingate_agents.adjudication.events import DIAGNOSIS, ENDS, UNKNOWN_CAUSES, Event
from clingate_agents.adjudication.sentences import Sentence
from clingate_agents.adjudication.sudden import UNSEEN
from clingate_agents.adjudication.tree import Cause

_LONGEST_CHAIN = 6
# How long after other surgery a death with no other cause is put down to it, in days.
_AFTER_SURGERY = 2
# In how many sentences a main illness is named, and how many events before the death is near it.
_OFTEN, _NEAR_END = 3, 6
_OVER = {"past", "stable", "resolved"}


class Course:
    def __init__(self, case: Case) -> None:
        self._case, causes = case, case.tree.causes
        self.weight = case.weight
        self.node = {event: name for name, cause in causes.items() for event in cause.events}
        known = [event for event in case.events if event.name in (*self.node, *UNKNOWN_CAUSES)]
        # An event outside its window explains nothing.
        self.possible = [event for event in known if self.in_window(event) is not False]
        self._final = [e for e in self.possible if case.final(e) or self.in_window(e)]
        said = (event for event in self.possible if event.marks & {"cause", "autopsy"})
        self._sources = list(dict.fromkeys([*self._final, *said]))

    def cause(self, event: Event) -> Cause | None:
        return self._case.tree.causes.get(self.node.get(event.name, ""))

    def in_window(self, event: Event) -> bool | None:
        """None too if its cause has no window."""
        limit = cause.within_days if (cause := self.cause(event)) else None
        return None if limit is None else self._case.in_window(event, limit)

    def is_procedure(self, event: Event) -> bool:
        cause = self.cause(event)
        return bool(
            cause and cause.immediate_days is not None and event.name in cause.complications
        )

    def stated(self) -> list[Event]:
        """The causes that the record names. An autopsy or a certificate replaces other opinions."""
        said = [e for e in self.possible if "cause" in e.marks and self.weight(e) != "mechanism"]
        found = [e for e in self.possible if "autopsy" in e.marks and self.weight(e) == "acute"]
        certified = [event for event in said if event.certified]
        if certified := [e for e in certified if "autopsy" in e.marks] or certified:
            said = certified
        if found := [event for event in found if not event.marks & {"past", "stable"}]:
            after = [event for event in said if event.number >= found[0].number]
            agreed = {event.name for event in said} & {event.name for event in found}
            said = after or (said if agreed else found)
        firsts: dict[str, Event] = {}
        for event in [each for each in said if self.weight(each) != "minor"] or said:
            firsts.setdefault(event.name, event)
        return list(firsts.values())

    def unexpected(self) -> bool:
        """Whether it came away from any sickbed: at home, unseen, or of an arrest outside."""
        case = self._case
        if any(map(case.final, case.named("decline"))):
            return False
        ends = [e for e in case.named(*ENDS, *UNSEEN, "sudden_death") if case.final(e)]
        return not all(map(case.on_a_ward, ends)) or any("gap" in e.marks for e in case.deaths)

    def last_serious(self) -> Event | None:
        """The last event that is acute, or chronic and worsening."""
        case = self._case
        acute = [e for e in self._final if self.weight(e) == "acute" and e.name in self.node]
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

    def main_illness(self, chain: Sequence[Event] = ()) -> Event | None:
        """What a long record is about, if it says much more of that than of the chain's cause.

        An X-ray's pulmonary edema, named once, does not outweigh a sepsis that fills the record.
        """
        root = chain[-1] if chain else None
        sentences: dict[str, set[Sentence]] = defaultdict(set)
        told: dict[str, list[Event]] = defaultdict(list)
        for event in self._current(root):
            sentences[self.node[event.name]].add(event.sentence)
            told[self.node[event.name]].append(event)
        own = len(sentences.pop(self.node[root.name], ())) if root else 0
        serious = (n for n in sentences if any(self.weight(e) != "minor" for e in told[n]))
        main = max(serious, key=lambda name: len(sentences[name]), default=None)
        if main is None or len(sentences[main]) < max(_OFTEN, 2 * own + 1):
            return None
        named = Counter(event.name for event in told[main] if self.weight(event) != "minor")
        return self._latest(
            event for event in told[main] if event.name == max(named, key=named.__getitem__)
        )

    def diagnosis(self) -> Event | None:
        """The last illness that the record diagnoses, if no sign of another kind comes after it.

        A cancer may kill after many months. Any other must belong to the last stay in hospital.
        """
        found = [
            event
            for event in self.possible
            if not event.marks & _OVER
            and (
                "diagnosed" in event.marks or (event.inpatient and "onset" in event.marks)
                if event.name == "cancer"
                else "diagnosed" in event.marks and event.inpatient and self._case.final(event)
            )
        ]
        signs = (e for e in self._final if (cause := self.cause(e)) and cause.cardiovascular)
        last = self._latest([*found, *(e for e in signs if self.weight(e) == "minor")])
        cause = self.cause(last) if last else None
        return last if cause and not cause.cardiovascular else None

    def ends_the_story(self, event: Event) -> bool:
        """Whether it is told as a new turn, with no more than a few events before the death."""
        new = bool(event.marks & {"onset", "new"}) and not event.repeats
        later = (death.number for death in self._case.deaths if death.number > event.number)
        return (
            new
            and self.weight(event) == "acute"
            and min(later, default=math.inf) - event.number <= _NEAR_END
        )

    def _current(self, root: Event | None) -> Iterator[Event]:
        """The illnesses of the record's last stretch, less those that only followed from `root`."""
        cause = self.cause(root) if root else None
        following = set(cause.complications.get(root.name, ())) if root and cause else set()
        final = set(self._final)
        for event in self.possible:
            weight = self.weight(event)
            if event.name not in self.node or weight == "mechanism" or event.marks & _OVER:
                continue
            if root and event.number < root.number:
                following.discard(event.name)
            if event.name not in following and (weight == "chronic" or event in final):
                yield event

    def last_resort(self) -> Event | None:
        """With nothing acute: a procedure, cardiac signs, a long decline or a minor illness."""
        case = self._case
        arrest = self._latest(e for e in self._final if self.weight(e) == "mechanism")
        ends = [arrest] if arrest else case.deaths[:1]
        for event in filter(self.is_procedure, reversed(self._final)):
            marks = event.marks | (arrest.marks & {"procedural"} if arrest else set())
            harmless = "diagnostic" in marks and not marks & {"procedural", "cause"}
            if not harmless and any(self._soon_after(event, end) for end in ends):
                return event
        minor = [e for e in self._final if self.weight(e) == "minor" and not self.is_procedure(e)]
        minor = [event for event in minor if event.name != DIAGNOSIS]
        if cardiac := [e for e in minor if (cause := self.cause(e)) and cause.cardiovascular]:
            return self._latest(cardiac)
        # "A cardiac arrest due to hyperkalemia."
        blamed = (e for e in minor if arrest and e.sentence is arrest.sentence)
        if because := self._latest(e for e in blamed if "earlier" in e.marks):
            return because
        abrupt = arrest and (cause := self.cause(arrest)) and cause.sudden and self.unexpected()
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
        if self.weight(source) == "mechanism" and self._case.on_a_ward(source):
            return False
        if self.is_procedure(source):
            blamed = "procedural" in event.marks or event.name == "procedural_injury"
            looks = "diagnostic" in source.marks and "earlier" not in source.marks
            shows = looks and source.sentence is event.sentence
            old = "past" in source.marks and source.repeats
            if ("urgent" in source.marks or shows or old) and not blamed:
                return False
            return self._case.precedes(source, event) and self._soon_after(source, event)
        together = all(each.marks & {"cause", "autopsy"} for each in (source, event))
        # "A ruptured brain aneurysm" is both a bleed and a rupture.
        named = "earlier" in source.marks or (source.start, source.end) == (event.start, event.end)
        blamed = source.sentence is event.sentence and named
        beside = (together or blamed) and not self.is_procedure(event)
        # A certified embolism has a category of its own, and order alone does not take that away.
        own = self.cause(event)
        rivals = own and own.cardiovascular and cause.cardiovascular
        stands = event.certified and rivals and self.weight(event) == "acute"
        return beside or (self._case.precedes(source, event) and not stands)
