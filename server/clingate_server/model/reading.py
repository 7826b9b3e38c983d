"""What the model is asked and what it gives back, before any verdict."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clingate_server.model.question import Question

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Tensors = Mapping[str, NDArray[Any]]


class Encoded(NamedTuple):
    """A fact or a subject as the heads read it. It depends on that text alone, so it is cached."""

    vector: Floats
    terms: Ints
    tokens: int


class Query(NamedTuple):
    question: Question
    subject: Encoded | None = None
    claimed_confidence: float | None = None


class Estimate(NamedTuple):
    probabilities: list[float]
    p_act: float
    # None when the state is unlike every population that the question knows.
    population: str | None


class Reading(NamedTuple):
    emergency: bool | None
    estimates: list[Estimate]
