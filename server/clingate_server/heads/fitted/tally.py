"""Turns the experts' votes into an estimate. The functions take one state, or many at once."""

import numpy as np
from numpy.typing import NDArray

from clingate_server.heads.fitted.experts import SUBJECT, TOKENS, Votes
from clingate_server.reading import Floats, Tensors

# The place of the choice's own odds in `act_features`.
ODDS = 1


def shortness(signs: Floats) -> Floats:
    """From 1 towards 0 as a state grows. An expert's weight slides between two ends with it."""
    return 1 / (1 + np.exp(signs[..., TOKENS, None] - 3.5))  # type: ignore[no-any-return]


def logits(votes: Votes, weights: Tensors) -> Floats:
    short, (if_short, if_long) = shortness(votes.signs), weights["mix.weight"]
    return ((short * if_short + (1 - short) * if_long)[..., None] * votes.scores).sum(-2)  # type: ignore[no-any-return]


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)  # type: ignore[no-any-return]


def probabilities(votes: Votes, weights: Tensors) -> Floats:
    return softmax(logits(votes, weights))


def _odds(shares: Floats) -> Floats:
    return np.log((shares + 1e-4) / (1 - shares + 1e-4))


def _of_choice(table: Floats, shares: Floats) -> Floats:
    return np.take_along_axis(table, shares.argmax(-1)[..., None, None], -1)[..., 0]


def act_features(votes: Votes, shares: Floats) -> Floats:
    """The odds of the two likeliest options, each expert's view of the choice, and the signs."""
    odds, chosen = _odds(np.sort(shares)[..., -2:]), _of_choice(votes.scores, shares)
    behind = votes.scores.max(-1) - chosen
    return np.concatenate([odds, chosen, behind, votes.signs[..., :SUBJECT]], -1)


def p_act(votes: Votes, shares: Floats, weights: Tensors) -> NDArray[np.float64]:
    choice = shares.argmax(-1)
    logit = (act_features(votes, shares) * weights["act.weight"][choice]).sum(-1)
    logit = logit + weights["act.bias"][choice]
    return 0.5 + 0.5 * np.tanh(np.clip(logit, -30, 30, dtype=np.float64) / 2)  # type: ignore[no-any-return]


def in_range(signs: Floats, weights: Tensors) -> NDArray[np.bool_]:
    """Whether every sign has a value that fitted cases of about this length had."""
    high = weights["domain.high"][weights["domain.bands"].searchsorted(signs[..., TOKENS])]
    return ((weights["domain.low"] <= signs) & (signs <= high)).all(-1)  # type: ignore[return-value]


def resemblance(likeness: Floats, shares: Floats) -> Floats:
    """The choice's odds, and the state's likeness to the cases of that option."""
    return np.concatenate([_odds(shares.max(-1, keepdims=True)), _of_choice(likeness, shares)], -1)


def familiarity(likeness: Floats, shares: Floats, weights: Tensors) -> Floats:
    """Below 0, the state may have a label that the data lacked."""
    return resemblance(likeness, shares) @ weights["unseen.weight"] - weights["unseen.cut"][0]  # type: ignore[no-any-return]


def known(votes: Votes, shares: Floats, weights: Tensors) -> NDArray[np.bool_]:
    return in_range(votes.signs, weights) & (familiarity(votes.likeness, shares, weights) >= 0)


def caution(signs: Floats, weights: Tensors) -> NDArray[np.float64]:
    """A short state needs better odds, because its next turn may overturn the answer."""
    settled, power = weights["caution"]
    return np.exp(power * np.maximum(settled - signs[..., TOKENS], 0), dtype=np.float64)  # type: ignore[no-any-return]
