"""Reads a part of a criterion that has no "and" or "or" left in it."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from clingate_server.heads.criteria.conditions import (
    Age,
    Condition,
    Sex,
    Term,
    Threshold,
    hedged,
    joined,
)
from clingate_server.heads.criteria.scan import TERMS, Token
from clingate_server.heads.criteria.vocabulary import GRAMMAR
from clingate_text.quantities import PLAIN, YEAR, Interval, Quantity

LINKS = ("link", "cause")
PEOPLE = ("sex", "group")
_LONGEST, _LONGEST_NAME = 60, 5
# A window says what these mean.
_RECENT = ("recent", "recently", "new", "newly")


class Frame(NamedTuple):
    """What a list's lead-in, or one of its items, says of the other items."""

    tense: str = ""
    whose: str = "patient"
    allergy: bool = False
    window: Quantity | None = None


def framed(tokens: Sequence[Token], frame: Frame) -> Frame:
    for token in tokens:
        if token.kind in ("tense", "verb") and token.value in ("current", "past", "done", "latest"):
            tense = "past" if token.value == "done" else token.value
            # "Prior or current" is any time at all.
            frame = frame._replace(tense="past" if frame.tense == "past" != tense else tense)
        elif token.kind == "family":
            frame = frame._replace(whose="either" if token.value == "too" else "family")
        elif token.kind == "relative" and token.value != "other":
            frame = frame._replace(whose=token.value)
        elif token.kind == "allergy":
            frame = frame._replace(allergy=True)
        elif token.kind == "ago":
            # "The 6 months before enrolment"
            whole = token.amount._replace(interval=Interval(-math.inf, token.amount.interval.high))
            frame = frame._replace(window=whole if token.amount.exact else token.amount)
    return frame


def _is_age(tokens: Sequence[Token], at: int) -> bool:
    """Whether the token at this place is a bound on the patient's age."""
    token, earlier = tokens[at], [each.kind for each in tokens[max(at - 2, 0) : at]]
    if token.kind != "quantity" or token.amount.unit.dimension not in ("", "time"):
        return False
    if earlier == ["alters", "age"]:
        return False
    if token.amount.aged or "age" in earlier or (earlier and earlier[-1] in PEOPLE):
        return True
    termless = not any(each.kind in TERMS or each.value == "for" for each in tokens)
    return termless and (token.amount.unit == YEAR or any(each.kind == "age" for each in tokens))


def atom(tokens: Sequence[Token], frame: Frame) -> Condition | None:
    """None if the tokens ask nothing."""
    if len(tokens) > _LONGEST:
        return hedged(Term(()))
    own = framed(tokens, Frame())
    frame = framed(tokens, frame._replace(tense="") if own.tense else frame)
    ages = [at for at in range(len(tokens)) if _is_age(tokens, at)]
    rest = [token for at, token in enumerate(tokens) if at not in ages]
    parts = [*_people(tokens, [tokens[at].amount for at in ages]), *_claims(rest, frame)]
    condition = joined("all", parts)
    # A relative's age or sex is not the patient's, and a named relative is not any relative.
    others = frame.whose != "patient" and (ages or any(t.kind in PEOPLE for t in tokens))
    cues = [token for token in tokens if token.kind not in TERMS]
    unread = any(
        t.kind in ("date", "born", "reference") or t.value in ("other", "ended") for t in cues
    )
    # "Within a day of admission" does not count from today.
    anchored = any(a.kind == "ago" and b.kind in LINKS for a, b in pairwise(tokens))
    return hedged(condition) if others or unread or anchored else condition


def _people(tokens: Sequence[Token], ages: list[Quantity]) -> Iterator[Condition | None]:
    sexes = {token.value for token in tokens if token.kind == "sex"}
    if sexes:
        yield Sex(frozenset(sexes))
    for bound in ages:
        age = Age(bound._replace(unit=YEAR) if bound.unit == PLAIN else bound)
        yield hedged(age) if bound.exact else age
    groups = [GRAMMAR["age_groups"][token.value] for token in tokens if token.kind == "group"]
    if groups and not ages:
        below = (Interval(low, high * (1 - 1e-6)) for low, high in groups)
        yield joined("any", [Age(Quantity(interval, YEAR)) for interval in below])


