"""The tables that compare arms. A failure is a wrong answer, and is never left out."""

import math
from collections.abc import Mapping
from itertools import combinations

import numpy as np

from clingate_agents.prescreen import LABELS
from clingate_tools.comparison.arm import FAILED, Arm, index_of
from clingate_tools.comparison.cases import Case, jobs_of
from clingate_tools.evaluation.intervals import Array, bootstrap, point, share
from clingate_tools.evaluation.metrics import ece, f1, losses, macro_f1
from clingate_tools.evaluation.report import Cell, Section, Table

_INSUFFICIENT = index_of("insufficient")
_DEFINITE = [index_of("met"), index_of("not_met")]
_HIGH = 0.9
_FEW_PATIENTS = 30


def compare(
    cases: list[Case], arms: Mapping[str, Arm], prices: tuple[float, float] | None = None
) -> Section:
    """`prices` are for a million tokens, in and out."""
    truth = np.array([index_of(case.label) for case in cases])
    _, patient = np.unique([case.patient for case in cases], return_inverse=True)
    patients = int(patient.max()) + 1
    tables = _agreement(truth, patient, arms)
    for name, arm in arms.items():
        for title, row in {
            "Insufficient": _insufficient(truth, arm.choice, patient),
            "Probabilities": _probabilities(truth, arm, patient),
            "Per patient": _burden(truth, arm, patient),
            "Time and cost": _resources(arm, prices),
        }.items():
            if any(cell is not None for cell in row.values()):
                tables.setdefault(title, {})[name] = row
    for name, arm in arms.items():
        tables[f"Confusion: {name}"] = _confusion_table(_confusion(truth, arm.choice))
    notes = [f"{name}: {note}" for name, arm in arms.items() for note in arm.notes]
    if patients < _FEW_PATIENTS:
        notes.append("With so few patients, bootstrap intervals are too narrow.")
    about = f"Criteria: {len(cases):,}. Jobs: {len(jobs_of(cases)):,}. Patients: {patients:,}."
    return Section(about, {title: table for title, table in tables.items() if table}, notes)


def _confusion(truth: Array, choice: Array) -> Array:
    """A row for each label, and a column for each answer, the last for failures."""
    cells = np.bincount(truth * (FAILED + 1) + choice, minlength=FAILED * (FAILED + 1))
    return cells.reshape(FAILED, FAILED + 1)


def _agreement(truth: Array, patient: Array, arms: Mapping[str, Arm]) -> dict[str, Table]:
    pairs = {f"{new} − {old}": (new, old) for old, new in combinations(arms, 2)}
    right = {name: arm.choice == truth for name, arm in arms.items()}

    # One set of resamples serves every arm, which is what pairs the differences.
    def scores(rows: Array) -> dict[str, float]:
        found = {
            f"F1 {name}": macro_f1(truth[rows], arm.choice[rows], FAILED)
            for name, arm in arms.items()
        }
        for pair, (new, old) in pairs.items():
            found[f"F1 {pair}"] = found[f"F1 {new}"] - found[f"F1 {old}"]
            found[f"accuracy {pair}"] = right[new][rows].mean() - right[old][rows].mean()
        return found

    figures = bootstrap(scores, patient)
    tables: dict[str, Table] = {"Quality": {}, "Paired differences": {}, "Changed labels": {}}
    for name, arm in arms.items():
        tables["Quality"][name] = {
            "macro-F1": figures[f"F1 {name}"],
            "accuracy": share(right[name], patient),
            "failed": int((arm.choice == FAILED).sum()),
        }
    for pair, (new, old) in pairs.items():
        corrected = int((right[new] & ~right[old]).sum())
        damaged = int((right[old] & ~right[new]).sum())
        tables["Paired differences"][pair] = {
            "macro-F1": figures[f"F1 {pair}"],
            "accuracy": figures[f"accuracy {pair}"],
        }
        tables["Changed labels"][pair] = {
            "changed": int((arms[new].choice != arms[old].choice).sum()),
            "corrected": corrected,
            "damaged": damaged,
            "net": corrected - damaged,
        }
    return tables


def _confusion_table(counts: Array) -> Table:
    return {
        label: dict(zip((*LABELS, "failed"), row.tolist(), strict=True))
        | {"recall": point(row[index] / row.sum())}
        for index, (label, row) in enumerate(zip(LABELS, counts, strict=True))
        if row.any()
    }


def _insufficient(truth: Array, choice: Array, patient: Array) -> dict[str, Cell]:
    lacking, said = truth == _INSUFFICIENT, choice == _INSUFFICIENT
    definite = np.isin(truth, _DEFINITE)
    return {
        "precision": share(lacking[said], patient[said]),
        "recall": share(said[lacking], patient[lacking]),
        "F1": point(f1(truth, choice, FAILED)[_INSUFFICIENT]),
        "to definite": share(np.isin(choice, _DEFINITE)[lacking], patient[lacking]),
        "from definite": share(said[definite], patient[definite]),
    }


def _probabilities(truth: Array, arm: Arm, patient: Array) -> dict[str, Cell]:
    valid = ~np.isnan(arm.probabilities).any(1) & (arm.choice != FAILED)
    if not valid.any():
        return {}
    truth, choice, patient, p = (a[valid] for a in (truth, arm.choice, patient, arm.probabilities))
    p = p / p.sum(1, keepdims=True)
    right, chosen = truth == choice, p[np.arange(len(p)), choice]

    def scores(rows: Array) -> dict[str, float]:
        return losses(truth[rows], p[rows]) | {"ECE": ece(right[rows], chosen[rows])}

    sure = chosen >= _HIGH
    wrong = {f"wrong when p ≥ {_HIGH}": share(~right[sure], patient[sure])}
    return {"valid": int(valid.sum()), **bootstrap(scores, patient), **wrong}


def _burden(truth: Array, arm: Arm, patient: Array) -> dict[str, Cell]:
    patients = patient.max() + 1
    return {
        "share sent to an LLM": share(arm.sent, patient),
        "calls": point(arm.calls.sum() / patients),
        "tokens": point(arm.tokens.sum() / patients),
        "errors": point((arm.choice != truth).sum() / patients),
    }


def _resources(arm: Arm, prices: tuple[float, float] | None) -> dict[str, Cell]:
    def quantile(seconds: Array, level: float) -> Cell:
        return point(float(np.quantile(seconds, level))) if len(seconds) else None

    timed = arm.seconds[~np.isnan(arm.seconds)]
    cost = (arm.tokens.sum(0) @ prices) / 1e6 if prices else math.nan
    return {
        "request median (s)": quantile(np.array(arm.requests), 0.5),
        "job median (s)": quantile(timed, 0.5),
        "job p95 (s)": quantile(timed, 0.95),
        "cost per 1,000": point(1000 * cost / len(arm.choice)),
    }
