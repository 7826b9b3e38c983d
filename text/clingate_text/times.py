"""Finds the words that give a time, and says what they mean on their own."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache

from dateutil.parser import parse
from dateutil.relativedelta import relativedelta
from text_to_num import alpha2digit

from clingate_text.rules import data

DAY = 1440
# Stands for a year that the text leaves out. It is a leap year, so that 29 February can be read.
NO_YEAR = 4
# From the first day that each kind of date means to the last.
_DATED = {
    "date": relativedelta(),
    "month": relativedelta(day=31),
    "year": relativedelta(month=12, day=31),
}


@dataclass(frozen=True, kw_only=True)
class Time:
    """`low` and `high` are minutes: an offset, a length or a time of day. Of a numbered day, a
    weekday or a day of the month, they are its number."""

    kind: str
    start: int
    end: int
    low: float = 0
    high: float = 0
    # Of a date: read month first, then day first.
    dates: tuple[date, ...] = ()
    # The order that a date such as 25/03/2024 shows its writer to use.
    day_first: bool | None = None
    # It counts from the event that follows it: "ten days after".
    anchored: bool = False
    # It counts from the day of writing: "ago", "yesterday".
    from_writing: bool = False
    # Of a numbered day, the event that it counts from.
    origin: str = ""
    # Of a nearby day, the hours that it names.
    hours: tuple[float, float] | None = None


def find_dates(text: str) -> list[tuple[Time, date, date]]:
    """Each date that has a year, with the first and the last day that it may mean."""
    found = []
    for time in find_times(text, _DATED):
        first, last = min(time.dates), max(time.dates)
        if first.year != NO_YEAR:
            found.append((time, first, last + _DATED[time.kind]))
    return found


def find_times(text: str, kinds: Container[str] | None = None) -> list[Time]:
    found = sorted(_candidates(text, kinds), key=lambda time: time.start - time.end)
    taken, kept = bytearray(len(text)), []
    for time in found:
        if not any(taken[time.start : time.end]):
            taken[time.start : time.end] = b"\1" * (time.end - time.start)
            kept.append(time)
    return sorted(kept, key=lambda time: time.start)


def find_lengths(text: str) -> list[Time]:
    """Every number of minutes, hours, days and so on, whatever the words around it."""
    return [_read("lasting", m) for m in _compile("{amount}").finditer(text) if m["n"]]


def _candidates(text: str, kinds: Container[str] | None) -> Iterator[Time]:
    lowered = text.lower()
    for kind, hint, patterns in _patterns():
        for pattern in (
            patterns if (kinds is None or kind in kinds) and hint.search(lowered) else ()
        ):
            for match in pattern.finditer(text):
                try:
                    yield _read(kind, match)
                except (ValueError, OverflowError):  # such as 31 February
                    continue


@cache
def _patterns() -> list[tuple[str, re.Pattern[str], list[re.Pattern[str]]]]:
    words = data("times")
    return [
        (kind, re.compile(words["hints"][kind]), [*map(_compile, patterns)])
        for kind, patterns in words["patterns"].items()
    ]


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    def expand(text: str) -> str:
        return re.sub(
            r"\{([a-z]+)\}", lambda m: f"(?:{expand(data('times')['parts'][m[1]])})", text
        )

    # At the start of a word, or at the T of an ISO time.
    return re.compile(rf"(?:(?<![^\W_])|(?<=\d)(?=T\d))(?:{expand(pattern)})", re.IGNORECASE)


def _read(kind: str, match: re.Match[str]) -> Time:
    words, text = data("times"), match[0]
    got = {name: value.lower() for name, value in match.groupdict().items() if value is not None}
    start, end = match.span()

    def time(low: float = 0, high: float | None = None, **more: object) -> Time:
        fields = {"kind": kind, "anchored": "anchored" in got, "from_writing": "ago" in got} | more
        high = low if high is None else high
        return Time(start=start, end=end, low=low, high=high, **fields)  # type: ignore[arg-type]

    if kind in ("date", "month", "year"):
        if "day" in got:
            day, rest = f"{_number(got['day']):.0f}", got["rest"]
            after = match.start("day") > match.start("rest")
            text = f"{rest}{day} {got.get('tail', '')}" if after else f"{day} {rest.strip('-./ ')}"
        dates = _dates(text, kind, "either" in got)
        shows = "either" in got and dates[0].day > 12
        return time(dates=dates, day_first=int(text[:2].strip("/-")) > 12 if shows else None)
    if kind == "weekday":
        return time(parse(text).weekday())
    if kind == "day_of_month":
        return time(int(got["n"]))
    if "clock" in got or "digits" in got:
        digits = got.get("digits", "")
        clock = f"{digits[:2]}:{digits[-2:]}" if digits else got["clock"]
        parsed = parse(re.sub(r"(?<=\d)\.(?=\d)", ":", clock))
        return time(parsed.hour * 60 + parsed.minute)
    if kind in ("clock", "part"):
        return time(*_hours(got.get("named") or got["part"]))
    if kind == "near_day":
        which, part = got["which"], got.get("part", got["which"])
        step, written = words["days"][which], which in ("yesterday", "today", "this", "last")
        if part in ("week", "month", "year"):
            reach = 2 * _unit(part)[1]
            kind = "later" if step > 0 else "earlier"
            return time(DAY if step else 0, reach if step else reach / 2, from_writing=written)
        if which == "overnight":
            return time(60, DAY / 2, kind="later")
        hours = _hours(part) if part in words["hours"] else None
        return time(step * DAY, hours=hours, from_writing=written)
    if kind == "numbered":
        number = _number(got.get("n") or got["n2"])
        of = got.get("of") or got.get("of2", "")
        if "anchored" in got and not of:
            return time(number * DAY, kind="later")
        origins = (each for prefix, each in words["origins"].items() if of.startswith(prefix))
        origin, first = next(origins, ("", 0))
        return time(max(number - first, 0), origin=origin, anchored=False)
    return time(*(words["soon"][got["soon"]] if "soon" in got else _amount(got)))


def _dates(text: str, kind: str, either: bool) -> tuple[date, ...]:
    default = datetime(NO_YEAR, 1, 1)
    if kind == "year":
        return (date(int(text), 1, 1),) * 2
    # Year first is never year, day, month. With full stops, the day comes first.
    orders = (False, True) if either else (not text[:4].isdigit() and kind == "date",) * 2
    text = re.sub(r"\bof\b|(?<=\.)\s(?=\d)", "", text)
    return tuple(parse(text, default=default, dayfirst=order).date() for order in orders)


def _number(text: str) -> float:
    return float(re.sub(r"[a-z,]", "", text if text[0].isdigit() else alpha2digit(text, "en", 0)))


def _hours(name: str) -> tuple[float, float]:
    low, high = data("times")["hours"][name]
    return min(low * 60, DAY - 1), min(high * 60, DAY - 1)


def _unit(name: str) -> tuple[float, float]:
    low, high = next(
        each for start, each in data("times")["units"].items() if name.startswith(start)
    )
    return low, high


def _amount(got: dict[str, str]) -> tuple[float, float]:
    words = data("times")
    if "n" in got:
        extra = 0.5 * ("half" in got)
        counts = _number(got["n"]) + extra, _number(got.get("m", got["n"])) + extra
    else:
        said = got.get("vague", "").split()
        counts = words["vague"][next((w for w in said if w in words["vague"] and w[0] != "a"), "")]
        counts = words["vague"]["a"] if said in (["a"], ["an"]) else counts
    low, high = (count * size for count, size in zip(counts, _unit(got["unit"]), strict=True))
    if "n2" in got:
        least, most = (_number(got["n2"]) * size for size in _unit(got["unit2"]))
        low, high = low + least, high + most
    hedge = "within" if "within" in got else got.get("hedge", "").strip(".")
    least, most = next((words["hedges"][w] for w in hedge.split() if w in words["hedges"]), (1, 1))
    return low * least, (high or 1) * most if high or most > 1 else 0
