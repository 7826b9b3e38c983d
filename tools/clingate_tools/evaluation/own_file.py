"""Measures one question on the rows of a user's labelled file."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from clingate_server.engine.model import Model
from clingate_server.question import MAX_ERROR_GRID, Question
from clingate_tools.evaluation import opening, policy, turns
from clingate_tools.evaluation.answers import Answers, ask
from clingate_tools.evaluation.cascade import cascade
from clingate_tools.evaluation.cases import Case, State
from clingate_tools.evaluation.intervals import Array
from clingate_tools.evaluation.labelled import Labelled, Spelling
from clingate_tools.evaluation.opening import Kind
from clingate_tools.evaluation.report import Opening, Section
from clingate_tools.evaluation.sample import Sample
from clingate_tools.evaluation.section import measure

ESCALATED = "Calls that the gate escalated at the time"


class Asked(NamedTuple):
    rows: list[Labelled]
    # At every turn, and for each of the rows.
    answers: Answers
    scored: Answers


def evaluate(model: Model, name: str, sample: Sample, max_error: float) -> Section:
    found, kind, fair = asked(model, name, sample.rows), sample.kind, not sample.warning
    apart = [asked(model, name, sample.escalated)] if sample.escalated else []
    section = section_of(found, kind, apart)
    section.notes[:0] = sample.notes
    tables = {"Calls skipped, and errors": opening.table(found.scored, kind, fair=fair)}
    if apart:
        tables[ESCALATED] = opening.table(apart[0].scored, kind, fair=False)
    who = f"At max_error {max_error:.2f}, the gate"
    said = opening.sentence(who, found.scored, max_error, kind, fair=fair)
    section.opening = Opening(said, tables, sample.warning)
    return section


def asked(model: Model, name: str, rows: Sequence[Labelled]) -> Asked:
    question = model.questions[name]
    # A label that is not among this bundle's options makes its every answer wrong.
    spelling = Spelling(question.options)
    runs = runs_of([replace(row, label=spelling.of(row.label) or row.label) for row in rows])
    cases = [Case(run[0].case, _states(model, question, run)) for run in runs]
    answers = ask(model, name, cases)
    # A run's rows are its last states. Any before them are its earlier turns.
    ends = np.cumsum([len(case.states) for case in cases])
    spans = [np.arange(end - len(run), end) for end, run in zip(ends, runs, strict=True)]
    return Asked([row for run in runs for row in run], answers, answers[np.concatenate(spans)])


def section_of(found: Asked, kind: Kind, apart: Sequence[Asked]) -> Section:
    """The rows `apart` are no fair sample, so they only add to the list of mistakes."""
    answers, question = found.answers, found.answers.question
    wrong = (opening.mistakes(each.scored, each.rows, kind) for each in (found, *apart))
    # Those that act at the strictest max_error come first, and those that never act last.
    mistakes = sorted(chain(*wrong), key=lambda each: (each.acts_from or 1, -each.p_act))
    # Probabilities can be scored only where the label is an option.
    known = np.asarray(found.scored.right.any(1))
    rows, scored = list(compress(found.rows, known)), found.scored[known]
    if not rows:
        return Section(question.description, policy.coverage(answers), mistakes=mistakes)
    others = {}
    if all(row.llm_answer and row.llm_confidence is not None for row in rows):
        claims = np.array([row.llm_confidence for row in rows])
        others["LLM's own"] = _llm_right(rows), claims
    section = measure(question.description, answers, scored, others)
    section.mistakes = mistakes
    if not others and any(row.llm_confidence is not None for row in rows):
        section.notes.append("llm_confidence is left out: some rows lack it, or lack llm_answer.")
    if question.name == "emergency":
        yes = scored.right[:, 1]
        groups = {"emergencies": yes, "non-emergencies": ~yes}
        section.tables = {"The served flag": policy.flags(scored, groups), **section.tables}
    if recorded := [index for index, row in enumerate(rows) if row.llm_answer]:
        _add_cascade(section, scored[np.array(recorded)], [rows[index] for index in recorded])
    return section


def runs_of(rows: Sequence[Labelled]) -> list[list[Labelled]]:
    """A row that adds facts to the one before it in its case is the next turn of the same run."""
    runs: list[list[Labelled]] = []
    latest: dict[str, list[Labelled]] = {}
    for row in rows:
        facts = row.state.facts
        before = latest[row.case][-1].state.facts if row.case in latest else facts
        if len(facts) <= len(before) or facts[: len(before)] != before:
            latest[row.case] = []
            runs.append(latest[row.case])
        latest[row.case].append(row)
    return runs


def _states(model: Model, question: Question, run: Sequence[Labelled]) -> list[State]:
    states = [row.state._replace(right=frozenset([row.label])) for row in run]
    if question.takes_subject:
        return [
            state._replace(subject=row.subject, claimed_confidence=row.claimed_confidence)
            for state, row in zip(states, run, strict=True)
        ]
    if len(run) == 1 and turns.carries(question):
        return [*turns.before(run[0].recorded, states[0], model.encoder), *states]
    return states


def _llm_right(rows: Sequence[Labelled]) -> Array:
    return np.array([row.llm_answer == row.label for row in rows])


def _add_cascade(section: Section, answers: Answers, rows: Sequence[Labelled]) -> None:
    counts = [row.llm_tokens for row in rows]
    tokens = None if None in counts else np.array(counts)
    kept = {f"max_error {max_error:.2f}": answers.acting(max_error) for max_error in MAX_ERROR_GRID}
    section.tables["Cascade"] = cascade(
        answers.correct, _llm_right(rows), kept, answers.case, tokens
    )
    section.notes.append(f"The cascade is on the rows that have an llm_answer: {len(rows):,}.")
    if tokens is None:
        section.notes.append("Tokens are left out: not every one of those rows has llm_tokens.")
    if strays := sum(row.llm_answer not in answers.question.options for row in rows):
        section.notes.append(f"LLM answers that are not options, and count as wrong: {strays:,}.")
