"""The served answer to a labelled pair."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from clingate_lab.criteria.examples import Example
from clingate_server.heads.criteria.answers import POPULATION
from clingate_server.question import Question
from clingate_server.reading import Estimate
from clingate_tools.evaluation.certify import NEVER
from clingate_tools.evaluation.intervals import Array, Interval, share


class Prediction(NamedTuple):
    example: Example
    estimate: Estimate
    choice: str
    # The rules gave it, and not the learned head.
    ruled: bool

    @property
    def right(self) -> bool:
        return self.choice == self.example.label

    @property
    def score(self) -> float:
        return self.estimate.score if self.estimate.population else NEVER

    def acts(self, questions: Mapping[str, Question], max_error: float) -> bool:
        threshold = questions[self.example.question].threshold(POPULATION, self.choice, max_error)
        return threshold is not None and self.score >= threshold


def patients_of(predictions: Sequence[Prediction]) -> Array:
    return np.array([each.example.patient for each in predictions])


def acted(
    predictions: Sequence[Prediction], questions: Mapping[str, Question], max_error: float
) -> dict[str, Interval | None]:
    acts = np.array([each.acts(questions, max_error) for each in predictions], np.bool_)
    wrong = np.array([not each.right for each in predictions], np.bool_)
    patients = patients_of(predictions)
    return {"Acted on": share(acts, patients), "Wrong": share(wrong[acts], patients[acts])}
