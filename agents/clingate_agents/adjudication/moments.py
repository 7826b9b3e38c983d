"""Times that may be known only roughly, or only relative to one another.

"In March he had an MI. Ten days later he died" dates neither event, yet the interval is exact.
So a point is an offset from another point, and intervals are taken from their common ancestor.
"""

import math
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Self

from clingate_text.times import DAY

# Past this many rough offsets in a chain, they are merged. That keeps long records linear.
_DEPTH = 24
_LAST_DAY = date.max.toordinal()


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.high - self.low)

    def within(self, limit: float) -> bool | None:
        """None if the range lies on both sides of the limit."""
        return True if self.high <= limit else False if self.low > limit else None

    def words(self, unit: str) -> str:
        low, high = (f"{value:,.1f}".removesuffix(".0") for value in (max(self.low, 0), self.high))
        if math.isinf(self.high):
            return f"at least {low} {unit}s" if self.low > 0 else "an unknown time"
        return f"{low} to {high} {unit}s" if low != high else f"{low} {unit}{'s' * (low != '1')}"


@dataclass(frozen=True, eq=False, repr=False)
class Point:
    """`low` to `high` minutes after `parent`."""

    parent: "Point | None" = None
    low: float = 0
    high: float = 0
    depth: int = 0

    def plus(self, low: float, high: float) -> "Point":
        base = self
        while base.parent and (base.low == base.high or base.depth >= _DEPTH):
            base, low, high = base.parent, low + base.low, high + base.high
        return Point(base, low, high, base.depth + 1)

    def since(self, other: "Point") -> Range:
        theirs = other._ancestors()
        for point, (low, high) in self._ancestors().items():
            if point in theirs:
                return Range(low - theirs[point].high, high - theirs[point].low)
        return Range()

    def _ancestors(self) -> dict["Point", Range]:
        point, low, high = self, 0.0, 0.0
        found = {self: Range(0, 0)}
        while point.parent:
            point, low, high = point.parent, low + point.low, high + point.high
            found[point] = Range(low, high)
        return found


CALENDAR = Point()
# For dates whose year is nowhere in the document.
YEARLESS = Point()


@dataclass(frozen=True, eq=False, repr=False)
class Moment:
    """`day` is the midnight before `minute`. Windows of days count midnights."""

    day: Point
    minute: Point

    @classmethod
    def on(cls, day: Point, low: float = 0, high: float = DAY - 1) -> Self:
        return cls(day, day.plus(low, high))

    @classmethod
    def of(cls, day: date, *, days: int = 1, root: Point = CALENDAR) -> Self:
        """Some time in the `days` days that start with `day`."""
        start = day.toordinal() * DAY
        return cls.on(root.plus(start, start + (days - 1) * DAY))

    @property
    def clock(self) -> Range:
        return self.minute.since(self.day)

    @property
    def timed(self) -> bool:
        """Whether anything is known of the time of day."""
        return self.clock.high - self.clock.low < DAY - 1

    def dates(self, root: Point = CALENDAR) -> tuple[date, date] | None:
        """The first and last day that it may be."""
        low, high = (minutes / DAY for minutes in self.day.since(root))
        known = 1 <= low <= high <= _LAST_DAY
        return (date.fromordinal(int(low)), date.fromordinal(int(high))) if known else None

    def plus(self, low: float, high: float) -> "Moment":
        """An offset in minutes. Whole days keep no time of day: "a day later" is not 24 hours."""
        if self.timed and math.isfinite(high - low) and max(-low, high) < 4 * DAY:
            first, last = (self.clock.low + low) // DAY, (self.clock.high + high) // DAY
        else:
            first, last = _days(low), _days(high)
        if math.isinf(high - low) and not (low and high):
            return Moment.on(self.day.plus(low, high))
        if not (low % DAY or high % DAY) and max(-low, high) > DAY:
            return Moment.on(self.day.plus(low, high))
        return Moment(self.day.plus(first * DAY, last * DAY), self.minute.plus(low, high))

    def days_since(self, other: "Moment") -> Range:
        return Range(*(minutes / DAY for minutes in self.day.since(other.day)))


def _days(minutes: float) -> float:
    days = minutes / DAY
    if math.isinf(days):
        return days
    # "More than 30 days" is a shade over 30, and means 31.
    over = abs(days) >= 1 and 0 < abs(days) % 1 <= abs(days) * 0.0011
    return math.copysign(math.ceil(abs(days)), days) if over else round(days)
