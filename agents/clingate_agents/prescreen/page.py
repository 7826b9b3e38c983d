"""Prepares the worksheet's page."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from clingate_agents.prescreen.evidence import Evidence, reading_order
from clingate_agents.prescreen.findings import LABELS, Assessment, Finding
from clingate_agents.prescreen.reviewed import question_of
from clingate_agents.prescreen.trial import Criterion
from clingate_agents.records import Document
from clingate_agents.review.page import render, unwrapped

if TYPE_CHECKING:
    from clingate_agents.prescreen.worksheet import Worksheet

_WORDS = {
    "met": "Met",
    "not_met": "Not met",
    "insufficient": "Cannot tell",
    "not_applicable": "Does not apply",
}


class _Piece(NamedTuple):
    """A stretch of a document, and the ids of the criteria that cite it."""

    start: int
    text: str
    criteria: list[str]


def page(sheet: "Worksheet") -> str:
    return render(
        "prescreen/worksheet.html",
        command="prescreen",
        title=sheet.trial.title or sheet.trial.id,
        as_of=str(sheet.as_of),
        questions=list(map(_question, sheet.trial.criteria)),
        patients=[(patient.record, _patient(patient)) for patient in sheet.patients],
        review=sheet.review,
        skipped=sheet.skipped,
        sheet=sheet,
        words=_WORDS,
        documents=lambda patient: list(_documents(patient)),
        length=_length,
        # Most cells repeat from patient to patient, and rendering them is most of the page's cost.
        once=cache(lambda macro, *values: macro(*values)),
    )


def _question(criterion: Criterion) -> dict[str, Any]:
    """With what each answer would mean, so that the page can rank again."""
    options = {}
    for order, label in enumerate(LABELS):
        given = Finding(criterion=criterion, label=label, decided_by="reviewer", reason="")
        counts = {"effect": given.effect, "worth": given.worth}
        options[label] = {"order": order, "words": _WORDS[label], **counts}
    shown = {"name": criterion.id, "kind": criterion.kind, "words": criterion.text}
    return {"text": question_of(criterion), "options": options, **shown}


def _patient(patient: Assessment) -> dict[str, Any]:
    findings, record = patient.findings, patient.record
    flags = {
        "There is no note.": not record.documents,
        "The chart is incomplete.": record.incomplete,
        "Part of the record was not read.": record.unread,
    }
    return {
        "proposed": [each.label for each in findings],
        "found": [
            (each.worth, int(each.needs_review), int(each.not_mentioned)) for each in findings
        ],
        # The status that the record allows, if every criterion passes.
        "best": replace(patient, findings=()).status,
        "flags": [words for words, applies in flags.items() if applies][:1],
    }


def _length(evidence: Evidence, documents: list[tuple[int, Document, list[_Piece]]]) -> int:
    """How many pieces it was cut into."""
    pieces = next(pieces for index, _, pieces in documents if index == evidence.document)
    return sum(evidence.start <= piece.start < evidence.end for piece in pieces)


def _documents(patient: Assessment) -> Iterator[tuple[int, Document, list[_Piece]]]:
    """Each document, cut wherever a piece of evidence starts or ends: two may overlap."""
    spans = defaultdict(list)
    for finding in patient.findings:
        for evidence in finding.evidence:
            spans[evidence.document].append((evidence.start, evidence.end, finding.criterion.id))
    for index in reading_order(patient.record):
        document, cited = patient.record.documents[index], spans[index]
        cuts = sorted({0, len(document.text), *(at for span in cited for at in span[:2])})
        pieces, text = [], unwrapped(document.text)
        for at, to in pairwise(cuts):
            keys = [key for start, end, key in cited if start <= at < end]
            pieces.append(_Piece(at, text[at:to], keys))
        yield index, document, pieces
