"""Holds a criterion's conditions against a record."""

import math
from collections.abc import Iterator

from clingate_server.heads.criteria import terms, thresholds
from clingate_server.heads.criteria.conditions import (
    Age,
    Condition,
    Finding,
    Node,
    Outcome,
    Sex,
    Term,
    Threshold,
    combine,
)
from clingate_server.heads.criteria.person import Person
from clingate_server.heads.criteria.record import Record
from clingate_text.quantities import YEAR, Interval

# Below this age, pregnancy and contraception do not apply.
_FERTILE_YEARS = 10
# From this age a pregnancy that the record does not mention is ruled out.
_INFERTILE_YEARS = 56
_CHILDBEARING = frozenset({"pregnancy", "breastfeeding", "childbearing potential"})
_NOW = (("patient", "", None), ("patient", "current", None))
_OTHER_SEX = {"male": "@female", "female": "@male"}


class Rules:
    """`leaves` gathers the finding on each single condition."""

    def __init__(self, record: Record, person: Person) -> None:
        self._record, self._person = record, person
        self._young = person.years is not None and person.years < _FERTILE_YEARS
        self._baby = person.years is not None and person.years < 1
        self.negated = self._of_birth = False
        self._found: dict[Condition, Finding] = {}
        self.leaves: list[tuple[Condition, Finding]] = []

    def judge(self, condition: Condition) -> Finding:
        if isinstance(condition, Node):
            finding = combine(condition, [self.judge(part) for part in condition.parts])
            self.negated |= condition.op == "not"
            if condition.op == "if_female" and not self._of_birth:
                finding = self._inapplicable(("pregnancy",)) or finding
            # "Born before 36 weeks' gestation" asks how a child was carried.
            measured = any(isinstance(leaf, Threshold) for leaf, _ in self.leaves)
            if finding.outcome == Outcome.NOT_APPLICABLE and self._young and measured:
                return Finding(Outcome.UNSURE)
            return finding
        # The two readings of an ambiguous criterion share most of their conditions.
        if (found := self._found.get(condition)) is None:
            found = self._found[condition] = self._leaf(condition)
        self.leaves.append((condition, found))
        return found

    def _leaf(self, condition: Term | Threshold | Age | Sex) -> Finding:
        if isinstance(condition, Age):
            return thresholds.agreed(self._ages(condition))
        if isinstance(condition, Sex):
            said = [(sex in condition.allowed, fact) for sex, fact in self._person.sexes]
            finding = thresholds.agreed(said)
            if len(condition.allowed) > 1:
                return Finding(Outcome.MET, finding.facts[:1])
            return (
                finding
                if finding.outcome == Outcome.CONFLICT
                else finding._replace(facts=finding.facts[:1])
            )
        if isinstance(condition, Threshold):
            return thresholds.judge(condition, self._record)
        finding = terms.judge(condition, self._record)
        inapplicable = condition.whose == "patient" and self._inapplicable(condition.terms)
        if not inapplicable:
            return self._past_childbearing(condition, finding) or finding
        # "Singleton pregnancy" may ask how a baby was carried.
        if self._baby and "pregnancy" in condition.terms and len(condition.terms) > 1:
            self._of_birth = True
            return Finding(Outcome.UNSURE, finding.facts)
        # A baby's record tells of its mother's pregnancy, but an adult's may mean what it says.
        if finding.outcome == Outcome.MET and not self._young:
            return Finding(Outcome.CONFLICT, (*finding.facts, *inapplicable.facts))
        return inapplicable

    def _past_childbearing(self, term: Term, finding: Finding) -> Finding | None:
        ages = self._person.ages
        if (
            finding.outcome in (Outcome.UNMENTIONED, Outcome.NOT_MET)
            and (term.whose, term.tense, term.window) in _NOW
            and not _CHILDBEARING.isdisjoint(term.terms)
            and "test" not in term.terms
            and self._person.sex == "female"
            and min((age.days.low for age, _ in ages), default=0) >= _INFERTILE_YEARS * YEAR.size
        ):
            return Finding(Outcome.NOT_MET, (ages[0][1],), personal=True)
        return None

    def _ages(self, condition: Age) -> Iterator[tuple[bool | None, int]]:
        bound = condition.bound
        for age, fact in self._person.ages:
            if age.unit == bound.unit and all(_whole(end) for end in bound.interval):
                yield age.interval.within(bound.interval), fact
            else:
                # Someone who is 2 may be 35 months old.
                lived = Interval(age.interval.low, age.interval.high + 0.999)
                yield lived.scaled(age.unit.size).within(bound.days), fact

    def _inapplicable(self, names: tuple[str, ...]) -> Finding | None:
        kinds, person = terms.sought(names)[0], self._person
        if _OTHER_SEX.get(person.sex) in kinds:
            return Finding(Outcome.NOT_APPLICABLE, (person.sexes[0][1],), personal=True)
        if "@fertile" in kinds and self._young:
            return Finding(Outcome.NOT_APPLICABLE, (person.ages[0][1],), personal=True)
        return None


def _whole(end: float) -> bool:
    return not math.isfinite(end) or abs(end - round(end)) < 1e-3
