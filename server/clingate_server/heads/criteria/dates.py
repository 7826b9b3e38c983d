"""Dates as spans of days, and how long ago they were."""

import calendar
import re
from datetime import date

from clingate_text.quantities import YEAR, Interval, Quantity

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_YEAR, _DAY = r"(?:19|20|21)\d\d(?!\d)", r"\d\d?(?:st|nd|rd|th)?"
PATTERN = (
    rf"{_YEAR}[-/]\d\d?(?:[-/]\d\d?(?:t[\d:.+z-]{{5,20}})?)?(?!\d)"
    rf"|\d\d?[/.]\d\d?[/.]{_YEAR}|\d\d?/{_YEAR}"
    rf"|(?:{_DAY}[ -](?:of )?)?{_MONTH}[ -](?:{_DAY},? |of )?{_YEAR}"
    rf"|(?:(?<=\bin )|(?<=since )|(?<=\()|(?<=until )){_YEAR}(?! ?(?:[/%]|mg|ml|u\b|iu|\.\d))"
)
YEARS = re.compile(_YEAR)
_MONTH_DAYS = YEAR.size / 12


def span(text: str) -> Interval | None:
    """The first and last day that a date may mean. 03/04/2026 spans both of its readings."""
    numbers = [int(digits) for digits in re.findall(r"\d+", text)][:3]
    year = max(numbers)
    rest = [number for number in numbers if number != year]
    if named := re.search(_MONTH, text):
        readings = [[_MONTHS.index(named[0][:3]) + 1, *rest]]
    else:
        readings = [rest] if numbers[0] == year else [rest, rest[::-1]]
    days = [day for reading in readings for day in _ends(year, *reading[:2])]
    return Interval(min(days), max(days)) if days else None


def elapsed(when: Interval, as_of: date) -> Interval:
    return Interval(as_of.toordinal() - when.high, as_of.toordinal() - when.low)


def window(bound: Quantity, as_of: date | None) -> Interval:
    """In days. Months and years are the calendar's, where there is a date to count from."""
    if as_of is None or bound.unit.size < _MONTH_DAYS:
        return bound.days
    return Interval(*(_calendar_days(days, as_of) for days in bound.days))


def _calendar_days(days: float, as_of: date) -> float:
    months = days / _MONTH_DAYS
    if not 0 < months < 12 * (as_of.year - 1):
        return days
    year, month = divmod(as_of.year * 12 + as_of.month - 1 - round(months), 12)
    start = date(max(year, 1), month + 1, min(as_of.day, calendar.monthrange(year, month + 1)[1]))
    return (as_of - start).days + (months - round(months)) * _MONTH_DAYS


def _ends(year: int, month: int | None = None, day: int | None = None) -> list[int]:
    try:
        last = calendar.monthrange(year, month or 12)[1]
        ends = date(year, month or 1, day or 1), date(year, month or 12, day or last)
    except ValueError:
        return []
    return [each.toordinal() for each in ends]
