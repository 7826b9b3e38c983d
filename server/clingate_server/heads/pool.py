"""Pools a state's encoded facts into what the shared outputs read. It runs once for a request."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clingate_server.encoder.runtime import Linear
from clingate_server.encoder.tokens import TERM_BITS
from clingate_server.reading import Encoded, Floats, Ints, Tensors

# Below and above every term.
_ENDS = np.array([-1, 1 << TERM_BITS])


class Terms(NamedTuple):
    """A unit TF-IDF vector over the lexicon's rows. Row 0 stands for any term never seen."""

    rows: NDArray[np.int32]
    values: Floats

    def dot(self, weights: Floats) -> Floats:
        return self.values @ weights.take(self.rows, 0)


class Evidence(NamedTuple):
    # The facts' vectors, averaged by attention.
    summary: Floats
    # What the neural expert reads, and its logits.
    features: Floats
    logits: Floats
    # The logits of the most alarming window and of the most garbled. Nothing can dilute them.
    alarm: float
    garbled: float
    terms: Terms
    facts: int
    tokens: int


def _counted(terms: Ints) -> tuple[Ints, Ints]:
    """np.unique in a third of its steps, for terms that include _ENDS. It sorts them in place."""
    terms.sort()
    lasts = (terms[1:] != terms[:-1]).nonzero()[0]
    return terms[lasts[1:]], lasts[1:] - lasts[:-1]


class Pool:
    def __init__(self, tensors: Tensors) -> None:
        # A window's columns: attention, alarm, features to take the peaks of, and garbling.
        window = tuple(
            np.concatenate([tensors[f"pool.window.{part}"], tensors[f"garbled.{part}"]], -1)
            for part in ("weight", "bias")
        )
        self._alarm = tuple(part[..., 1].copy() for part in window)
        self._window = Linear(*window)
        self._state = tensors["pool.state.weight"], tensors["pool.state.bias"]
        self._idf = tensors["lexicon.idf"]
        self._rows = np.zeros(1 << TERM_BITS, np.int32)
        self._rows[tensors["lexicon.terms"]] = np.arange(1, len(self._idf))

    def alarm(self, fact: Encoded) -> float:
        return float(max((fact.vector @ self._alarm[0]).tolist()) + self._alarm[1])

    def __call__(self, facts: Sequence[Encoded]) -> Evidence:
        vectors = np.concatenate([fact.vector for fact in facts])
        scores = self._window(vectors)
        peaks = scores.max(0)
        attention = np.exp(scores[:, 0] - peaks[0])
        summary = attention @ vectors / attention.sum()
        features = np.concatenate([summary, np.maximum(peaks[2:-1], 0)])
        terms, counts = _counted(np.concatenate([*(fact.terms for fact in facts), _ENDS]))
        rows = self._rows[terms]
        values = (1 + np.log(counts, dtype=np.float32)) * self._idf[rows]
        values /= np.sqrt(values @ values) or 1
        return Evidence(
            summary=summary,
            features=features,
            logits=features @ self._state[0] + self._state[1],
            alarm=float(peaks[1]),
            garbled=float(peaks[-1]),
            terms=Terms(rows, values),
            facts=len(facts),
            tokens=sum(fact.tokens for fact in facts),
        )
