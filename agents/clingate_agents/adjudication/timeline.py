"""Follows the story's time through a record, and gives each event its moment."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from clingate_agents.adjudication.clauses import DAYS, Clause
from clingate_agents.adjudication.days import Days
from clingate_agents.adjudication.events import DEATHS, ENDS, PROCEDURES, SYMPTOMS, Event
from clingate_agents.adjudication.moments import Moment
from clingate_agents.adjudication.readings import Reading
from clingate_text.times import DAY, Time

# Named after a death, these came before it.
_LOOK_BACK = ("seen_well", *SYMPTOMS)
# These share the date of an old event in their sentence: "an MI in 2019, treated by PCI".
_CARE = (*PROCEDURES, "admission", "discharge")


class Timeline(Days):
    """Fills `moments`, one sentence at a time."""

    def follow(self, reading: Reading, clauses: Sequence[Clause], *, gap: bool) -> None:
        """`gap` says that an unknown time may have passed before this sentence."""
        if gap and not any(time.kind in (*DAYS, "later", "weekday") for time in reading.times):
            self._now = self._now.plus(0, math.inf)
        said = next((c for c in clauses if c.has("date")), None)
        if said and not reading.events:
            self._written = self._moment(said) or self._written
        stated, aside = False, None
        for at, clause in enumerate(clauses):
            moment = self._moment(clause)
            if moment is None and not stated:
                moment = self._borrowed(clause, clauses[at + 1 : at + 4])
            if moment and (passing := self._in_passing(clause)):
                self._place(passing, moment, clause, reading)
                rest = [event for event in clause.events if event not in passing]
                for event in passing:
                    event.marks.add("aside")
                aside = moment
                self._aside = None if self._begun or "past" in passing[0].marks else moment
            elif moment and self._begun and not clause.events and clause.has("earlier"):
                continue  # "He had started metformin a month before" does not take the story back.
            else:
                rest = clause.events
                if moment and (not rest or any(e.happened and e.name != "birth" for e in rest)):
                    self._now, self._aside, stated = moment, None, True
                    self._start = self._start if self._begun else moment
                    self._begun = self._begun or bool(rest)
                elif moment:
                    self._place(rest, moment, clause, reading)
                    continue
            repeated = next((e.repeats for e in rest if e.repeats and "past" in e.marks), None)
            aside = aside or (self.moments.get(repeated) if repeated else None)
            if aside and not stated:
                # A time that opens the sentence is for all of it: "In 2019, an MI and a stroke."
                opens = (
                    bool(reading.times) and reading.times[0].start <= reading.events[0].start
                    if rest
                    else False
                )
                old = [e for e in rest if e.name in _CARE or (opens and e.name not in DEATHS)]
                self._place(old, aside, clause, reading)
                for event in old:
                    event.marks.add("aside")
                rest = [event for event in rest if event not in old]
            self._inherit(rest, clause, reading, stated)

    def _inherit(self, events: list[Event], clause: Clause, reading: Reading, stated: bool) -> None:
        lasting, own = clause.has("lasting"), bool(clause.times and stated)
        dies = any(event.name in DEATHS for event in reading.events)
        for event in events:
            if lasting and event.name in _LOOK_BACK:
                self._place([event], self._now.plus(-lasting.high, -lasting.low), clause, reading)
            elif event.repeats and event.repeats in self.moments:
                self.moments[event] = self.moments[event.repeats]
            elif event.name == "admission" and not stated and "death" in self._latest:
                self.moments[event] = self._now = self._latest.get("admission", self._now)
            elif own and "past" not in event.marks:
                self._place([event], self._now, clause, reading)
            elif "cause" in event.marks and not (stated or dies):
                continue  # A certificate's line is no part of the story around it.
            elif not (stated or event.name in DEATHS) and self._now is self._latest.get("death"):
                # Told after the death, it came some time before.
                if not event.marks & {"past", "recent"}:
                    self._place([event], self._now.plus(-math.inf, 0), None, reading)
            elif not event.marks & {"past", "recent"}:
                self._place([event], self._now, clause if stated else None, reading)
            if event.happened and event.name in ("admission", "collapse", *SYMPTOMS):
                self._aside, self._begun = None, True
        if (
            lasting
            and "stay" in reading.cues
            and not any(event.name in SYMPTOMS for event in events)
        ):
            self._now = self._now.plus(lasting.low, lasting.high)

    def _place(
        self, events: Iterable[Event], moment: Moment, clause: Clause | None, reading: Reading
    ) -> None:
        for event in events:
            self.moments[event] = moment
            if clause:
                times = clause.times or reading.times[:1]
                event.dated = True
                event.time_words = ", ".join(reading.sentence.text[t.start : t.end] for t in times)
            if event.happened:
                self._latest["death" if event.name in DEATHS else event.name] = moment
                if event.name in PROCEDURES:
                    self._latest["procedure"] = moment

    def _in_passing(self, clause: Clause) -> list[Event]:
        """The events that a rough or backward time is for. The story's time does not move."""
        time = clause.has("year", "month", "earlier")
        if not time:
            old = [event for event in clause.events if "past" in event.marks]
            return old if old and len(old) == len(clause.events) else []
        events = clause.events
        if time.kind != "earlier" and clause.has("date", "numbered", "near_day"):
            return []
        named = [event for event in events if event.start < time.start] or events
        if any(event.name in DEATHS for event in named[-1:]):
            return []
        before_death = time.kind == "earlier" and not time.from_writing
        return [event for event in named if not (before_death and event.name in DEATHS)]

    def _borrowed(self, clause: Clause, following: Sequence[Clause]) -> Moment | None:
        """In "he had an MI and died on 3 March", the date is the MI's too, if it has no other."""
        events = [e for e in clause.events if e.happened and not e.repeats]
        events = [e for e in events if not e.marks & {"past", "recent", "earlier"}]
        unsure = not self._now.day.since(self._start.day).bounded or not self._begun
        if events and (unsure or any("new" in event.marks for event in events)):
            for other in following:
                if other.opener not in ("and", ","):
                    break
                if other.times:
                    own = other.has("date", "numbered") and not other.has("later", "earlier")
                    return self._moment(other) if own and other.opener == "and" else None
        return None

    def _moment(self, clause: Clause) -> Moment | None:
        names = {event.name for event in clause.events}
        back = "death" in self._latest and bool(names) and names <= {*_LOOK_BACK}
        named = clause.has("date") or clause.has(*DAYS) or clause.has("weekday")
        offset = clause.has("later", "earlier")
        if named and named.anchored:
            named, offset = None, named
        moment = self._day(named, clause, back) if named else None
        if moment and (numbered := clause.has("numbered")) and named is not numbered:
            days = -numbered.low * DAY
            self._origins[numbered.origin] = moment.day.plus(days, days)
        if clock := clause.has("clock") or clause.has("part"):
            moment = self._at(moment, clock, back) if moment or not offset else None
        if offset:
            moment = self._counted(offset, clause, moment)
            if clock and not named and clock.kind == "clock":
                moment = Moment.on(moment.day, clock.low, clock.high)
        return moment

    def _counted(self, time: Time, clause: Clause, own: Moment | None) -> Moment:
        low, high = (-time.high, -time.low) if time.kind == "earlier" else (time.low, time.high)
        near = [event.name for event in (clause.anchor or clause).events[:1]]
        looks_back = "death" in self._latest and near == ["seen_well"] and not clause.anchor
        if low == 0 and (looks_back or (clause.anchor and {*near} & {*DEATHS})):
            time, low, high = replace(time, kind="earlier"), -high, 0  # "within a day of death"
        if time.hours:
            low, high = (-DAY, -60) if low < 0 else (60, DAY)
        anchor = clause.anchor
        events = [event for event in anchor.events if event.happened] if anchor else []
        base = self._moment(anchor) if anchor and not anchor.anchor else None
        if base is None and events:
            first = events[-1] if events[-1].repeats else events[0]
            known = self._latest.get("death" if first.name in DEATHS else first.name)
            base = self.moments.get(first.repeats) if first.repeats else None
            if first.name in (
                *DEATHS,
                *SYMPTOMS,
                "admission",
                "discharge",
                "enrolment",
                "collapse",
            ):
                base = known
            if base is None and own:
                base = own.plus(-high, -low)
            elif base is None and max(-low, high) >= DAY and first.name != "admission":
                # A new event, at no known time.
                after_death = "death" in self._latest and any(
                    e.name in DEATHS for e in clause.events
                )
                base = self._now.plus(-high, -low) if after_death else self._now.plus(0, math.inf)
        if base is None:
            base = (time.from_writing and self._written) or (low >= 0 and self._aside) or self._now
        for event in events:
            self.moments[event] = base
            event.dated = True
            self._latest.setdefault("death" if event.name in DEATHS else event.name, base)
        if time.kind == "earlier" and any(event.name in (*DEATHS, *ENDS) for event in events):
            self._now = base
        return own or base.plus(low, high)
