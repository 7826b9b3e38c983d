"""Prepares the worksheet's page."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from clingate_agents.pages import render
from clingate_agents.prescreen.evidence import reading_order
from clingate_agents.prescreen.findings import STATUSES, Assessment, Finding
from clingate_agents.records import Document

if TYPE_CHECKING:
    from clingate_agents.prescreen.worksheet import Worksheet


class _Piece(NamedTuple):
    """A stretch of a document, and the ids of the criteria that cite it."""

    start: int
    text: str
    criteria: list[str]
    against: bool


def page(sheet: "Worksheet") -> str:
    statuses = Counter(patient.status for patient in sheet.patients)
    return render(
        "prescreen/worksheet.html",
        sheet=sheet,
        totals=sheet.totals(),
        statuses={status: statuses[status] for status in STATUSES if statuses[status]},
        effects=Counter((finding.criterion.id, finding.effect) for finding in sheet.findings),
        firsts={each.kind: each.id for each in reversed(sheet.trial.criteria)}.values(),
        documents=_documents,
        chances=_chances,
        # Most cells repeat from patient to patient, and rendering them is most of the page's cost.
        once=cache(lambda macro, *values: macro(*values)),
    )


def _chances(finding: Finding) -> str:
    likeliest = sorted(finding.probabilities.items(), key=lambda pair: -pair[1])
    return "\n".join(f"{p:.0%} {label}" for label, p in likeliest if p > 0.005).replace("_", " ")


def _documents(patient: Assessment) -> Iterator[tuple[int, Document, list[_Piece]]]:
    """Each document, cut wherever a piece of evidence starts or ends: two may overlap."""
    spans = defaultdict(list)
    against = {finding.criterion.id for finding in patient.having("against")}
    for finding in patient.findings:
        for evidence in finding.evidence:
            spans[evidence.document].append((evidence.start, evidence.end, finding.criterion.id))
    for index in reading_order(patient.record):
        document, cited = patient.record.documents[index], spans[index]
        cuts = sorted({0, len(document.text), *(at for span in cited for at in span[:2])})
        pieces = []
        for at, to in pairwise(cuts):
            keys = [key for start, end, key in cited if start <= at < end]
            pieces.append(_Piece(at, document.text[at:to], keys, not against.isdisjoint(keys)))
        yield index, document, pieces
