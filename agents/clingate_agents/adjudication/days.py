"""Places a date, a numbered day, a weekday or a time of day, given where the story has got to."""

import calendar
from datetime import date

from clingate_agents.adjudication.clauses import Clause
from clingate_agents.adjudication.events import Event
from clingate_agents.adjudication.moments import CALENDAR, YEARLESS, Moment, Point
from clingate_text.times import DAY, NO_YEAR, Time


class Days:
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
