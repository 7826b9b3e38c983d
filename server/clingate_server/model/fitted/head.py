"""Turns the experts' votes into an estimate. The functions take one state, or many at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clingate_server.bundles.manifests import HeadBundle
from clingate_server.heads.state import State
from clingate_server.model.fitted.experts import SUBJECT, TOKENS, Experts, Votes
from clingate_server.model.fitted.features import features, piece
from clingate_server.model.fitted.stored import checked
from clingate_server.model.unified import Unified
from clingate_server.reading import Estimate, Floats, Query, Tensors
from clingate_text import Fact

POPULATION = "fitted"
# The place of the choice's own odds in `act_features`.
ODDS = 1


def shortness(signs: Floats) -> Floats:
    """From 1 towards 0 as a state grows. An expert's weight slides between two ends with it."""
    return 1 / (1 + np.exp(signs[..., TOKENS, None] - 3.5))  # type: ignore[no-any-return]


def probabilities(votes: Votes, weights: Tensors) -> Floats:
    short, (if_short, if_long) = shortness(votes.signs), weights["mix.weight"]
    logits = ((short * if_short + (1 - short) * if_long)[..., None] * votes.scores).sum(-2)
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)  # type: ignore[no-any-return]


def act_features(votes: Votes, shares: Floats) -> Floats:
    """The odds of the two likeliest options, each expert's view of the choice, and the signs."""
    leading = np.sort(shares)[..., -2:]
    odds = np.log((leading + 1e-4) / (1 - leading + 1e-4))
    chosen = np.take_along_axis(votes.scores, shares.argmax(-1)[..., None, None], -1)[..., 0]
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


def caution(signs: Floats, weights: Tensors) -> NDArray[np.float64]:
    """A short state needs better odds, because its next fact may overturn the answer."""
    settled, power = weights["caution"]
    return np.exp(power * np.maximum(settled - signs[..., TOKENS], 0), dtype=np.float64)  # type: ignore[no-any-return]


class Fitted:
    def __init__(self, bundle: HeadBundle, unified: Unified) -> None:
        self._numbers = checked(bundle, unified.encoder.width).numbers
        self._experts = Experts(bundle.tensors, self._numbers)
        self._weights, self._unified = bundle.tensors, unified

    def texts(self, query: Query) -> Sequence[Fact]:
        return [Fact(query.subject)] if query.subject else []

    def estimate(self, state: State, queries: Sequence[Query]) -> Sequence[Estimate]:
        pieces, weights, estimates = list(map(piece, state.facts, state.encoded)), self._weights, []
        for query in queries:
            votes = self._experts(features(state, pieces, query, self._unified.encoder))
            shares = probabilities(votes, weights)
            known = query.numbers.keys() == {*self._numbers} and in_range(votes.signs, weights)
            estimates.append(
                Estimate(
                    shares.tolist(),
                    float(p_act(votes, shares, weights)),
                    POPULATION if known else None,
                    float(caution(votes.signs, weights)),
                )
            )
        return estimates
