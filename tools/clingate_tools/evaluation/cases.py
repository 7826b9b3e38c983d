"""Labelled cases, and what a model makes of each as its evidence grows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from clingate_server.engine import verdict
from clingate_server.engine.model import Model
from clingate_server.question import Question
from clingate_server.reading import Given, Plan, Query, Raw, Reading
from clingate_text import Fact
from clingate_tools.evaluation.certify import NEVER, Trials


class State(NamedTuple):
    facts: Sequence[Fact]
    # The options that count as right.
    right: frozenset[str]
    subject: str = ""
    claimed_confidence: float | None = None
    numbers: Mapping[str, float] = {}
    # How many messages the facts came in.
    turns: int = 1
    # As it was written, for a format-1 question to split in its own way.
    raw: Raw | None = None
    # The texts of the turns that are not evidence.
    other_turns: Sequence[str] = ()
    as_of: date | None = None
    # Whether its label was given to an earlier form of the question, or under an earlier prompt.
    outdated: bool = False

    def plan(self, model: Model, question: Question) -> Plan:
        given = Given(self.facts, self.turns, self.as_of, self.other_turns, self.raw)
        return model.plan(
            given, [Query(question, self.subject, self.claimed_confidence, self.numbers)]
        )


@dataclass(frozen=True)
class Case:
    """One patient. The last state is the whole case."""

    id: str
    states: Sequence[State]


def growing(id: str, facts: Sequence[Fact], right: Iterable[str]) -> Case:
    """A case as an agent meets it, asking after every fact. Its label carries to each prefix."""
    options = frozenset(right)
    return Case(
        id, [State(facts[:n], options, turns=n or 1) for n in range(1, len(facts) + 1) or [0]]
    )


def read(model: Model, question: Question, states: Sequence[State]) -> list[Reading]:
    """The served model's reading of each state."""
    model.memo(fact for state in states for fact in state.facts)  # quicker in one batch
    plans = (state.plan(model, question) for state in states)
    return [model.read(plan, model.memo(plan.texts)) for plan in plans]


def trials(
    model: Model, question: Question, cases: Sequence[Case], population: str, option: str = ""
) -> Trials:
    """The answers that one certificate would govern, after the vetoes."""
    readings = read(model, question, [state for case in cases for state in case.states])
    return trials_of(readings, question, cases, population, option)


def trials_of(
    readings: Iterable[Reading],
    question: Question,
    cases: Sequence[Case],
    population: str,
    option: str = "",
) -> Trials:
    """The same, from a reading of each state."""
    pending = iter(readings)

    def outcome(state: State, reading: Reading) -> tuple[float, bool]:
        (estimate,) = reading.estimates
        choice = verdict.choice_of(question, estimate)
        governed = estimate.population == population and option in ("", choice)
        may_act = governed and verdict.veto(question, estimate, reading.emergency.flagged) is None
        return estimate.score if may_act else NEVER, choice not in state.right

    return Trials.of([[outcome(state, next(pending)) for state in case.states] for case in cases])
