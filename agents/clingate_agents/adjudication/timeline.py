"""Follows the story's time through a record, and gives each event its moment."""

import calendar
import math
from collections.abc import Iterable, Sequence
from datetime import date

from clingate_agents.adjudication.clauses import DAYS, Clause
from clingate_agents.adjudication.events import DEATHS, PROCEDURES, SYMPTOMS, Event
from clingate_agents.adjudication.mentions import Reading
from clingate_agents.adjudication.moments import CALENDAR, YEARLESS, Moment, Point
from clingate_agents.adjudication.times import DAY, NO_YEAR, Time

# Named after a death, these came before it.
_LOOK_BACK = ("seen_well", *SYMPTOMS)
# These share the date of an old event in their sentence: "an MI in 2019, treated by PCI".
_CARE = (*PROCEDURES, "admission", "discharge")


class Timeline:
    """One way of reading a record's dates.

    Args:
        day_first: How to read 03/04/2024.
        year: For dates that give none, where the record gives none either.
    """

    def __init__(self, *, day_first: bool, year: int) -> None:
        self.moments: dict[Event, Moment] = {}
        self._day_first, self._year = day_first, year
        self._latest: dict[str, Moment] = {}
        self._origins: dict[str, Point] = {}
        self.begin(None, None)

    def begin(self, written: date | None, year: int | None) -> None:
        """A new document. `year` is the first that it names."""
        self._written = Moment.of(written) if written else None
        self._now = self._start = self._written or Moment.on(Point())
        self._known_year = written.year if written else year
        # The latest time that was only mentioned in passing, until the story has a time of its own.
        self._aside: Moment | None = None
        self._begun = False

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
        for event in events:
            if lasting and event.name in _LOOK_BACK:
                self._place([event], self._now.plus(-lasting.high, -lasting.low), clause, reading)
            elif event.repeats and event.repeats in self.moments:
                self.moments[event] = self.moments[event.repeats]
            elif event.name == "admission" and not stated and "death" in self._latest:
                self.moments[event] = self._now = self._latest.get("admission", self._now)
            elif own and "past" not in event.marks:
                self._place([event], self._now, clause, reading)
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
        return [] if any(event.name in DEATHS for event in named[-1:]) else named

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
        if time.kind == "earlier" and any(event.name in DEATHS for event in events):
            self._now = base
        return own or base.plus(low, high)

    def _day(self, time: Time, clause: Clause, back: bool) -> Moment | None:
        now, number = self._now, int(time.low)
        if time.dates:
            return self._dated(time)
        if time.kind == "near_day":
            base = (time.from_writing and self._written) or now
            moment = Moment.on(base.day.plus(time.low, time.low), *time.hours or ())
            if time.hours and time.low and not base.timed and not clause.has("clock"):
                # "The night before" is taken to be within a day of what it is counted from.
                return Moment(
                    moment.day, base.minute.plus(*((-DAY, -60) if number < 0 else (60, DAY)))
                )
            return moment
        if time.kind == "numbered":
            # In "post-MI day 3", the MI is what is counted from.
            beside = (e for e in clause.events if 0 <= time.start - e.end <= 1 and e.repeats)
            named = next((self.moments.get(e.repeats) for e in beside if e.repeats), None)
            if start := named or self._latest.get(time.origin):
                return Moment.on(start.day.plus(number * DAY, number * DAY))
            if time.origin not in self._origins:
                first = self._latest.get("admission") or self._start
                shift = -number * DAY if number <= 1 and not time.origin else 0
                counted = first.day if time.origin != "enrolment" else Point()
                self._origins[time.origin] = counted.plus(shift, shift)
            return Moment.on(self._origins[time.origin].plus(number * DAY, number * DAY))
        days = now.dates() or now.dates(YEARLESS)
        if time.kind == "day_of_month":
            step = number - days[0].day if days else -1
            return Moment.on(now.day.plus(step * DAY, step * DAY)) if step >= 0 else None
        monday = CALENDAR.plus(DAY, DAY) if now.dates() else self._origins.get("monday")
        since = now.day.since(monday) if monday else None
        if since is None or since.low != since.high:
            self._origins["monday"] = now.day.plus(-number * DAY, -number * DAY)
            return Moment.on(now.day)
        step = int(number - since.low // DAY) % 7
        step -= 7 if back and step else 0
        return Moment.on(now.day.plus(step * DAY, step * DAY))

    def _dated(self, time: Time) -> Moment | None:
        day, root = time.dates[self._day_first], CALENDAR
        if day.year == NO_YEAR:
            near = self._now.dates()
            if not (near or self._known_year):
                near, root = self._now.dates(YEARLESS), YEARLESS
            year = near[0].year if near else self._known_year or self._year
            years = [y for y in (year - 1, year, year + 1) if day.day <= _length(y, day.month)]
            days = [day.replace(year=y) for y in years if near or y == year]
            if not days:
                return None
            # The nearest, leaning forward in a story and back from the day of writing.
            lean = 0 if not near else -150 if self._now is self._written else 90
            target = (near[0] if near else days[0]).toordinal() + lean
            day = min(days, key=lambda each: abs(each.toordinal() - target))
        lengths = {"month": _length(day.year, day.month), "year": 365 + calendar.isleap(day.year)}
        return Moment.of(day, days=lengths.get(time.kind, 1), root=root)

    def _at(self, moment: Moment | None, clock: Time, back: bool) -> Moment:
        if moment:
            return Moment.on(moment.day, clock.low, clock.high)
        now, shift = self._now, 0
        if now.timed and back and clock.low > now.clock.high:
            shift = -DAY
        elif now.timed and not back and clock.high < now.clock.low - 180:
            shift = DAY
        return Moment.on(now.day.plus(shift, shift), clock.low, clock.high)


def _length(year: int, month: int) -> int:
    return calendar.monthrange(min(max(year, 1), 9999), month)[1]
