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


def sufficient_features(state: Outputs) -> Floats:
    spread = _spread(state.choice("specialty"))
    return _vector(state.evidence.summary, [*spread, *state.size, *state.domain[:2], state.outside])


def sufficient(state: Outputs, population: str | None) -> Estimate:
    return yes_no(sigmoid(_score("sufficient", state, sufficient_features(state))), population)


def answer_features(state: Outputs, draft: Outputs, encoder: Encoder) -> Floats:
    terms, subject = state.evidence.terms, draft.evidence
    _, mine, its = np.intersect1d(terms.rows, subject.terms.rows, return_indices=True)
    shared = (terms.values[mine] * subject.terms.values[its])[terms.rows[mine] > 0]
    a, b = encoder.meanings(np.array([state.evidence.summary, subject.summary]))
    routes = state.choice("specialty"), draft.choice("specialty")
    match = [float(a @ b), math.log(sum(map(mul, *routes)) + 1e-2), float(shared.sum())]
    return _vector(
        subject.summary, sufficient_features(state), match, _spread(routes[1]), draft.size[1:]
    )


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
