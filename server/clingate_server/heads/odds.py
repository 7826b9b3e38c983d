"""Between logits and probabilities. On a few numbers, Python is quicker than a call to numpy."""

import math

import numpy as np

from clingate_server.reading import Floats


def softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()  # type: ignore[no-any-return]


def shares(logits: list[float]) -> list[float]:
    top = max(logits)
    weights = [math.exp(value - top) for value in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


def logit(p: float) -> float:
    return math.log((p + 1e-4) / (1 - p + 1e-4))
