"""Fits the head on votes that experts cast for cases they had not seen."""

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from clingate_server.evaluation.intervals import Array
from clingate_server.model.fitted import head
from clingate_server.model.fitted.experts import (
    DENIED,
    FACTS,
    OUTSIDE,
    SUBJECT,
    TOKENS,
    Votes,
)

# The share of the fitted cases that each bound of the domain check gives up.
_TAIL = 0.005
_MAX_MIXED = 8000
_CAUTION = 1.5
# How many standard errors better than a guess the head must be, to have learned anything.
_SIGNAL = 3.0


def mix(votes: Votes, labels: Array, weights: Array) -> dict[str, Array]:
    """Each expert's weight. None is negative: held-out votes on noise are reliably wrong."""
    rows = np.flatnonzero(labels >= 0)
    rows = rows[:: 1 + len(rows) // _MAX_MIXED]
    scores, short = votes.scores[rows], head.shortness(votes.signs[rows])
    scale = scores.std(2).mean(0) + 1e-3
    ends = np.hstack([short, 1 - short]) * weights[rows, None] / weights[rows].sum()
    at = np.arange(len(rows)), labels[rows]

    def tensors(values: Array) -> dict[str, Array]:
        return {"mix.weight": (values.reshape(2, -1) / scale).astype(np.float32)}

    def loss(values: Array) -> tuple[float, Array]:
        shares = head.probabilities(Votes(scores, votes.signs[rows]), tensors(values))
        surprise = -ends.sum(1) @ np.log(shares[at] + 1e-30)
        shares[at] -= 1
        slope = ends.T @ (scores @ shares[..., None])[..., 0] / scale
        return surprise + values @ values / len(rows), slope.ravel() + 2 * values / len(rows)

    start = np.full(2 * len(scale), 0.3)
    found = minimize(loss, start, jac=True, bounds=[(0, None)] * len(start), tol=1e-5)
    return tensors(found.x)


def act(votes: Votes, shares: Array, right: Array, weights: Array) -> dict[str, Array]:
    """The chance that the choice is right, with a bias for each option."""
    features = head.act_features(votes, shares)
    centre, scale = features.mean(0), features.std(0) + 1e-3
    # The top option's odds are trusted, and the rest must earn their weight.
    scale[1] /= 10
    chosen = np.eye(shares.shape[1], dtype=np.float32)[shares.argmax(1)]
    rows = np.hstack([(features - centre) / scale, 3 * chosen])
    # An average row, once right and once wrong, keeps p_act below 1 if no answer was wrong.
    rows = np.vstack([rows, np.zeros((2, rows.shape[1]), np.float32)])
    model = LogisticRegression(C=0.03, max_iter=1000, tol=1e-3)
    model.fit(rows, np.r_[right, True, False], sample_weight=np.r_[weights, 0.5, 0.5])
    slopes, biases = np.split(model.coef_[0], [len(scale)])
    bias = model.intercept_ + 3 * biases - centre @ (slopes / scale)
    return {"act.weight": (slopes / scale).astype(np.float32), "act.bias": bias.astype(np.float32)}


def domain(signs: Array, outside: float, with_prefixes: bool) -> dict[str, Array]:
    """The range of each sign among the given states. `outside` is the shipped check's cut-off."""
    low = np.quantile(signs, _TAIL, 0, method="lower")
    high = np.quantile(signs, 1 - _TAIL, 0, method="higher")
    # Wording cannot be too familiar. A subject's measures and the numbers have two sides.
    low[DENIED:SUBJECT] = -np.finfo(np.float32).max
    high[OUTSIDE] = max(high[OUTSIDE], outside)
    slack = np.abs(high) * 1e-4
    settled = np.median(signs[:, TOKENS])
    low[[TOKENS, FACTS]] -= 1e-4
    return {
        "domain.low": low,
        "domain.high": high + slack,
        "caution": np.array([settled, _CAUTION * with_prefixes], np.float32),
    }


def learned(shares: Array, labels: Array) -> bool:
    """Whether the labels are likelier under the head than under their own frequencies."""
    shares, labels = shares[labels >= 0], labels[labels >= 0]
    if len(labels) < 2:
        return False
    guess = np.bincount(labels)[labels] / len(labels)
    # Bounded, so that a few cases of an option that the experts never saw do not decide it.
    gain = np.log((shares[np.arange(len(labels)), labels] + 0.01) / (guess + 0.01))
    return bool(gain.mean() * np.sqrt(len(gain)) > _SIGNAL * gain.std())
