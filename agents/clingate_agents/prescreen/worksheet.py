"""The ranked patients of one trial, as JSON, CSV or HTML."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any, Self, get_args

from clingate_agents.prescreen.findings import LABELS, STATUSES, Assessment, Decider, Finding
from clingate_agents.prescreen.reviewed import with_review
from clingate_agents.prescreen.trial import Trial
from clingate_agents.review import Review, write_page
from clingate_agents.spreadsheet import inert


class Worksheet:
    """`patients` are ranked: by status, then by score. `llm` is the model's name.

    `skipped` has a message for each row or file that could not be read.
    """

    def __init__(
        self, trial: Trial, patients: Iterable[Assessment], *, as_of: date, llm: str | None = None
    ) -> None:
        self.trial = trial
        self.as_of = as_of
        self.llm = llm
        self.skipped: list[str] = []
        self.patients = _ranked(patients)
        self.review: Review | None = None
        self._proposed = self.patients

    def reviewed(self, review: Review) -> Self:
        """A copy in which the answers that reviewers agree on stand, ranked again."""
        sheet = copy(self)
        sheet.patients = _ranked(with_review(each, review, self.as_of) for each in self._proposed)
        sheet.review = review
        return sheet

    @property
    def findings(self) -> Iterator[Finding]:
        return (finding for patient in self.patients for finding in patient.findings)

    def totals(self) -> dict[str, int]:
        """`unanswered` are the criteria with no label, from the gate or from the LLM."""
        deciders = Counter(finding.decided_by for finding in self.findings)
        calls = [call for patient in self.patients for call in patient.calls]
        made = [call for call in calls if not call.resumed]
        return {
            "patients": len(self.patients),
            "findings": deciders.total(),
            **{name: deciders[name] for name in get_args(Decider)},
            "unanswered": sum(finding.label is None for finding in self.findings),
            "llm_calls": len(made),
            "resumed_calls": len(calls) - len(made),
            "input_tokens": sum(call.input_tokens for call in made),
            "output_tokens": sum(call.output_tokens for call in made),
        }

    def warnings(self) -> list[str]:
        """What went wrong, or was guessed, each once. None of it quotes a patient."""
        reasons = {
            "GATE_UNAVAILABLE": "The gate gave no answer. Check that it is up at its address.",
            "TOO_LARGE": "The record is past a limit of the gate. Raise it in `clingate serve`.",
        }
        problems: Counter[str] = Counter()
        for patient in self.patients:
            own = {each.error for each in patient.findings}
            own |= {reasons.get(each.reason, "") for each in patient.findings}
            if any(each.invented for each in patient.findings):
                own.add("The LLM quoted words that are not in the record. They were left out.")
            if any(call.strays for call in patient.calls):
                own.add("The LLM answered criteria that it was not asked. They were left out.")
            if not patient.record.documents:
                own.add("There is no note to read.")
            elif patient.record.incomplete:
                own.add("The chart is incomplete: a page of the FHIR search is missing.")
            elif patient.record.unread:
                own.add("Part of the record could not be read.")
            if patient.record.left_out:
                own.add("Something was left out as cancelled, replaced or after the screening day.")
            problems.update(sorted(own - {""}))
        counted = (f"{n:,} of {len(self.patients):,} patients: {p}" for p, n in problems.items())
        skipped = [f"Rows or files that were skipped: {len(self.skipped):,}."] * bool(self.skipped)
        named = "; ".join(self.trial.cohorts)
        cohorts = [f"Each patient is ranked for the cohort that fits best, of: {named}."] * bool(
            named
        )
        return [*self.trial.notes, *cohorts, *skipped, *counted]

    def to_dict(self) -> dict[str, Any]:
        return {
            "trial": asdict(self.trial),
            "as_of": self.as_of.isoformat(),
            "llm": self.llm,
            "totals": self.totals(),
            "warnings": self.warnings(),
            "skipped": self.skipped,
            "patients": [_patient(rank, each) for rank, each in enumerate(self.patients, 1)],
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict()) + "\n"

    def to_csv(self) -> str:
        """A row for each patient and criterion. The mark at its start tells Excel it is UTF-8."""
        out = io.StringIO()
        writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
        rows = (
            _row(rank, patient, finding)
            for rank, patient in enumerate(self.patients, 1)
            for finding in patient.findings
        )
        for number, row in enumerate(rows):
            if not number:
                writer.writerow(row)
            writer.writerow(map(inert, row.values()))
        return f"\ufeff{out.getvalue()}"

    def to_html(self) -> str:
        from clingate_agents.prescreen.page import page

        # The page applies the review itself, so that an answer can be taken back.
        sheet = copy(self)
        sheet.patients = self._proposed if self.review else self.patients
        return page(sheet)

    def save(self, path: Path | str) -> None:
        """Writes .json, .csv or .html, by the file's name, for its owner's eyes only."""
        forms = {".json": self.to_json, ".csv": self.to_csv, ".html": self.to_html}
        if (form := forms.get(Path(path).suffix.lower())) is None:
            raise ValueError(f"{path} must end in .json, .csv or .html.")
        write_page(Path(path), form())


def _ranked(patients: Iterable[Assessment]) -> list[Assessment]:
    # Rounded, so that the order of a sum breaks no tie.
    return sorted(patients, key=lambda each: (STATUSES.index(each.status), -round(each.score, 9)))


def _patient(rank: int, patient: Assessment) -> dict[str, Any]:
    documents = patient.record.documents
    return {
        "rank": rank,
        "id": patient.record.id,
        "status": patient.status,
        "cohort": patient.cohort,
        "score": round(patient.score, 4),
        "against": [finding.criterion.id for finding in patient.having("against")],
        "gaps": [finding.criterion.id for finding in patient.having("gap")],
        "unread": list(patient.record.unread),
        "left_out": list(patient.record.left_out),
        "incomplete": patient.record.incomplete,
        "documents": [{"name": d.name, "date": d.date and d.date.isoformat()} for d in documents],
        "max_error": patient.max_error,
        "bundle_hash": patient.bundle_hash,
        "calls": [vars(call).copy() for call in patient.calls],
        "findings": [
            vars(finding)
            | {
                "criterion": finding.criterion.id,
                "effect": finding.effect,
                "needs_review": finding.needs_review,
                "review": finding.review and finding.review.to_dict(),
                "evidence": [vars(evidence).copy() for evidence in finding.evidence],
            }
            for finding in patient.findings
        ],
    }


def _row(rank: int, patient: Assessment, finding: Finding) -> dict[str, Any]:
    chances = finding.probabilities
    review = finding.review.to_dict() if finding.review else {}
    return {
        "rank": rank,
        "patient": patient.record.id,
        "status": patient.status,
        "score": round(patient.score, 4),
        "criterion_id": finding.criterion.id,
        "type": finding.criterion.kind,
        "criterion": finding.criterion.text,
        "label": finding.label,
        "effect": finding.effect,
        "decided_by": finding.decided_by,
        "needs_review": "yes" if finding.needs_review else "no",
        "reason": finding.reason,
        "gate_label": finding.gate_label,
        **{f"p_{label}": round(chances.get(label, 0), 4) if chances else None for label in LABELS},
        "evidence": " | ".join(" ".join(each.text.split()) for each in finding.evidence),
        "explanation": finding.explanation,
        "error": finding.error,
        "reviewer": review.get("reviewer", ""),
        "review_date": review.get("date", ""),
        "review_note": review.get("note", ""),
    }
