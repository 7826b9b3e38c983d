"""Runs every section on one split."""

from collections.abc import Callable, Iterator
from pathlib import Path

from clingate_server.engine.model import Model
from clingate_tools.evaluation.report import Section
from clingate_tools.suite import emergencies, grading, messages, outside, routing, targets

_OPTIMISTIC = (
    "The select split fits the calibration, the cut-offs and the heads of sufficient and "
    "answer_ok, so these figures are optimistic. Report those of --split test."
)


def _sections(model: Model, data: Path, split: str) -> Iterator[tuple[str, Section]]:
    yield from messages.sections(model, data, split)
    yield from routing.sections(model, data, split)
    yield from grading.sections(model, data, split)
    yield "emergency", emergencies.triage(model, data, split)
    yield "out of domain", outside.domains(model, data, split)
    yield "stress", outside.stress(model, data, split)
    yield "tiers", routing.tiers(model, data, split)


def run(model: Model, data: Path, split: str, done: Callable[[str], None]) -> dict[str, Section]:
    sections = {}
    for name, section in _sections(model, data, split):
        sections[name] = section
        done(name)
    summary = targets.summary(sections)
    if split != "test":
        summary.notes.insert(0, _OPTIMISTIC)
    return {"summary": summary, **sections}
