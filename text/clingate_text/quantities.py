"""Numbers with units. A value and a criterion's bound are both intervals."""

import math
import re
import tomllib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

_DATA = Path(__file__).with_name("data")
MEASURES = tomllib.loads((_DATA / "measures.toml").read_text("utf-8"))

# An open end is moved by this share, which is more than any conversion's rounding.
_OPEN, _ROUNDING = 1e-6, 1e-8
_SPELLINGS = {
    spelling: (dimension, size)
    for dimension, sizes in tomllib.loads((_DATA / "units.toml").read_text("utf-8")).items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}
_UNITS = {spelling.replace("_", ""): each for spelling, each in _SPELLINGS.items()}
_KNOWN = "|".join(map(re.escape, sorted(_SPELLINGS, key=len, reverse=True))).replace("_", "[ _]?")
_WORD = rf"(?:{_KNOWN})(?![a-z0-9])"
_POWER = r"(?:[x×*] ?)?10 ?(?:\^|\*\*?|e)? ?(?:3|6|9|12)(?= ?(?:/|per|cells))"
_NUMBER = (
    r"(?:\d{1,3}(?: 000|(?:,\d{3}){1,3})(?:\.\d{1,9})?(?!\d)"
    r"|\d{1,12}(?:\.\d{1,9}|,\d\d?(?![\d,]))?|\.\d{1,9})"
)
_UNIT = (
    rf"bpm\b|(?:{_POWER} ?)?(?:{_WORD}|[a-z]{{1,8}}(?=/[a-z]))?"
    rf"(?: ?(?:/|per ) ?(?:{_WORD}|[a-z]{{1,8}}\b)){{0,3}}"
)
_UPWARDS = ("more", "older", "over", "above", "greater", "higher", "longer")
PATTERN = (
    r"(?:(?P<between>between|from) )?(?P<within>within )?(?:(?P<before>[<>]=?|=|~) ?)?"
    rf"(?P<first>(?:(?<![\w%)])[-−])?{_NUMBER})(?:/(?P<second>\d{{1,3}})(?!\d))?"
    rf"(?:-(?=[a-z])| ?)(?P<unit>{_UNIT})"
    r"(?: ?(?:[-–—~]|to|through|(?(between)and|(?!))) ?(?P<upto><=?)? ?"
    rf"(?P<last>-?{_NUMBER})(?:-(?=[a-z])| ?)(?P<last_unit>{_UNIT}))?"
    r"(?P<aged>[ -]?(?:old|of age)\b)?"
    rf"(?P<after>\+(?![\d/])|,? ?(?:or|and) (?P<side>{'|'.join(_UPWARDS)}"
    r"|less|younger|under|below|lower|fewer)\b(?! (?:than|\d)))?"
)


class Interval(NamedTuple):
    low: float
    high: float

    def scaled(self, factor: float, offset: float = 0) -> "Interval":
        return Interval(self.low * factor + offset, self.high * factor + offset)

    def within(self, bound: "Interval") -> bool | None:
        """None if only a part of it is."""
        low, high = _moved(bound.low, -_ROUNDING), _moved(bound.high, _ROUNDING)
        if self.high < low or self.low > high:
            return False
        return True if low <= self.low and self.high <= high else None


class Unit(NamedTuple):
    dimension: str
    size: float


PLAIN, YEAR = Unit("", 1), Unit("time", 365.25)


class Quantity(NamedTuple):
    interval: Interval
    unit: Unit
    # What follows a slash, as in 120/80.
    second: Interval | None = None
    # "58 years old", "or older"
    aged: bool = False

    @property
    def exact(self) -> bool:
        return self.interval.low == self.interval.high

    @property
    def days(self) -> Interval:
        return self.interval.scaled(self.unit.size)


def quantity(match: re.Match[str]) -> Quantity:
    own, last = unit(match["unit"] or ""), unit(match["last_unit"] or "")
    first, side = _number(match["first"]), match["side"]
    sign = match["before"] or ("<=" if match["within"] else "")
    if match["after"]:
        sign = ">=" if side is None or side in _UPWARDS else "<="
    interval = _bound(sign, first)
    if match["last"]:
        if match["unit"] and match["last_unit"] and own.dimension == last.dimension:
            first *= own.size / last.size
        own = last if match["last_unit"] else own
        low, high = sorted([first, _number(match["last"])])
        ends = _bound(">" if sign == ">" else ">=", low), _bound(match["upto"] or "<=", high)
        interval = Interval(ends[0].low, ends[1].high)
    second = _bound(sign, float(match["second"])) if match["second"] else None
    years = "yo" in (match["unit"], match["last_unit"]) or side in ("older", "younger")
    aged = years or bool(match["aged"])
    return Quantity(interval, YEAR if aged and own == PLAIN else own, second, aged)


@lru_cache(512)
def unit(text: str) -> Unit:
    size = 1.0
    if power := re.match(_POWER, text):
        exponent = 12 if power[0].endswith("12") else int(power[0][-1])
        size, text = 10.0**exponent, text[power.end() :]
    dimensions = []
    for place, part in enumerate(re.split(r"/|\bper ", text.replace("bpm", "/min"))):
        part = part.replace(" ", "").replace("_", "")
        dimension, factor = _UNITS.get(part, (part, 1))
        size *= 1 / factor if place else factor
        if dimension or not place:
            dimensions.append(dimension)
    return Unit("/".join(dimensions), size)


def converted(measure: str, value: Quantity) -> Interval | None:
    """In the measure's own unit. None if the unit is not the measure's, or cannot be told."""
    known = MEASURES[measure]
    if value.unit != PLAIN:
        return in_unit(known, value.interval, value.unit)
    for spelling in known.get("bare", [known["unit"]]):
        interval = in_unit(known, value.interval, unit(spelling))
        if interval and plausible(measure, interval):
            return interval
    return None


def plausible(measure: str, interval: Interval) -> bool:
    low, high = MEASURES[measure]["range"]
    ends = [end for end in interval if math.isfinite(end)]
    return any(low - _OPEN * high <= end <= high + _OPEN * high for end in ends)


def in_unit(known: Mapping[str, Any], interval: Interval, given: Unit) -> Interval | None:
    """In the unit of `known`, an entry like those of MEASURES. None if `given` is not its kind."""
    for spelling, conversion in {known["unit"]: [1], **known.get("other", {})}.items():
        if (listed := unit(spelling)).dimension == given.dimension:
            return interval.scaled(given.size / listed.size).scaled(*conversion)
    return None


def _bound(sign: str, value: float) -> Interval:
    shift = 0 if sign.endswith("=") else _OPEN
    if sign.startswith(">"):
        return Interval(_moved(value, shift), math.inf)
    if sign.startswith("<"):
        return Interval(-math.inf, _moved(value, -shift))
    return Interval(value, value)


def _moved(value: float, share: float) -> float:
    return value + share * (abs(value) or 1) if math.isfinite(value) else value


def _number(text: str) -> float:
    # A comma before one or two digits is a decimal point.
    return float(re.sub(r"[, ](?=\d{3})", "", text.replace("−", "-")).replace(",", "."))
