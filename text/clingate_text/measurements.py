"""Finds vital signs and laboratory values: a name, the words that link it, and a quantity."""

import math
import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from clingate_text import numerals, quantities
from clingate_text.measure_names import KNOWN, LABELLED_UNIT, LINKING, WORD, WORDS, Name, find_names
from clingate_text.quantities import PLAIN, Interval, Quantity, Unit, in_unit, unit


class Measurement(NamedTuple):
    name: str
    # In the unit that UNITS gives. Several if the number fits several units, none if it fits none.
    readings: tuple[Interval, ...]
    # Where the number and its unit are.
    start: int
    end: int
    # False if the number may belong to something else.
    sure: bool = True

    @property
    def value(self) -> float | None:
        """None for a range, a bound, or a number that cannot be placed."""
        ends = {end for reading in self.readings for end in reading}
        return ends.pop() if len(ends) == 1 else None


UNITS: dict[str, str] = {name: each["unit"] for name, each in KNOWN.items() if "as" not in each}
_LEADING, _STATING, _REFERENCE = WORDS["leading"], WORDS["stating"], WORDS["reference"]


_QUANTITY = re.compile(rf"(?=[\d.<>=~−-]|between|from|within){quantities.PATTERN}")
# Keeps letters, and makes every digit a zero: the quickest way to see that a text has no value.
_SPACED = bytes(
    byte if 97 <= byte <= 122 else 48 if 48 <= byte <= 57 else 32 for byte in range(256)
)
_VALUE_WORDS = frozenset(word.encode() for word in [*numerals.WORDS, "hi", "lo"])
_OFF_THE_METER = re.compile(
    r"(?:meter|sugar|glucose|dexcom|libre|cgm)s?:?(?: (?:just|only|now|is|keeps|still)){0,2}"
    r"(?: (?:say|said|read|show)\w{0,3})? {1,2}'?(hi|lo)\b(?! there| doc)"
)
_METER_LIMITS = {"hi": Interval(600, math.inf), "lo": Interval(-math.inf, 20)}
_NO_UNIT = re.compile(r"[a-fh-jl-z]/|/ ?(?:p|palp|mt|m)$")
_NEXT_NUMBER, _PER_PERIOD = re.compile(r"\W{0,4}\d"), re.compile(r"/ ?24 ?h")
_STILL_A_VALUE = re.compile(r"(?:times|x) (?:an?|per|every|each|in a) min|x ?\d")
_LAKH = re.compile(r" ?la(?:kh|c|ck)s?\b")
_UNDER, _OVER = ("below", "under", "less", "lower"), ("above", "over", "more", "higher", "greater")
_CLAUSE = re.compile(r"[,;|]|\b(?:and|but|while|with)\b")
_TESTED = re.compile(r"(?:test|check|take)\w{0,2} at $")
_HOUR = re.compile(r"(?:1[012]|\d) ?")
_FURTHEST, _MOST_WORDS = 120, 12
# What a unit measures, for a number that has no name.
_BY_UNIT = re.compile(
    r"(?P<heart_rate>bpm|beats)|(?P<respiratory_rate>breaths)|(?P<fever>°|deg|[cf]\b)"
    r"|(?P<spo2>% ?(?:on )?(?:room air|ra\b|spo2|sats?\b|o2 sat|oxygen sat))"
)


def measurements(text: str, context: str = "") -> list[Measurement]:
    """Those in `text`. Its heading or the question it answers, `context`, may hold the name."""
    letters = text.lower().encode(errors="replace").translate(_SPACED)
    if b"0" not in letters and _VALUE_WORDS.isdisjoint(letters.split()):
        return []
    plain = numerals.plain(text)
    names = list(find_names(plain))
    asked = (
        [name for name in find_names(numerals.plain(context)) if name.measure] if context else []
    )
    names.insert(0, Name(asked[-1].measure, True, 0, 0) if asked else Name("", False, 0, 0))
    found = [
        Measurement("glucose", (_METER_LIMITS[off[1]],), *off.span(1))
        for off in _OFF_THE_METER.finditer(plain)
    ]
    sampled = not WORDS["samples"].isdisjoint(WORD.findall(context.lower()))
    read = 0
    for name, following in pairwise([*names, Name("", False, len(plain), len(plain))]):
        before, read = WORD.findall(plain, read, name.start), name.start
        sampled = sampled or not WORDS["samples"].isdisjoint(before)
        # In other fluids, what would be fatal in blood may be normal.
        in_blood = not sampled and WORDS["fluids"].isdisjoint(before[-1:])
        for each in _after(name, following, plain, text):
            written = plain[each.start : each.end]
            weak = len(names) < 3 and plain[name.start : name.end] in WORDS["weak"]
            if (in_blood or KNOWN[each.name].get("vital")) and not (weak and written.isdigit()):
                found.append(each)
            elif each.readings:
                found.append(each._replace(sure=False))
    return found


