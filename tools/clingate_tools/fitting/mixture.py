"""Fits the head, a mixture of experts, on votes that experts cast for cases they had not seen."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from clingate_server.heads.fitted import tally
from clingate_server.heads.fitted.experts import DENIED, SUBJECT, TOKENS, Votes
from clingate_server.heads.fitted.settings import Allowed
from clingate_server.reading import Estimate, Tensors
from clingate_tools.evaluation.intervals import Array
from clingate_tools.fitting import unseen
from clingate_tools.fitting.crossfit import HeldOut
from clingate_tools.fitting.examples import Examples

# The share of the fitted cases that each bound of the domain check gives up.
_TAIL = 0.005
# Of two options, one is confident about any text. So if a few of its cases are mostly denials, up
# to this share is given up rather than vouch for such text.
_ODD_TAIL, _MOSTLY = 0.05, 0.5
_WORDING = slice(DENIED, SUBJECT)
# An option may be given for off-topic text if this share of its own cases is off topic.
_OFF_TOPIC = 1 / 3
# As much of a state may be illegible as in nearly all of the cases, but no more than this.
_NEARLY_ALL, _ILLEGIBLE = 0.97, 0.3
_MAX_MIXED = 8000
# Odds are scaled down for a state with fewer tokens than this share of cases, by this power.
_SETTLED, _CAUTION = 0.8, 1.25
# How many standard errors better than a guess the head must be, to have learned anything.
_SIGNAL = 3.0
# The same for the rich model of p_act, against the plain one.
_BETTER = 2.0
# With fewer wrong choices than this under this probability, nothing shows that those are doubtful.
_FEW_WRONG, _CLOSE = 3.0, 0.8


def allowed_by(examples: Examples, held: HeldOut) -> Allowed:
    """The vetoes give way only where the user's own cases are like the text that they stop."""
    outside, illegible, _ = np.array(held.checks)[held.whole].T
    labels = held.labels[held.whole]
    off_topic = (
        option
        for index, option in enumerate(examples.question.options)
        if outside[labels == index].sum() >= max(_OFF_TOPIC * np.sum(labels == index), 3)
    )
    usual = min(np.quantile(illegible, _NEARLY_ALL), _ILLEGIBLE)
    return Allowed(
        off_topic=tuple(off_topic),
        illegible=1 if np.median(illegible) > _ILLEGIBLE else usual,
        min_turns=examples.min_turns,
    )


def head_for(
    examples: Examples, held: HeldOut, numbers: Sequence[str], allowed: Allowed
) -> tuple[dict[str, Array], list[Estimate]]:
    """The head's tensors, and each state's estimate."""
    votes, whole, sizes, question = held.votes, held.whole, held.sizes, examples.question
    # Half of a case's weight is on its last state, and half is spread over all of them.
    weights = 0.5 * whole + 0.5 / sizes.repeat(sizes)
    states = (state for case in held.cases for state in case.states)
    complete = np.array([state.numbers.keys() == {*numbers} for state in states])
    given = complete & (whole | (not examples.replayed))
    tensors = _mix(votes, held.labels, weights)
    more = ([part[None] for part in its] for its, _ in held.renumbered)
    usual = Votes(*map(np.concatenate, zip(votes.where(given), *more, strict=True)))
    labels = np.r_[held.labels[given], [label for _, label in held.renumbered]]
    tensors |= _domain(usual.signs, examples.replayed, len(question.options))
    tensors |= unseen.check_for(examples, usual, labels, tensors)
    shares = tally.probabilities(votes, tensors)
    act, p_act = _best_act(held, shares, weights)
    known = complete & tally.known(votes, shares, tensors)
    populations = [
        checks.population(question.options[choice], allowed) if inside else None
        for checks, choice, inside in zip(held.checks, shares.argmax(1), known, strict=True)
    ]
    cautions = tally.caution(votes.signs, tensors).tolist()
    estimates = map(Estimate, shares.tolist(), p_act.tolist(), populations, cautions)
    return tensors | act, list(estimates)


