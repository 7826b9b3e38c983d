"""A record as the rules read it. It is made once for all the criteria of a request."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from clingate_server.heads.criteria.phrases import Phrase, read_phrases
from clingate_server.heads.criteria.scan import TERMS, Scanned, Token, scan
from clingate_server.heads.criteria.vocabulary import GRAMMAR, PARENTS, implied
from clingate_text import Fact
from clingate_text.quantities import MEASURES, PLAIN, YEAR, Interval, Quantity, converted

_DATELINE = re.compile(
    r"(?:(?:note|document|visit|encounter|report) )?(?:date(?: of service)?:? )?[.:]?", re.I
)
_MONTH_DAYS = YEAR.size / 12
_OCCASIONS = frozenset(GRAMMAR["occasions"])
_SPECIMENS = frozenset(GRAMMAR["specimens"])
# "Two weeks ago" is a round figure.
_ROUNDED = 0.1
# How many terms before a number may be its name.
_LABEL = 8
# What was so longer ago than this may no longer be.
STALE_DAYS = 366


class Value(NamedTuple):
    phrase: Phrase
    # The terms that lead up to it.
    label: tuple[str, ...]
    amount: Quantity
    # False if it may be some other value of that name.
    clear: bool = True
    # The upper limit of normal, if the record gives one.
    limit: Quantity | None = None


class Record:
    def __init__(self, facts: Sequence[Fact], as_of: date | None) -> None:
        self.facts, self.as_of = facts, as_of
        self.scanned: list[Scanned] = []
        self.phrases: list[Phrase] = []
        self.by_fact: list[list[Phrase]] = [[] for _ in facts]
        self.values: dict[str, list[Value]] = defaultdict(list)
        self.foreign = False
        self.datelines: set[int] = set()
        self._heading = cache(lambda context: scan(context.rstrip("?:")).tokens)
        # The previous fact's last value, which the next may repeat without its name.
        self._last: Value | None = None
        dateline = None
        for index, fact in enumerate(facts):
            self.scanned.append(scan(fact.text))
            tokens = self.scanned[-1].tokens
            self.foreign |= sum(token.kind == "foreign" for token in tokens) > 1
            if _is_dateline(self.scanned[-1]):
                dateline = _date(tokens)
                self.datelines.add(index)
            else:
                self._add(index, fact, dateline)
        # Under each term, the phrases that name it or a kind of it.
        self.mentions: dict[str, list[Phrase]] = defaultdict(list)
        for phrase in self.phrases:
            for term in closure(phrase.terms) | ({"@allergy"} if phrase.allergy else set()):
                self.mentions[term].append(phrase)

    def days_ago(self, phrase: Phrase, *, measured: bool = False) -> Interval | None:
        """How long before `as_of` it happened. What is `measured` is as old as its document."""
        when, noted = phrase.when, self._elapsed(phrase.noted)
        if when and when.kind == "date":
            return self._elapsed(when)
        if phrase.noted and noted is None:
            return None
        if when:
            low, high = when.amount.days
            if when.amount.exact:
                low, high = low * (1 - _ROUNDED), high * (1 + _ROUNDED)
            since = noted or Interval(0, 0)
            return Interval(max(low, 0) + since.low, high + since.high)
        return noted if measured or noted is None else Interval(noted.low, math.inf)

    def _elapsed(self, day: Token | None) -> Interval | None:
        if day and day.kind == "date" and self.as_of:
            today, (first, last) = self.as_of.toordinal(), day.amount.interval
            return Interval(today - last, today - first)
        return None

    def window(self, bound: Quantity) -> Interval:
        """In days. Months and years are the calendar's, where there is a date to count from."""
        if self.as_of is None or bound.unit.size < _MONTH_DAYS:
            return bound.days
        return Interval(*(_calendar_days(days, self.as_of) for days in bound.days))

    def _add(self, index: int, fact: Fact, dateline: Token | None) -> None:
        scanned, context, heading = self.scanned[index], fact.context, self._heading(fact.context)
        noted = _date(heading) or dateline
        # A reply, or a bare value under a label, is read together with what it answers.
        if context and (context.endswith("?") or not any(t.kind in TERMS for t in scanned.tokens)):
            scanned, context = scan(str(fact)), ""
        tokens = scanned.tokens
        phrases = read_phrases(scanned, context, heading if context else [], index, noted)
        self.phrases += phrases
        self.by_fact[index] = phrases
        # "A and B were 1 and 2, respectively"
        muddled = Token("hedge", "paired") in tokens or any(t.value in _SPECIMENS for t in heading)
        last, self._last = self._last, None
        for value in _values(phrases, muddled, last):
            self._last = value
            for term in set(value.label):
                self.values[term].append(value)


