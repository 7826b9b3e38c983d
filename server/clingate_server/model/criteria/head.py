"""Serves `inclusion` and `exclusion`."""

from collections.abc import Sequence

import numpy as np

from clingate_server.model.bundle import HeadBundle
from clingate_server.model.facts import Fact
from clingate_server.model.head import State
from clingate_server.model.heads import softmax
from clingate_server.model.reading import Estimate, Floats, Query
from clingate_server.model.unified import Unified

OPTIONS = ("met", "not_met", "insufficient", "not_applicable")
POPULATION = "notes"


def features(state: State, query: Query) -> tuple[Floats, Floats]:
    """The head's input, and each fact's similarity to the criterion."""
    vectors = np.array([each.vector.mean(0) for each in [query.encoded[0], *state.encoded]])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    near = vectors[1:] @ vectors[0]
    kind = query.question.name == "exclusion"
    return np.r_[kind, near.max(), near.mean(), vectors[0]].astype(np.float32), near


class Criteria:
    def __init__(self, bundle: HeadBundle, unified: Unified) -> None:
        self._weights = bundle.tensors

    def texts(self, query: Query) -> Sequence[Fact]:
        return [Fact(query.subject)]

    def estimate(self, state: State, queries: Sequence[Query]) -> Sequence[Estimate]:
        estimates = []
        for query in queries:
            row, near = features(state, query)
            p = softmax(row @ self._weights["weight"] + self._weights["bias"]).tolist()
            estimates.append(Estimate(p, max(p), POPULATION, supporting=[int(near.argmax())]))
        return estimates
