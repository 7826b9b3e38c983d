"""Reads a file of labelled criteria, or TrialGPT's annotations."""

import re
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from clingate_agents.prescreen import LABELS
from clingate_agents.prescreen.trial import Kind
from clingate_text.rows import Reader, Row

TRIALGPT = Path("open/trialgpt-criteria/annotations.json")

# What identifies a case, here and in a file of predictions.
KEYS = {
    "id": ("id", "annotation_id"),
    "patient": ("patient", "patient_id", "subject_id"),
    "trial": ("trial", "trial_id"),
    "type": ("type", "criterion_type"),
    "criterion": ("criterion", "criterion_text"),
}
_COLUMNS = KEYS | {
    "note": ("note", "text"),
    "label": ("label", "expert_eligibility"),
    "as_of": ("as_of",),
    "gpt4": ("gpt4_eligibility",),
}
_LABELS = {label.replace("_", " "): label for label in LABELS} | {
    **dict.fromkeys(("included", "excluded", "yes"), "met"),
    **dict.fromkeys(("not included", "not excluded", "no"), "not_met"),
    "not enough information": "insufficient",
}
_KINDS: dict[str, Kind] = {"inclusion": "inclusion", "exclusion": "exclusion"}
_NUMBERED = re.compile(r"^\d+\. ", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Case:
    """One criterion against one note. `gpt4` is the label that TrialGPT recorded, if any."""

    id: str
    patient: str
    trial: str
    kind: Kind
    criterion: str = field(repr=False)
    note: str = field(repr=False)
    as_of: date | None
    label: str
    gpt4: str | None


def label_of(text: str) -> str | None:
    return _LABELS.get(" ".join(re.sub("[_-]", " ", text).casefold().split()))


def read_cases(path: Path) -> list[Case]:
    rows = Reader().rows(path, _COLUMNS, ("patient", "note", "criterion", "type", "label"))
    # One of TrialGPT's criteria is empty, and the paper drops it too.
    return [_case(row) for row in rows if row.text("criterion") or "gpt4" not in row.cells]


def jobs_of(cases: list[Case]) -> list[list[int]]:
    """The cases that can share a request: one patient's note, against one trial."""
    jobs: dict[object, list[int]] = {}
    for index, case in enumerate(cases):
        jobs.setdefault((case.patient, case.trial, case.note, case.as_of), []).append(index)
    return list(jobs.values())


def _case(row: Row) -> Case:
    if (label := label_of(row.text("label", required=True))) is None:
        raise row.error(f"`label` must be one of: {', '.join(LABELS)}.")
    if (kind := _KINDS.get(row.text("type", required=True).casefold())) is None:
        raise row.error("`type` must be inclusion or exclusion.")
    if not any(map(str.isalnum, criterion := row.text("criterion", required=True))):
        raise row.error("`criterion` has no words.")
    note = row.text("note", required=True)
    return Case(
        id=row.text("id"),
        patient=row.text("patient", required=True),
        trial=row.text("trial"),
        kind=kind,
        criterion=criterion,
        # TrialGPT numbers each sentence, from 0.
        note=_NUMBERED.sub("", note) if note.startswith("0. ") else note,
        as_of=row.date("as_of"),
        label=label,
        gpt4=label_of(row.text("gpt4")),
    )