def _after(name: Name, following: Name, plain: str, text: str) -> Iterator[Measurement]:
    """The values between one name and the next."""
    position, first, last, labelled = name.end, True, None, PLAIN
    # Words that were passed over on the way to a number that was not the value.
    passed: list[str] = []
    first_end = 0
    for match in _QUANTITY.finditer(plain, name.end, following.start):
        gap = plain[position : match.start()]
        position, amount = match.end(), _amount(match, text)
        first_end = first_end or position
        if label := LABELLED_UNIT.search(gap) if first else None:
            labelled = unit(re.sub(r"(?<=[glq])[/ ]?(?=[dm]?l$)", "/", label[0]))
            gap = gap.replace(label[0], " ")
        words = WORD.findall(gap)
        if last and last.name == "sbp" and gap.strip() in ("/", "over", "by", "on"):
            found = [_measurement("dbp", amount, match, last.sure)]
        elif amount is None or (gap[-1:].isalpha() and match.start() > name.end):
            found = []
        elif name.measure and (sure := _linked(gap, words, passed, match, first)) is not None:
            amount = _bounded(amount, words)
            amount = amount._replace(unit=labelled) if amount.unit == PLAIN else amount
            own = amount.unit != PLAIN or amount.second is not None
            found = list(_values(name, amount, match, words, sure or own))
            # Only a number that plainly is the name's own is worth reporting unplaced.
            meant = not name.short or "/" in amount.unit.dimension[1:]
            owned = first and sure and meant and not _CLAUSE.search(gap)
            found = [each for each in found if each.readings or (owned and not passed)]
        else:
            found = []
        # The first number after a name that is not measured here belongs to that name.
        if (
            not found
            and amount
            and (name.measure or not name.end or position > first_end or len(words) > 2)
        ):
            found = list(_unnamed(amount, match, words, following))
        elif found:
            first = False
        found = [each for each in found if each.readings or each.name != "dbp" or not last]
        passed = [] if found else [*passed, *words][-_MOST_WORDS - 1 :]
        last = found[-1] if found else None
        yield from found


def _amount(match: re.Match[str], text: str) -> Quantity | None:
    """None if the number counts something else."""
    amount, plain, end = quantities.quantity(match), match.string, match.end()
    # A dash may be only a dash, as in "Hb -4.5" and "K 7.5 - 2 days ago".
    if match["first"][0] in "-−":
        return _part(plain, match.start("first") + 1, end, text)
    if match["last_unit"] and amount.unit.dimension == "time":
        own = _part(plain, match.start(), max(match.end("unit"), match.end("first")), text)
        if own and (own.second or own.interval.low == amount.interval.high):
            return own
    written, value = match["last_unit"] or match["unit"] or "", amount.interval.low
    if _LAKH.match(plain, end):
        return amount._replace(interval=amount.interval.scaled(1e5))
    graded = match["after"] == "+" and value <= 4  # "pulses 2+"
    if graded or amount.aged or _PER_PERIOD.match(plain, end):
        return None
    if not (written or amount.second or value % 1 or _STILL_A_VALUE.match(plain, end)):
        word = following[0] if (following := WORD.match(plain, end)) else ""
        if word in WORDS["counted"] or (value <= 31 and word in WORDS["dating"]):
            return None
    # A laboratory's mark for high or low, or shorthand such as "c/o" and "60/palp".
    if text[end - 2 : end] in (" H", " L") or _NO_UNIT.match(written):
        return amount._replace(unit=PLAIN)
    if amount.unit.dimension == "":
        return amount._replace(interval=amount.interval.scaled(amount.unit.size), unit=PLAIN)
    return amount


