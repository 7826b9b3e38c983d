"""Puts reviewers' answers in place of the findings, and writes them out for `clingate fit`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import cast

from clingate_agents.prescreen.evidence import gate_state
from clingate_agents.prescreen.findings import Assessment, Finding, Label
from clingate_agents.prescreen.scope import plain
from clingate_agents.prescreen.trial import Criterion, Trial
from clingate_agents.private import write_private
from clingate_agents.records import Record
from clingate_agents.review import Review, Verdict


def question_of(criterion: Criterion) -> str:
    """A review knows a criterion by its words, since its number may change from run to run."""
    return f"{criterion.kind.capitalize()}: {' '.join(criterion.text.split())}"


def verdicts_on(
    record: Record, criteria: Iterable[Criterion], review: Review, as_of: date
) -> dict[Criterion, Verdict]:
    found = review.verdicts(record, as_of)
    return {each: found[asked] for each in criteria if (asked := question_of(each)) in found}


def with_review(patient: Assessment, review: Review, as_of: date) -> Assessment:
    criteria = (finding.criterion for finding in patient.findings)
    verdicts = verdicts_on(patient.record, criteria, review, as_of)
    findings = (_reviewed(each, verdicts.get(each.criterion)) for each in patient.findings)
    return replace(patient, findings=tuple(findings))


def export(
    records: Iterable[Record], trial: Trial, review: Review, as_of: date, folder: Path
) -> Mapping[str, Path]:
    """A file for each kind of criterion, with the agreed answers and what the gate was shown."""
    rows: dict[str, list[Mapping[str, object]]] = defaultdict(list)
    for record in records:
        state = gate_state(record)
        for criterion, verdict in verdicts_on(record, trial.criteria, review, as_of).items():
            if verdict.label and state:
                row = {"case": record.id, "subject": plain(criterion).text, "label": verdict.label}
                rows[criterion.kind].append(row | {"as_of": str(as_of), "facts": state})
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    paths: dict[str, Path] = {kind: folder / f"{kind}.jsonl" for kind in rows}
    for kind, path in paths.items():
        write_private(path, "".join(f"{json.dumps(row)}\n" for row in rows[kind]))
    return paths


def _reviewed(finding: Finding, verdict: Verdict | None) -> Finding:
    if not (verdict and verdict.label):
        return replace(finding, review=verdict)
    # Confirming the record's silence leaves the question to be asked. A note says that it was.
    silent = finding.not_mentioned and verdict.label == finding.label and not verdict.note
    label = cast("Label", verdict.label)
    return replace(
        finding, label=label, decided_by="reviewer", not_mentioned=silent, review=verdict
    )
