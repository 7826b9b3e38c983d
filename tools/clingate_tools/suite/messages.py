"""`specialty`, `intent`, `urgency` and the emergency check, on patients' messages."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from clingate_server.engine.model import Model
from clingate_server.question import DEFAULT_MAX_ERROR
from clingate_text import split
from clingate_tools.datasets import held_out, sources, splits
from clingate_tools.datasets.sources import Message
from clingate_tools.evaluation import policy
from clingate_tools.evaluation.answers import Answers, ask
from clingate_tools.evaluation.cases import Case, State
from clingate_tools.evaluation.intervals import Array, share
from clingate_tools.evaluation.report import Section, Table
from clingate_tools.evaluation.section import measure

QUESTIONS = ("specialty", "intent", "urgency")


def sections(model: Model, data: Path, name: str) -> Iterator[tuple[str, Section]]:
    real = list(sources.messages(data, name))
    about = "Real messages from the public, model-labelled. Any accepted answer is right."
    for question in QUESTIONS:
        section = measure(about, asked(model, question, real))
        section.tables = {"At the default": by_group(model, question, real), **section.tables}
        if question == "specialty" and name == "test":
            section.tables["The answering doctor"] = doctors(model, data)
        yield f"{question}: messages", section
    tables = {"By urgency": emergencies(model, real)}
    if name == "test":
        tables["People's labels"] = triaged(model, data)
    notes = ["An emergency that is cleared is a miss. Calm means routine or self-care."]
    yield "emergency: messages", Section(about, tables, notes)


def asked(model: Model, question: str, messages: Sequence[Message]) -> Answers:
    return ask(model, question, [held_out.of_message(message, question) for message in messages])


def _lengths(messages: Sequence[Message]) -> dict[str, Array]:
    short = np.array([len(message.text.split()) <= 25 for message in messages])
    return {"all": short | ~short, "up to 25 words": short, "longer": ~short}


def by_group(
    model: Model,
    question: str,
    messages: Sequence[Message],
    groups: Mapping[str, Array] | None = None,
) -> Table:
    answers = asked(model, question, messages)
    choices = np.array(answers.question.options)[answers.choice]
    best = choices == [(getattr(message, question) or ["Other"])[0] for message in messages]
    acts = answers.acting(DEFAULT_MAX_ERROR)
    return {
        group: {
            "accepted": share(answers.correct[rows], answers.case[rows]),
            **policy.at(answers[rows]),
            "acts with the best answer": share(best[rows & acts], answers.case[rows & acts]),
        }
        for group, rows in (groups or _lengths(messages)).items()
    }


def emergencies(model: Model, messages: Sequence[Message]) -> Table:
    best = np.array([message.urgency[0] for message in messages])
    kinds = {
        "calm": np.isin(best, ["routine", "self_care"]),
        "urgent": best == "urgent",
        "emergencies": best == "emergency",
    }
    groups = {
        kind if length == "all" else f"{kind}, {length}": rows & sized
        for kind, rows in kinds.items()
        for length, sized in _lengths(messages).items()
    }
    return policy.flags(asked(model, "urgency", messages), groups)


def doctors(model: Model, data: Path) -> Table:
    """Every split's, since there are so few. No weight was trained on any of them."""
    signed = [
        m for name in splits.SPLITS for m in sources.messages(data, name) if m.answering_doctor
    ]
    cases = [Case(m.id, [State(split(m.text), frozenset([m.answering_doctor]))]) for m in signed]
    answers = ask(model, "specialty", cases)
    groups = {"all": answers, "acted on": answers[answers.acting(DEFAULT_MAX_ERROR)]}
    return {group: {"same specialty": share(a.correct, a.case)} for group, a in groups.items()}


def triaged(model: Model, data: Path) -> Table:
    rows = list(sources.triage_esi_crisis(data))
    answers = ask(
        model, "emergency", [Case(r.id, [State(split(r.text), frozenset())]) for r in rows]
    )
    kinds = {
        "ESI levels 1 and 2": ["1", "2"],
        "ESI levels 4 and 5": ["4", "5"],
        "suicidal": ["suicidal_ideation"],
        "self-harm": ["self-harm"],
    }
    labels = [row.label for row in rows]
    return policy.flags(answers, {kind: np.isin(labels, its) for kind, its in kinds.items()})