def _part(plain: str, start: int, end: int, text: str) -> Quantity | None:
    match = _QUANTITY.match(plain, start, end)
    return _amount(match, text) if match else None


def _linked(
    gap: str, words: list[str], passed: list[str], match: re.Match[str], first: bool
) -> bool | None:
    """Whether the number is surely the name's, or only perhaps. None if it is not."""
    if len(gap) > _FURTHEST or len(words) + len(passed) > _MOST_WORDS:
        return None
    if not _REFERENCE.isdisjoint(words[-3:]) and (match["last"] or match["before"]):
        return None
    clause = WORD.findall(_CLAUSE.split(gap)[-1])
    if first and not clause and words[-1:] in (["and"], ["but"], ["with"]):
        return None
    # An age or a time of day, more often than not.
    if words[-2:] == ["i", "am"]:
        return None
    if words[-1:] == ["at"] and _TESTED.search(gap):
        return None if _HOUR.fullmatch(match[0]) else False
    if words[-2:-1] in (["i"], ["he"], ["she"]) and not (match["unit"] or match["second"]):
        return False
    if not LINKING.issuperset(passed):
        return False if first and clause and words[-1] in _STATING else None
    if LINKING.issuperset(words):
        led = not clause or words[-1] in _LEADING or match["between"] or match["before"]
        if led or ":" in gap or match["second"] or (match["unit"] and words[-1] != "on"):
            # After a bare comma may come another vital sign, as in "37.0, 88, 16".
            return bool(first or clause or not _CLAUSE.search(gap))
        return None
    # An unknown word in a new clause names something else, as in "pulse normal, weight is 190".
    if (len(clause) < len(words) or not first) and not LINKING.issuperset(clause):
        return None
    if first and gap.rstrip().endswith(("):", ")")):  # "Blood pressure (manual): 60/30"
        return True
    if words[-1] in _LEADING or match["second"] or match["between"] or (first and gap[-2:] == ": "):
        return not WORDS["reporting"].isdisjoint(words[-3:])
    return None


def _bounded(amount: Quantity, words: list[str]) -> Quantity:
    said = [word for word in words[-2:] if word != "than"][-1:]
    if said and amount.exact and said[0] in _UNDER + _OVER:
        value = amount.interval.low
        low, high = (-math.inf, value) if said[0] in _UNDER else (value, math.inf)
        return amount._replace(interval=Interval(low, high))
    return amount


def _values(
    name: Name, amount: Quantity, match: re.Match[str], words: list[str], sure: bool
) -> Iterator[Measurement]:
    measure, known = name.measure, KNOWN[name.measure]
    dated = amount.second and max(amount.interval.low, amount.second.low) <= 31
    if dated and words and words[-1] not in _LEADING:
        return
    if measure == "sbp":
        low, high = amount.interval
        # "I got high blood pressure at 45."
        sure = sure and not (words == ["at"] and high < 90 and not (amount.second or match["unit"]))
        falls = match["last"] and not match["between"] and match["first"] == f"{high:g}"
        if falls and "-" in match[0] and not amount.second and high - low >= 20:  # "120-80"
            amount = Quantity(Interval(high, high), amount.unit, Interval(low, low))
    elif amount.second and amount.second.low <= 31 and measure != "gcs":
        if not amount.interval.low % 1:  # A date, or a score.
            return
        amount = amount._replace(second=None)
    kind, _, per = amount.unit.dimension.partition("/")
    if amount.unit != PLAIN and not in_unit(known, amount.interval, amount.unit):
        if per and per.rpartition("/")[2] in ("time", "mass", "hpf", "area"):
            return
        if not per:
            # People drop the "per litre", as in "Hb 5 g".
            whole = (each for each in known["bare"] if unit(each.partition("/")[0]) == amount.unit)
            spelling = known["unit"] if kind == "charge" else next(whole, None)
            if not spelling or _dose(name, amount, match, words):
                return
            found = _measurement(measure, amount._replace(unit=unit(spelling)), match, sure)
            yield from [found] if found.readings else []
            return
    elif amount.unit == PLAIN and _dose(name, amount, match, words):
        return
    yield _measurement(measure, amount, match, sure)
    if amount.second and measure != "gcs":
        second = Quantity(amount.second, amount.unit)
        yield _measurement("dbp" if measure == "sbp" else measure, second, match, sure)


