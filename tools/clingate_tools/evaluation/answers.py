"""The served model's answers and verdicts on labelled cases, as arrays with a row a state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine import verdict
from clingate_server.engine.model import Model
from clingate_server.question import MAX_ERROR_GRID, Question
from clingate_tools.evaluation.cases import Case, read
from clingate_tools.evaluation.intervals import Array


@dataclass(frozen=True, kw_only=True)
class Answers:
    question: Question
    # A run is one Case, asked as its evidence grows. Runs with one id are of the same case.
    case: Array
    run: Array
    # The state's numbers of facts and of characters.
    size: Array
    labelled: Array
    # These two have a column for each option.
    probabilities: Array
    right: Array
    p_act: Array
    # True, False, or None where the check could not tell.
    emergency: Array
    vetoed: Array
    # These two have a column for each max_error of the grid.
    acts: Array
    reasons: Array

    def __len__(self) -> int:
        return len(self.case)

    def __getitem__(self, rows: Array) -> Self:
        arrays = {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **{name: array[rows] for name, array in arrays.items()})  # type: ignore[arg-type]

    @property
    def choice(self) -> Array:
        return self.probabilities.argmax(1)  # type: ignore[no-any-return]

    @property
    def correct(self) -> Array:
        return self.right[np.arange(len(self)), self.choice]

    @property
    def yes_no(self) -> bool:
        return self.question.type == "noul"

    def acting(self, max_error: float) -> Array:
        return self.acts[:, MAX_ERROR_GRID.index(max_error)]

    def first(self) -> Self:
        """The first state of each run."""
        return self[np.unique(self.run, return_index=True)[1]]

    def last(self) -> Self:
        return self[np.arange(len(self))[::-1]].first()


def ask(model: Model, name: str, cases: Sequence[Case]) -> Answers:
    question = model.questions[name]
    states = [state for case in cases for state in case.states]
    readings = read(model, question, states)
    estimates = [reading.estimates[0] for reading in readings]
    answers = (
        verdict.judge([question], reading, max_error).answers[0]
        for reading in readings
        for max_error in MAX_ERROR_GRID
    )
    verdicts = np.array([(answer.verdict, answer.reason) for answer in answers], int)
    verdicts = verdicts.reshape(len(states), len(MAX_ERROR_GRID), 2)
    run = np.repeat(np.arange(len(cases)), [len(case.states) for case in cases])
    probabilities = np.array([estimate.probabilities for estimate in estimates])
    return Answers(
        question=question,
        case=np.unique([case.id for case in cases], return_inverse=True)[1][run],
        run=run,
        size=np.array([(len(s.facts), sum(len(fact.text) for fact in s.facts)) for s in states]),
        probabilities=probabilities / probabilities.sum(1, keepdims=True),
        right=np.array([[option in s.right for option in question.options] for s in states]),
        labelled=np.array([bool(state.right) for state in states]),
        p_act=np.array([estimate.p_act for estimate in estimates]),
        emergency=np.array([reading.emergency.flagged for reading in readings], object),
        vetoed=np.array(
            [
                verdict.veto(question, r.estimates[0], r.emergency.flagged) is not None
                for r in readings
            ]
        ),
        acts=verdicts[..., 0] == pb.VERDICT_ACT,
        reasons=verdicts[..., 1],
    )
