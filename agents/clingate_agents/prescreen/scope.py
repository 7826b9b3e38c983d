"""Settles the criteria that are not a patient's to meet: another sex's, or another cohort's."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from clingate_agents.prescreen.findings import Finding, Label
from clingate_agents.prescreen.groups import key
from clingate_agents.prescreen.trial import Criterion, Sex, Trial, TrialError

_FIRST = re.compile(r"\w+ (A|1|I)[a-z1]?", re.IGNORECASE)
_SERIES = re.compile(r"\w+ \w{1,3}")
_PEOPLE = {"female": "women", "male": "men"}


def for_cohort(trial: Trial, name: str) -> Trial:
    """Only what that cohort must meet. "B" will do for "Cohort B"."""
    found = [each for each in trial.cohorts if key(each) == key(name)]
    found = found or [each for each in trial.cohorts if key(each).endswith(f" {key(name)}")]
    if len(found) != 1:
        raise TrialError(f"Choose a cohort from: {'; '.join(trial.cohorts) or 'none'}.")
    kept = (each for each in trial.criteria if not each.cohorts or found[0] in each.cohorts)
    return replace(trial, criteria=tuple(replace(plain(each), cohorts=()) for each in kept))


def plain(criterion: Criterion) -> Criterion:
    """Without the cohort's name in front, which no record says."""
    label, colon, rest = criterion.text.partition(": ")
    words = set(key(label).split())
    named = any(words >= set(key(name).split()) for name in criterion.cohorts)
    return (
        replace(criterion, text=rest) if colon and named and re.search(r"\w", rest) else criterion
    )


def no_note(criterion: Criterion) -> Finding:
    return _settled(criterion, "insufficient", "NO_NOTE", "There is no note to read.")


def of_other_sex(criteria: Iterable[Criterion], sex: Sex | None) -> dict[str, Finding]:
    return {
        each.id: _settled(each, "not_applicable", "OTHER_SEX", f"It is for {_PEOPLE[each.sex]}.")
        for each in criteria
        if sex and each.sex and each.sex != sex
    }


def scoped(findings: Sequence[Finding], sex: Sex | None) -> tuple[tuple[Finding, ...], str]:
    """The findings that count, and the cohort that the patient fits best."""
    if not sex:
        findings = list(map(_if_of_that_sex, findings))
    options = _cohorts([each.criterion for each in findings])
    best = min(options, key=lambda name: _misfit(findings, name))

    def counted(finding: Finding) -> Finding:
        if not (names := finding.criterion.cohorts) or best in names:
            return finding
        why = f"It is for {' and '.join(names)}."
        why += f" The patient fits {best} best." if best else " The rest of the trial is open."
        return _settled(finding.criterion, "not_applicable", "OTHER_COHORT", why)

    return tuple(map(counted, findings)), best


def _if_of_that_sex(finding: Finding) -> Finding:
    if not (sex := finding.criterion.sex) or finding.effect != "against":
        return finding
    why = f"It is for {_PEOPLE[sex]}, and the record does not give the patient's sex."
    return replace(
        _settled(finding.criterion, "insufficient", "SEX_UNKNOWN", why), evidence=finding.evidence
    )


def _cohorts(criteria: Sequence[Criterion]) -> list[str]:
    """An empty name is the part of the trial that has no criteria of its own."""
    inclusions = [each for each in criteria if each.kind == "inclusion"]
    names = list(dict.fromkeys(name for each in inclusions for name in each.cohorts))
    if inclusions and all(each.cohorts for each in inclusions):
        return names
    if len(names) < 2:
        names = list(dict.fromkeys(name for each in criteria for name in each.cohorts))
    # With "Part B" and "Part C", there is a Part A too.
    later = all(map(_SERIES.fullmatch, names)) and not any(map(_FIRST.fullmatch, names))
    return [*names, ""] if len(names) < 2 or later else names


def _misfit(findings: Sequence[Finding], name: str) -> tuple[int, float]:
    own = [each for each in findings if name in each.criterion.cohorts]
    met = [each.label == "met" for each in own if each.criterion.kind == "inclusion"]
    return sum(each.effect == "against" for each in own), -sum(met) / max(len(met), 1)


def _settled(criterion: Criterion, label: Label, reason: str, why: str) -> Finding:
    return Finding(
        criterion=criterion, label=label, decided_by="code", reason=reason, explanation=why
    )
