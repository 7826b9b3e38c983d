"""The patient's age and sex, from the most direct statements of them in a record."""

import math
from collections import Counter
from datetime import date
from typing import NamedTuple

from clingate_server.heads.criteria.phrases import Phrase
from clingate_server.heads.criteria.record import Record
from clingate_server.heads.criteria.scan import Token, Tokens
from clingate_text.quantities import PLAIN, YEAR, Interval, Quantity, Unit

_OLDEST = 125
# Pronouns also stand for doctors and parents, so the patient's must be this share of them.
_MOST = 0.8


class Person(NamedTuple):
    # Each with the fact that gives it. More than one may conflict.
    ages: list[tuple[Quantity, int]]
    sexes: list[tuple[str, int]]
    # "" unless all agree.
    sex: str
    # The greatest age that is given.
    years: float | None
    # The record may be of more than one person.
    several: bool


def person(record: Record) -> Person:
    # Ranked by how direct they are. Only the best rank that the record has is kept.
    ages: list[list[tuple[Quantity, int]]] = [[], [], []]
    sexes: list[list[tuple[str, int]]] = [[], [], []]
    introduced = 0
    for phrase in record.phrases:
        kinds = {token.kind for token in phrase.person}
        labelled = bool(kinds & {"age", "sex_label"})
        if not kinds or (
            phrase.whose != "patient" and not (labelled and phrase.whose == "unclear")
        ):
            continue
        tokens = record.scanned[phrase.fact].tokens
        mothers = [token for token in phrase.person if _is_the_mothers(token, tokens)]
        introduced += introduces(phrase) and not (phrase.noted or mothers)
        for token in phrase.person:
            if token in mothers:
                continue
            if token.kind == "sex":
                rank = 0 if labelled or "quantity" in kinds else 1 if phrase.fact < 2 else 2
                sexes[rank].append((token.value, phrase.fact))
            elif token.kind in ("pronoun", "possessive"):
                sexes[2].append((token.value, phrase.fact))
            elif token.kind == "date" and record.as_of:
                ages[0].append((_since(token.amount.interval, record.as_of), phrase.fact))
            elif token.kind == "quantity" and (age := _stated(token.amount, phrase, record)):
                direct = labelled or "sex" in kinds or phrase.fact == 0 or not phrase.terms
                direct = direct and ("sex" in kinds or not _may_be_anothers(token, tokens))
                ages[2 if phrase.noted or not direct else 1].append((age, phrase.fact))
    ages = [[each for each in rank if each[0].days.high >= 0] for rank in ages]
    best_ages, best_sexes = next(filter(None, ages), []), next(filter(None, sexes), [])
    if best_sexes and best_sexes is sexes[2]:
        ((usual, count),) = Counter(sex for sex, _ in best_sexes).most_common(1)
        if count >= _MOST * len(best_sexes):
            best_sexes = [each for each in best_sexes if each[0] == usual]
    named = {sex for sex, _ in best_sexes}
    sex = named.pop() if len(named) == 1 else ""
    years = max((age.days.high / YEAR.size for age, _ in best_ages), default=None)
    several = introduced > 1 and len({age.days for age, _ in best_ages}) > 1
    return Person(best_ages, best_sexes, sex, years, several or bool(best_sexes and not sex))


def introduces(phrase: Phrase) -> bool:
    """As "a 58-year-old man" does."""
    kinds = {token.kind for token in phrase.person}
    return phrase.whose == "patient" and {"sex", "quantity"} <= kinds


def _is_the_mothers(token: Token, tokens: Tokens) -> bool:
    """As in "born at term to a 26-year-old woman"."""
    if token.kind not in ("sex", "quantity") or token not in tokens:
        return False
    before = tokens[: tokens.index(token)]
    born = next((at for at, each in enumerate(before) if _tells_of_birth(each)), len(before))
    return token.value != "male" and any(each.value == "to" for each in before[born:])


def _tells_of_birth(token: Token) -> bool:
    return token.kind == "born" or token.value == "delivered"


def _may_be_anothers(age: Token, tokens: Tokens) -> bool:
    """As in "two children, aged 22 and 28" and "he has a 56-year-old brother"."""
    near = tokens[: tokens.index(age) + 2] if age in tokens else ()
    return any(t.kind in ("relative", "group") or t == Token("hedge", "age") for t in near)


def _stated(age: Quantity, phrase: Phrase, record: Record) -> Quantity | None:
    age = age._replace(unit=YEAR) if age.unit == PLAIN else age
    if age.unit.dimension != "time" or age.days.low > _OLDEST * YEAR.size:
        return None
    elapsed = record.days_ago(phrase, measured=True)
    if elapsed is None or not math.isfinite(elapsed.high):
        return age
    # The patient has grown older since. Within a tenth of a unit, the age is taken as it stands.
    low, high = elapsed.scaled(1 / age.unit.size)
    grown = Interval(math.floor(low), math.ceil(high - 0.1))
    return Quantity(
        Interval(age.interval.low + grown.low, age.interval.high + grown.high), age.unit
    )


def _since(born: Interval, as_of: date) -> Quantity:
    days = [date.fromordinal(int(day)) for day in reversed(born)]
    months = [
        (as_of.year - day.year) * 12 + as_of.month - day.month - (as_of.day < day.day)
        for day in days
    ]
    if months[0] >= 24:
        return Quantity(Interval(months[0] // 12, months[1] // 12), YEAR)
    if months[0] >= 1:
        return Quantity(Interval(*months), Unit("time", YEAR.size / 12))
    return Quantity(Interval(*((as_of - day).days for day in days)), Unit("time", 1))