def _dose(name: Name, amount: Quantity, match: re.Match[str], words: list[str]) -> bool:
    taken, plain = KNOWN[name.measure].get("taken"), match.string
    before = WORD.findall(plain[max(0, name.start - 30) : name.start].removesuffix("my "))[-1:]
    if not taken or amount.interval.low % 1 or not _STATING.isdisjoint(words + before):
        return False
    rounded = amount.interval.low % 10 == 0
    if taken == "food" or name.short:
        return rounded and amount.unit == PLAIN and not _readings(name.measure, amount)
    after = WORD.findall(plain, match.end(), match.end() + 30)[:1]
    cued = WORDS["taking"].intersection(before) or WORDS["schedule"].intersection(after)
    return rounded or bool(cued) or amount.unit != PLAIN


def _unnamed(
    amount: Quantity, match: re.Match[str], words: list[str], following: Name
) -> Iterator[Measurement]:
    """A value whose name comes after it, or is told by its unit or its shape."""
    plain = match.string
    if not _REFERENCE.isdisjoint(words[-2:]) or words[-1:] == ["by"]:
        return
    between = plain[match.end() : following.start].strip(" °-")
    leads = following.measure and not following.short and between in ("", "degree", "degrees")
    # In "age 40 pulse 80" the name has a value of its own.
    free = not _NEXT_NUMBER.match(plain, following.end)
    if leads and (KNOWN[following.measure].get("leads") or (free and amount.interval.low % 1)):
        measure, sure = following.measure, free
    elif amount.second:
        sure = amount.unit.dimension == "pressure"
        top, bottom = amount.interval.low, amount.second.low
        shaped = 20 <= bottom <= top - 10 and top + bottom != 100
        measure = "sbp" if shaped and (sure or not words or words[-1] in _LEADING) else ""
    elif told := _BY_UNIT.match(plain, match.start("last_unit" if match["last"] else "unit")):
        measure, sure = told.lastgroup or "", told.lastgroup != "fever"
    else:
        return
    if measure and (amount.unit == PLAIN or in_unit(KNOWN[measure], amount.interval, amount.unit)):
        name = Name(measure, True, match.start(), match.start())
        yield from (each for each in _values(name, amount, match, words, sure) if each.readings)


def _measurement(
    measure: str, amount: Quantity | None, match: re.Match[str], sure: bool
) -> Measurement:
    readings = _readings(measure, amount) if amount else ()
    start = match.start("first")
    end = start + len(match.string[start : match.end()].rstrip(" -"))
    while match.string[start - 1 : start] == numerals.PADDING:
        start -= 1
    return Measurement(KNOWN[measure].get("as", measure), readings, start, end, sure)


@cache
def _spans(measure: str) -> list[tuple[Unit, Interval | None]]:
    """Each unit that a bare number may be in, and the values that it can have in it."""
    known = KNOWN[measure]
    return [
        (unit(spelling), in_unit(known, Interval(low * 0.9999, high * 1.0001), unit(spelling)))
        for spelling, (low, high) in known["bare"].items()
    ]


def _readings(measure: str, amount: Quantity) -> tuple[Interval, ...]:
    known = KNOWN[measure]
    if known["unit"] == "/min" and amount.interval == (0, 0):  # It has stopped.
        return (amount.interval,)
    ends = [end for end in amount.interval if math.isfinite(end)]
    readings = []
    for bare, span in _spans(measure):
        given = bare if amount.unit == PLAIN else amount.unit
        reading = in_unit(known, amount.interval, given)
        points = (
            (reading,) if amount.exact else (in_unit(known, Interval(e, e), given) for e in ends)
        )
        if reading and span and all(point and point.within(span) for point in points):
            readings.append(reading)
    return tuple(dict.fromkeys(readings))
