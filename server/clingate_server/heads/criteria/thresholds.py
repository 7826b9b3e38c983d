"""Holds a bound against the record's values of that name."""

import math
from collections.abc import Iterable, Iterator

from clingate_server.heads.criteria.conditions import Finding, Outcome, Threshold
from clingate_server.heads.criteria.record import STALE_DAYS, Record, Value, closure
from clingate_server.heads.criteria.vocabulary import GRAMMAR, PARENTS, PHRASES
from clingate_text.quantities import (
    MEASURES,
    PLAIN,
    Interval,
    Quantity,
    converted,
    plausible,
    unit,
)

_ALTERS = {" ".join(words).lower() for words, (kind, _) in PHRASES.items() if kind == "alters"}
# How many words may come between a name and its value, if the value has a unit.
_GAP = 3


def agreed(verdicts: Iterable[tuple[bool | None, int]]) -> Finding:
    """The one verdict of all the facts. None is a value too coarse to give one."""
    by_verdict: dict[bool | None, list[int]] = {}
    for verdict, fact in verdicts:
        by_verdict.setdefault(verdict, []).append(fact)
    # The first fact for each verdict leads, so that a conflict shows both of its sides.
    lists = by_verdict.values()
    facts = tuple(
        dict.fromkeys([*(each[0] for each in lists), *(f for each in lists for f in each)])
    )
    if True in by_verdict and False in by_verdict:
        return Finding(Outcome.CONFLICT, facts)
    if None in by_verdict or not by_verdict:
        return Finding(Outcome.CONFLICT if len(by_verdict) > 1 else Outcome.MISSING, facts)
    return Finding(Outcome.MET if True in by_verdict else Outcome.NOT_MET, facts)


def judge(threshold: Threshold, record: Record) -> Finding:
    named = [*_named(threshold.name, record)]
    if threshold.name == ("bmi",) and not named:
        named = [*_body_mass(record)]
    timed = [(value, record.days_ago(value.phrase, measured=True)) for value in named]
    timed = [(value, ago) for value, ago in timed if ago is None or ago.high >= 0]
    if threshold.window:
        window = record.window(threshold.window)
        timed = [(value, ago) for value, ago in timed if ago and ago.within(window)]
    timed.sort(key=lambda each: each[1].low if each[1] else -math.inf)
    if threshold.latest and timed and (newest := timed[0][1]):
        timed = [(value, ago) for value, ago in timed if ago and ago.low <= newest.high]
    verdicts, unread = [], []
    for value, _ in timed:
        pair = _comparable(threshold, value) if value.clear else None
        if pair:
            verdicts.append((pair[0].within(pair[1]), value))
        else:
            unread.append(value.phrase.fact)
    finding = agreed((verdict, value.phrase.fact) for verdict, value in verdicts)
    # A range across the bound, as in "rose from 1.0 to 2.5", is two values that conflict.
    if any(v is None and _is_range(value.amount) for v, value in verdicts):
        return finding._replace(outcome=Outcome.CONFLICT)
    if unread and finding.outcome != Outcome.CONFLICT:
        return Finding(Outcome.UNSURE, (*finding.facts, *unread))
    if timed:
        fresh = any(not ago or ago.low <= STALE_DAYS for _, ago in timed)
        return finding._replace(plain=fresh or bool(threshold.window))
    return _valueless(threshold, record, [value.phrase.fact for value in named])


def _valueless(threshold: Threshold, record: Record, facts: list[int]) -> Finding:
    name = threshold.name
    own = {t: [p for p in record.mentions.get(t, ()) if p.whose == "patient"] for t in name}
    # The stage of a disease, or the dose of a drug, is missing only if the patient has it.
    for phrases in (own[term] for term in name if term in PARENTS):
        if not any(phrase.stance != "denied" for phrase in phrases):
            return Finding(Outcome.UNMENTIONED, tuple(phrase.fact for phrase in phrases))
    rarest = min(own.values(), key=len)
    if len(name) > 1 and not facts and any(record.values.get(term) for term in name[-1:]):
        return Finding(Outcome.UNSURE, tuple(v.phrase.fact for v in record.values[name[-1]]))
    return Finding(Outcome.MISSING, tuple(facts or (phrase.fact for phrase in rarest)))


def _named(name: tuple[str, ...], record: Record) -> Iterator[Value]:
    seen = set()
    for value in (value for term in name for value in record.values.get(term, ())):
        phrase, label = value.phrase, value.label
        if id(value) in seen or phrase.whose not in ("patient", "unclear"):
            continue
        seen.add(id(value))
        gap = label[max(at for at, term in enumerate(label) if term in name) + 1 :]
        others = any(term in MEASURES or term in PARENTS for term in gap)
        altered = any(term in _ALTERS and term not in name for term in label)
        whole = len(name) == 1 or closure([*label, *phrase.terms[:40]]).issuperset(name)
        if others or altered or not whole or len(gap) > _GAP:
            continue
        if phrase.stance == "doubtful" and (phrase.aim or not value.amount.exact):
            continue  # as in "goal HbA1c 7%" and "call if the pulse is < 50"
        near = (
            not gap
            or value.amount.unit != PLAIN
            or all(term.endswith(("ed", "ly")) or term in GRAMMAR["descriptions"] for term in gap)
        )
        sure = near and phrase.whose == "patient" and phrase.stance != "doubtful"
        yield value._replace(clear=value.clear and sure)


def _comparable(threshold: Threshold, value: Value) -> tuple[Interval, Interval] | None:
    """The value and the bound in one unit."""
    amount, bound = value.amount, threshold.bound
    measure = threshold.name[0] if len(threshold.name) == 1 else ""
    if bound.unit.dimension == "uln" != amount.unit.dimension:
        limits, own = MEASURES.get(measure, {}).get("uln"), _in_own_unit(measure, amount)
        if value.limit and value.limit.unit in (PLAIN, amount.unit):
            limits, own = [value.limit.interval.high] * 2, amount.interval
        if not (limits and own and 0 < limits[0] < math.inf):
            return None
        return Interval(own.low / limits[1], own.high / limits[0]), bound.interval
    if measure in MEASURES and "uln" not in bound.unit:
        own, wanted = _in_own_unit(measure, amount), converted(measure, bound)
        if own and wanted:
            return own, wanted
        if PLAIN in (amount.unit, bound.unit) or wanted:
            return None
    if bound.unit == PLAIN:
        return amount.interval, bound.interval
    if amount.unit.dimension == bound.unit.dimension:
        return amount.interval.scaled(amount.unit.size / bound.unit.size), bound.interval
    return None


def _in_own_unit(measure: str, amount: Quantity) -> Interval | None:
    interval = converted(measure, amount) if measure in MEASURES else None
    return interval if interval and plausible(measure, interval) else None


def _is_range(amount: Quantity) -> bool:
    return not amount.exact and all(map(math.isfinite, amount.interval))


def _body_mass(record: Record) -> Iterator[Value]:
    heights = {_in_own_unit("height", value.amount) for value in _named(("height",), record)}
    if len(heights) == 1 and (height := heights.pop()):
        for value in _named(("weight",), record):
            if weight := _in_own_unit("weight", value.amount):
                index = weight.scaled(1e4 / height.low**2)
                yield value._replace(amount=Quantity(index, unit("kg/m2")))
