"""A record as the rules read it. It is made once for all the criteria of a request."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from clingate_server.heads.criteria import dates
from clingate_server.heads.criteria.phrases import Phrase, Reader
from clingate_server.heads.criteria.scan import TERMS, Scanned, Token, scan
from clingate_server.heads.criteria.vocabulary import GRAMMAR, PARENTS, implied
from clingate_text import Fact
from clingate_text.quantities import MEASURES, PLAIN, Interval, Quantity, converted

_DATELINE = re.compile(
    rf"(?:(?:note|document|visit|encounter|report) )?(?:date(?: of service)?:? )?"
    rf"(?:{dates.PATTERN})[.:]?"
)
_REPLY = re.compile(r"(?:(yes|yeah|yep)|no|nope|never|none)\b", re.IGNORECASE)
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
        self._headings: dict[str, tuple[list[Token], Phrase]] = {}
        # The previous fact's last value, which the next may repeat without its name.
        self._last: Value | None = None
        dateline = None
        for index, fact in enumerate(facts):
            self.scanned.append(scan(fact.text))
            tokens = self.scanned[-1].tokens
            self.foreign |= sum(token.kind == "foreign" for token in tokens) > 1
            if _DATELINE.fullmatch(fact.text.lower()):
                dateline = _date(tokens)
                self.datelines.add(index)
            else:
                self._add(index, fact, tokens, dateline)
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
            return dates.elapsed(day.amount.interval, self.as_of)
        return None

    def _add(self, index: int, fact: Fact, tokens: list[Token], dateline: Token | None) -> None:
        if fact.context not in self._headings:
            heading = scan(fact.context.rstrip("?:")).tokens
            reader = Reader(Phrase())
            reader.read(heading)
            self._headings[fact.context] = heading, replace(reader.scope, when=None)
        heading, base = self._headings[fact.context]
        base = replace(base, fact=index, noted=_date(heading) or dateline)
        asked = fact.context.endswith("?")
        reply = _REPLY.match(fact.text) if asked else None
        if reply:
            denial = [] if reply[1] else [Token("deny", "list")]
            tokens, base = [*denial, *heading, Token("stop"), *tokens], Phrase(index)
        elif not asked and not any(token.kind in TERMS for token in tokens):
            tokens = [*(each for each in heading if each.kind != "date"), Token("colon"), *tokens]
        if fact.text.endswith("?"):
            base.stance = "doubtful"
        phrases = Reader(base).read(tokens)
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
