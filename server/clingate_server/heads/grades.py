"""`sufficient` and `answer_ok`: linear models of whether an LLM's diagnosis is right.

Each `*_features` function is the input of the weights of the same name, in training as here.
"""

import math
from operator import mul

import numpy as np

from clingate_server.encoder.encoder import Encoder
from clingate_server.heads.odds import logit, sigmoid
from clingate_server.heads.outputs import Outputs
from clingate_server.reading import Estimate, Floats

# Nearly every opening line has fewer tokens than this, as a logarithm, and nearly every case more.
_OPENING_SIZE, _OPENING_EDGE = 4.1, 6.0
# Few recorded interviews are longer.
_MOST_TURNS = 16


def yes_no(yes: float, population: str | None) -> Estimate:
    return Estimate([1 - yes, yes], max(yes, 1 - yes), population)


def _vector(*parts: Floats | list[float]) -> Floats:
    return np.concatenate(parts, dtype=np.float32)


def _spread(specialty: list[float]) -> list[float]:
    """The top probability's logit, its lead over the second, and the normalised entropy."""
    *_, second, top = sorted(specialty)
    entropy = -sum([p * math.log(p + 1e-9) for p in specialty])
    return [logit(top), top - second, entropy / math.log(len(specialty))]


def _score(name: str, state: Outputs, features: Floats) -> float:
    weights = state.weights
    lexical = state.evidence.terms.dot(weights[f"{name}.terms"])
    return float((features @ weights[f"{name}.weight"] + weights[f"{name}.bias"] + lexical)[0])


def _by_kind(state: Outputs, numbers: list[float]) -> list[float]:
    """The numbers again for an opening line and for a note, where they weigh differently."""
    opening = sigmoid(_OPENING_EDGE * (_OPENING_SIZE - state.size[1]))
    kinds = opening, (1 - opening) * state.domain[0]
    return [kind * number for kind in kinds for number in numbers]


def _numbers(state: Outputs) -> list[float]:
    return [*_spread(state.choice("specialty")), *state.size, *state.domain[:2], state.outside]


def sufficient_features(state: Outputs) -> Floats:
    numbers = _numbers(state)
    return _vector(state.evidence.summary, numbers, _by_kind(state, [1, *numbers[:5]]))


def stop_features(state: Outputs, turns: int) -> Floats:
    turns = min(turns, _MOST_TURNS)
    return _vector(state.evidence.summary, [turns, math.log(turns), *_numbers(state)])


def sufficient(state: Outputs, turns: int | None, population: str | None) -> Estimate:
    """The probabilities are of a right diagnosis. In an interview of `turns`, "no" replaces the
    LLM's choice to ask on, so it is wrong only if the LLM would also have stopped here."""
    yes = sigmoid(_score("sufficient", state, sufficient_features(state)))
    estimate = yes_no(yes, population)
    if turns is None or yes > 0.5:
        return estimate
    stops = stop_features(state, turns) @ state.weights["stop.weight"] + state.weights["stop.bias"]
    return estimate._replace(p_act=1 - yes * sigmoid(float(stops[0])))


def answer_features(state: Outputs, draft: Outputs, encoder: Encoder) -> Floats:
    terms, subject = state.evidence.terms, draft.evidence
    _, mine, its = np.intersect1d(terms.rows, subject.terms.rows, return_indices=True)
    shared = (terms.values[mine] * subject.terms.values[its])[terms.rows[mine] > 0]
    a, b = encoder.meanings(np.array([state.evidence.summary, subject.summary]))
    routes = state.choice("specialty"), draft.choice("specialty")
    match = [float(a @ b), math.log(sum(map(mul, *routes)) + 1e-2), float(shared.sum())]
    numbers = [*match, *_spread(routes[1]), draft.size[1]]
    return _vector(subject.summary, sufficient_features(state), numbers, _by_kind(state, numbers))


def answer_ok(
    state: Outputs, draft: Outputs, encoder: Encoder, claimed: float | None, population: str | None
) -> Estimate:
    weights = state.weights
    score = _score("answer", state, answer_features(state, draft, encoder))
    score += float(draft.evidence.terms.dot(weights["answer.draft_terms"])[0])
    if claimed is None:
        return yes_no(sigmoid(score), population)
    # No certificate covers a caller's claim, so it may withhold an act but never earn one.
    yes = sigmoid(
        float(([score, claimed] @ weights["claimed.weight"] + weights["claimed.bias"])[0])
    )
    estimate = yes_no(yes, population)
    return estimate._replace(p_act=min(estimate.p_act, sigmoid(score if yes > 0.5 else -score)))