def _claims(tokens: list[Token], frame: Frame) -> Iterator[Condition | None]:
    bounds = [at for at, token in enumerate(tokens) if token.kind == "quantity"]
    measured = any(token.kind == "measure" for token in tokens)
    lasted = None
    if bounds and not measured and tokens[bounds[-1]].amount.unit.dimension == "time":
        lasted = tokens[bounds.pop()].amount
    if not bounds:
        yield from _term(tokens, frame, lasted)
        return
    start = 0
    parts: list[Condition | None] = []
    for at in bounds:
        end = at + 1 if at != bounds[-1] else len(tokens)
        parts += _bounded(tokens[start:at], tokens[at], tokens[at + 1 : end], frame)
        start = end
    # Each of several numbers needs a name of its own.
    nameless = any(tokens[at - 1].kind not in TERMS for at in bounds[1:])
    yield from map(hedged, parts) if lasted or nameless else parts


def _term(
    tokens: Sequence[Token], frame: Frame, lasted: Quantity | None = None
) -> Iterator[Condition | None]:
    tokens = [token for token in tokens if not (frame.window and token.value in _RECENT)]
    places = [at for at, token in enumerate(tokens) if token.kind in TERMS]
    if not places and not any(token.kind == "allergy" for token in tokens):
        return
    between = tokens[places[0] : places[-1]] if places else ()
    term = Term(
        tuple(dict.fromkeys(tokens[at].value for at in places)),
        not any(token.kind in LINKS for token in between),
        frame.tense,
        frame.whose,
        frame.allergy,
        frame.window,
        lasted,
    )
    if frame.whose == "either":
        yield joined("any", [term._replace(whose=whose) for whose in ("patient", "family")])
    else:
        yield term


def _bounded(
    before: list[Token], number: Token, after: list[Token], frame: Frame
) -> Iterator[Condition | None]:
    bound, latest = number.amount, frame.tense == "latest"
    # What follows "by" is the method.
    after = list(takewhile(lambda token: token.value != "by", after))
    terms = [token for token in (*before, *after) if token.kind in TERMS]
    terms = [Token("measure", "temperature") if t.value == "fever" else t for t in terms]
    measures = [token.value for token in terms if token.kind == "measure"]
    concepts = [token for token in terms if token.kind == "concept"]
    terms = [token for token in terms if not (concepts and token.value == "dose")]
    others = [token for token in terms if token.kind not in ("measure", "concept")]
    named = any(token.kind in TERMS for token in before)
    scaled = any(token.kind == "scale" for token in before[-1:])
    threshold = Threshold(tuple(measures[-1:]), bound, frame.window, latest)
    if len(set(measures)) == 1 and not any(token.kind == "alters" for token in others):
        if measures[0] == "blood_pressure" and bound.second:
            diastolic = Quantity(bound.second, bound.unit)
            pair = (
                threshold._replace(name=("sbp",)),
                threshold._replace(name=("dbp",), bound=diastolic),
            )
            yield joined("all" if bound.interval.low == -math.inf else "any", pair)
        else:
            # Words that are not understood may change what the value is of.
            plain = concepts or all(token.value in GRAMMAR["descriptions"] for token in others)
            yield threshold if plain else hedged(threshold)
        if concepts:
            yield from _term([t for t in terms if t.kind not in ("measure", "scale")], frame)
    elif named and len(terms) <= _LONGEST_NAME and (scaled or not bound.exact):
        yield threshold._replace(name=tuple(dict.fromkeys(token.value for token in terms)))
    elif bound.exact and bound.unit == PLAIN:
        yield from _term([*before, Token("word", number.value), *after], frame)
    else:
        yield from map(hedged, _term([*before, *after], frame))
        if not terms:
            yield hedged(Term(()))