def _mix(votes: Votes, labels: Array, weights: Array) -> dict[str, Array]:
    """Each expert's weight. None is negative: held-out votes on noise are reliably wrong."""
    rows = np.flatnonzero(labels >= 0)
    rows = rows[:: 1 + len(rows) // _MAX_MIXED]
    votes = votes.where(rows)
    scores, short = votes.scores, tally.shortness(votes.signs)
    scale = scores.std(2).mean(0) + 1e-3
    ends = np.hstack([short, 1 - short]) * weights[rows, None] / weights[rows].sum()
    at = np.arange(len(rows)), labels[rows]

    def tensors(values: Array) -> dict[str, Array]:
        return {"mix.weight": (values.reshape(2, -1) / scale).astype(np.float32)}

    def loss(values: Array) -> tuple[float, Array]:
        shares = tally.probabilities(votes, tensors(values))
        surprise = -ends.sum(1) @ np.log(shares[at] + 1e-30)
        shares[at] -= 1
        slope = ends.T @ (scores @ shares[..., None])[..., 0] / scale
        return surprise + values @ values / len(rows), slope.ravel() + 2 * values / len(rows)

    start = np.full(2 * len(scale), 0.3)
    found = minimize(loss, start, jac=True, bounds=[(0, None)] * len(start), tol=1e-5)
    return tensors(found.x)


def _best_act(held: HeldOut, shares: Array, weights: Array) -> tuple[dict[str, Array], Array]:
    """The tensors for p_act, and each state's. A small set ranks best by the odds alone."""
    votes, right = held.votes, shares.argmax(1) == held.labels

    def cross_fitted(rich: bool) -> Array:
        p_act = np.zeros(len(right))
        for fold in np.unique(held.folds):
            out = held.folds == fold
            others = _act(votes.where(~out), shares[~out], right[~out], weights[~out], rich)
            p_act[out] = tally.p_act(votes.where(out), shares[out], others)
        return p_act

    plain, rich = cross_fitted(False), cross_fitted(True)
    gains = weights * np.log(np.where(right, rich / plain, (1 - rich) / (1 - plain)))
    gains = np.add.reduceat(gains, held.sizes.cumsum() - held.sizes)
    if gains.mean() * np.sqrt(len(gains)) > _BETTER * gains.std():
        return _act(votes, shares, right, weights, True), rich
    # No label has a part in the order of these, so they need no cross-fitting.
    tensors = _act(votes, shares, right, weights, False)
    return tensors, tally.p_act(votes, shares, tensors)


def _act(votes: Votes, shares: Array, right: Array, weights: Array, rich: bool) -> dict[str, Array]:
    """The chance that the choice is right, from its odds or, if `rich`, from all that is known.

    Each option may then bend the shared line a little.
    """
    features, options = tally.act_features(votes, shares), shares.shape[1]
    features = features * (rich | (np.arange(features.shape[1]) == tally.ODDS))
    centre, scale = features.mean(0), features.std(0) + 1e-3
    # The penalty is lightest on what is scaled up: most of all, on the choice's own odds.
    few_wrong = weights[~right & (shares.max(1) < _CLOSE)].sum() < _FEW_WRONG
    scale[tally.ODDS] = 0.1 if few_wrong else scale[tally.ODDS] / 10
    rows = ((features - centre) / scale).astype(np.float64)
    chosen = sparse.eye_array(options, format="csr")[shares.argmax(1)] * rich
    rows = sparse.hstack([rows, chosen * 3, chosen * rows[:, [tally.ODDS]] / 5])
    # An average row, once right and once wrong, keeps p_act below 1 if no answer was wrong.
    # If few close calls were, a wrong one at even odds makes p_act fall with the odds.
    added = np.zeros((3, rows.shape[1]))
    added[2, tally.ODDS] = -centre[tally.ODDS] / scale[tally.ODDS]
    rows = sparse.vstack([rows, sparse.csr_array(added)], "csr")
    weights = np.r_[weights, 0.5, 0.5, _FEW_WRONG * few_wrong]
    model = LogisticRegression(C=0.03, max_iter=1000, tol=1e-3)
    model.fit(rows, np.r_[right, True, False, False], sample_weight=weights)
    shared, biases, bends = np.split(model.coef_[0], [-2 * options, -options])
    slopes = np.tile(shared, (options, 1))
    slopes[:, tally.ODDS] += bends / 5
    bias = model.intercept_ + 3 * biases - slopes / scale @ centre
    return {"act.weight": (slopes / scale).astype(np.float32), "act.bias": bias.astype(np.float32)}


def _domain(signs: Array, replayed: bool, options: int) -> dict[str, Array]:
    """The range of each sign among the given states."""
    low = np.quantile(signs, _TAIL, 0, method="lower")
    # Wording cannot be too familiar. A subject's measures and the numbers have two sides.
    low[_WORDING] = -np.finfo(np.float32).max
    # Wording varies most in short texts, so each band of lengths has its own bounds, unless
    # all are about as long, when a token more or less would decide the band.
    alike = np.ptp(np.quantile(signs[:, TOKENS], [0.05, 0.95])) < np.log(2)
    count = 1 if alike else np.clip(len(signs) // 120, 1, 4)
    bands = np.array_split(signs[signs[:, TOKENS].argsort(kind="stable")], count)
    high = np.tile(np.quantile(signs, 1 - _TAIL, 0, method="higher"), (count, 1))
    for bound, band in zip(high, bands, strict=True):
        bound[_WORDING] = np.quantile(band[:, _WORDING], 1 - 2 * _TAIL, 0, method="higher")
        if options == 2:
            most = np.quantile(band[:, DENIED], 1 - _ODD_TAIL, method="higher")
            bound[DENIED] = min(bound[DENIED], max(most, _MOSTLY))
    # The final experts differ a little from those that measured these.
    high[:, _WORDING] += 0.05 * np.abs(high[:, _WORDING])
    settled = np.quantile(signs[:, TOKENS], _SETTLED)
    return {
        "domain.low": low,
        "domain.high": high,
        "domain.bands": np.array([band[0, TOKENS] for band in bands[1:]], np.float32),
        "caution": np.array([settled, _CAUTION * replayed], np.float32),
    }


def learned(held: HeldOut, tensors: Tensors) -> bool:
    """Whether the labels are likelier under the head than under their own frequencies."""
    rows = held.whole & (held.labels >= 0)
    shares, labels = tally.probabilities(held.votes, tensors)[rows], held.labels[rows]
    if len(labels) < 2:
        return False
    guess = np.bincount(labels)[labels] / len(labels)
    # Bounded, so that a few cases of an option that the experts never saw do not decide it.
    gain = np.log((shares[np.arange(len(labels)), labels] + 0.01) / (guess + 0.01))
    return bool(gain.mean() * np.sqrt(len(gain)) > _SIGNAL * gain.std())