def closure(terms: Sequence[str]) -> frozenset[str]:
    return frozenset().union(*map(implied, terms))


def _calendar_days(days: float, as_of: date) -> float:
    months = days / _MONTH_DAYS
    if not 0 < months < 12 * (as_of.year - 1):
        return days
    start = as_of - relativedelta(months=round(months))
    return (as_of - start).days + (months - round(months)) * _MONTH_DAYS


def _is_dateline(scanned: Scanned) -> bool:
    text, tokens, spans = scanned
    dates = [span for token, span in zip(tokens, spans, strict=True) if token.kind == "date"]
    return bool(dates and _DATELINE.fullmatch(text[: dates[0][0]] + text[dates[0][1] :]))


def _date(tokens: Sequence[Token]) -> Token | None:
    return next((token for token in tokens if token.kind == "date"), None)


def _may_repeat(last: Value, amount: Quantity) -> bool:
    known = any(converted(name, amount) for name in last.label if name in MEASURES)
    return known and bool(amount.second) == bool(last.amount.second)


def _values(phrases: Sequence[Phrase], muddled: bool, earlier: Value | None) -> Iterator[Value]:
    """Each number with its name, which may be in an earlier phrase: "EF was 35%, now 55%"."""
    values: list[Value] = []
    waiting: tuple[str, ...] = ()
    for phrase in phrases:
        start = 0
        for amount, _, place, role in phrase.numbers:
            label = tuple(phrase.terms[max(start, place - _LABEL) : place])
            last, start = values[-1] if values else earlier, place
            paired = bool(last and amount.second and "blood_pressure" in last.label)
            # A bare number is the last measurement again only if something says so.
            cued = bool(label or phrase.tense or paired) and amount.unit == PLAIN
            again = last is not None and (
                (cued and _may_repeat(last, amount))
                or (amount.unit == last.amount.unit and bool(values or amount.unit != PLAIN))
            )
            renamed = not MEASURES.keys().isdisjoint(label or waiting)
            if again and (_OCCASIONS.issuperset(label or waiting) or (paired and not renamed)):
                label = waiting = ()
            elif label[-1:] == ("fever",) and "time" not in amount.unit:
                label = ("temperature",)
            elif label in (("stage",), ("grade",)):
                label = (*waiting, *label)
            following = phrase.terms[place : place + 1]
            if role == "reference" and values and last and not waiting and not label:
                values[-1] = last._replace(limit=amount)
            elif amount.second and amount.unit.dimension == "pressure" and not label:
                values.append(Value(phrase, ("blood_pressure",), amount))
            elif label or waiting:
                clear = role != "change" and not muddled and phrase.stance != "denied"
                values.append(Value(phrase, label or waiting, amount, clear))
            elif following and following[0] in MEASURES and amount.unit != PLAIN:
                values.append(Value(phrase, (following[0],), amount))
            elif last and again and (paired or not following):
                values.append(Value(phrase, last.label, amount, last.clear and role == "value"))
            waiting = ()
        unused = phrase.terms[start:][-_LABEL:]
        if unused and not phrase.numbers:
            aside = waiting and not any(term in MEASURES or term in PARENTS for term in unused)
            named = unused[-1] in MEASURES and phrase.stance == "affirmed"
            waiting = tuple(unused) if named or not aside else (*waiting, *unused)[-_LABEL:]
        muddled = muddled or not _SPECIMENS.isdisjoint(phrase.terms)
    for value in values:
        if value.amount.second and "blood_pressure" in value.label:
            parts = {"sbp": value.amount.interval, "dbp": value.amount.second}
            for name, interval in parts.items():
                label = tuple(name if term == "blood_pressure" else term for term in value.label)
                yield value._replace(label=label, amount=Quantity(interval, value.amount.unit))
        else:
            yield value
