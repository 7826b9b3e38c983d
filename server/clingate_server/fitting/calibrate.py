"""Fits the head on votes that experts cast for cases they had not seen."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from clingate_server.evaluation.intervals import Array
from clingate_server.fitting.crossfit import HeldOut
from clingate_server.model.fitted import head
from clingate_server.model.fitted.experts import (
    DENIED,
    OUTSIDE,
    SUBJECT,
    TOKENS,
    Votes,
)
from clingate_server.reading import Estimate, Tensors

# The share of the fitted cases that each bound of the domain check gives up.
_TAIL = 0.005
# Of two options, one is confident about any text. So if a few of its cases are mostly denials, or
# are about no patient when most are, up to this share is given up rather than vouch for such text.
_ODD_TAIL, _MOSTLY = 0.05, 0.5
_WORDING, _ODD = slice(DENIED, SUBJECT), [DENIED, OUTSIDE]
_MAX_MIXED = 8000
# Odds are scaled down for a state with fewer tokens than this share of cases, by this power.
_SETTLED, _CAUTION = 0.8, 1.25
# How many standard errors better than a guess the head must be, to have learned anything.
_SIGNAL = 3.0
# With fewer wrong choices than this under this probability, nothing shows that those are doubtful.
_FEW_WRONG, _CLOSE = 3.0, 0.8


def head_for(
    held: HeldOut, numbers: Sequence[str], outside: float, with_prefixes: bool
) -> tuple[dict[str, Array], list[Estimate]]:
    """The head's tensors, and each state's estimate, with a p_act that is cross-fitted too."""
    votes, whole, sizes = held.votes, held.whole, held.sizes
    # Half of a case's weight is on its last state, and half is spread over all of them.
    weights = 0.5 * whole + 0.5 / sizes.repeat(sizes)
    states = (state for case in held.cases for state in case.states)
    complete = np.array([state.numbers.keys() == {*numbers} for state in states])
    given = complete & (whole | (not with_prefixes))
    tensors = _mix(votes, held.labels, weights)
    signs = np.vstack([votes.signs[given], *held.renumbered])
    tensors |= _domain(signs, outside, with_prefixes, votes.scores.shape[-1])
    shares, p_act = head.probabilities(votes, tensors), np.zeros(len(whole))
    right = shares.argmax(1) == held.labels

    def some(rows: Array) -> tuple[Votes, Array]:
        return Votes(votes.scores[rows], votes.signs[rows]), shares[rows]

    for fold in np.unique(held.folds):
        out = held.folds == fold
        p_act[out] = head.p_act(*some(out), _act(*some(~out), right[~out], weights[~out]))
    known = complete & head.in_range(votes.signs, tensors)
    columns = (
        shares.tolist(),
        p_act.tolist(),
        [head.POPULATION if inside else None for inside in known],
        head.caution(votes.signs, tensors).tolist(),
    )
    return tensors | _act(votes, shares, right, weights), list(map(Estimate, *columns))


def _mix(votes: Votes, labels: Array, weights: Array) -> dict[str, Array]:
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


def _act(votes: Votes, shares: Array, right: Array, weights: Array) -> dict[str, Array]:
    """The chance that the choice is right. Each option may bend the shared line a little."""
    features, options = head.act_features(votes, shares), shares.shape[1]
    centre, scale = features.mean(0), features.std(0) + 1e-3
    # The penalty is lightest on what is scaled up: most of all, on the choice's own odds.
    few_wrong = weights[~right & (shares.max(1) < _CLOSE)].sum() < _FEW_WRONG
    scale[head.ODDS] = 0.1 if few_wrong else scale[head.ODDS] / 10
    rows = ((features - centre) / scale).astype(np.float64)
    chosen = sparse.eye_array(options, format="csr")[shares.argmax(1)]
    rows = sparse.hstack([rows, chosen * 3, chosen * rows[:, [head.ODDS]] / 5])
    # An average row, once right and once wrong, keeps p_act below 1 if no answer was wrong.
    # If few close calls were, a wrong one at even odds makes p_act fall with the odds.
    added = np.zeros((3, rows.shape[1]))
    added[2, head.ODDS] = -centre[head.ODDS] / scale[head.ODDS]
    rows = sparse.vstack([rows, sparse.csr_array(added)], "csr")
    weights = np.r_[weights, 0.5, 0.5, _FEW_WRONG * few_wrong]
    model = LogisticRegression(C=0.03, max_iter=1000, tol=1e-3)
    model.fit(rows, np.r_[right, True, False, False], sample_weight=weights)
    shared, biases, bends = np.split(model.coef_[0], [-2 * options, -options])
    slopes = np.tile(shared, (options, 1))
    slopes[:, head.ODDS] += bends / 5
    bias = model.intercept_ + 3 * biases - slopes / scale @ centre
    return {"act.weight": (slopes / scale).astype(np.float32), "act.bias": bias.astype(np.float32)}


def _domain(signs: Array, outside: float, with_prefixes: bool, options: int) -> dict[str, Array]:
    """The range of each sign among the given states. `outside` is the shipped check's cut-off."""
    low = np.quantile(signs, _TAIL, 0, method="lower")
    # Wording cannot be too familiar. A subject's measures and the numbers have two sides.
    low[_WORDING] = -np.finfo(np.float32).max
    # Wording varies most in short texts, so each band of lengths has its own bounds, unless
    # all are about as long, when a token more or less would decide the band.
    alike = np.ptp(np.quantile(signs[:, TOKENS], [0.05, 0.95])) < np.log(2)
    count = 1 if alike else np.clip(len(signs) // 120, 1, 4)
    bands = np.array_split(signs[signs[:, TOKENS].argsort(kind="stable")], count)
    high = np.tile(np.quantile(signs, 1 - _TAIL, 0, method="higher"), (count, 1))
    usual = np.array([_MOSTLY, 0 if np.median(signs[:, OUTSIDE]) < 0 else np.inf])
    for bound, band in zip(high, bands, strict=True):
        bound[_WORDING] = np.quantile(band[:, _WORDING], 1 - 2 * _TAIL, 0, method="higher")
        if options == 2:
            most = np.quantile(band[:, _ODD], 1 - _ODD_TAIL, 0, method="higher")
            bound[_ODD] = np.minimum(bound[_ODD], np.maximum(most, usual))
    high[:, OUTSIDE] = high[:, OUTSIDE].clip(outside)
    # The final experts differ a little from those that measured these.
    high[:, _WORDING] += 0.05 * np.abs(high[:, _WORDING])
    settled = np.quantile(signs[:, TOKENS], _SETTLED)
    return {
        "domain.low": low,
        "domain.high": high,
        "domain.bands": np.array([band[0, TOKENS] for band in bands[1:]], np.float32),
        "caution": np.array([settled, _CAUTION * with_prefixes], np.float32),
    }


def learned(held: HeldOut, tensors: Tensors) -> bool:
    """Whether the labels are likelier under the head than under their own frequencies."""
    rows = held.whole & (held.labels >= 0)
    shares, labels = head.probabilities(held.votes, tensors)[rows], held.labels[rows]
    if len(labels) < 2:
        return False
    guess = np.bincount(labels)[labels] / len(labels)
    # Bounded, so that a few cases of an option that the experts never saw do not decide it.
    gain = np.log((shares[np.arange(len(labels)), labels] + 0.01) / (guess + 0.01))
    return bool(gain.mean() * np.sqrt(len(gain)) > _SIGNAL * gain.std())
