"""Fits linear heads to soft targets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from clingate_lab.objectives import Objective
from clingate_server.heads.pool import Terms
from clingate_server.reading import Floats

_STEPS = 200


def term_matrix(states: Sequence[Terms], width: int) -> Any:
    starts = np.cumsum([0, *(len(terms.rows) for terms in states)])
    rows, values = (np.concatenate(parts) for parts in zip(*states, strict=True))
    matrix = sparse.csr_array((values, rows, starts), (len(states), width))
    # Row 0 gathers the unseen terms, which say nothing about any answer.
    matrix.data[rows == 0] = 0
    return matrix


def fit_options(
    features: Any, targets: Floats, weights: Floats, l2: float, objective: Objective
) -> tuple[Floats, Floats]:
    """Weights and biases that give a logit for each option, from sparse features."""
    weight = torch.zeros(features.shape[1], targets.shape[1])
    bias = torch.zeros(targets.shape[1])
    optimizer = torch.optim.Adam([weight, bias], 0.2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    transposed, ordered = features.T.tocsr(), targets.shape[1] == 2
    for _ in range(_STEPS):
        logits = (torch.from_numpy(features @ weight.numpy()) + bias).requires_grad_()
        losses = objective(logits, torch.from_numpy(targets), ordered)
        (gradient,) = torch.autograd.grad(losses @ torch.from_numpy(weights), logits)
        weight.grad = torch.from_numpy(transposed @ gradient.numpy()) + l2 * weight
        bias.grad = gradient.sum(0)
        optimizer.step()
        schedule.step()
    return weight.numpy(), bias.numpy()


def fit_yes_no(features: Any, yes: Floats, weights: Floats, l2: float) -> tuple[Floats, Floats]:
    """Logistic regression on a probability of yes: each row counts partly for either side."""
    stack = sparse.vstack if sparse.issparse(features) else np.vstack
    shares = np.concatenate([weights * yes, weights * (1 - yes)])
    kept = np.flatnonzero(shares)
    model = LogisticRegression(C=1 / l2, max_iter=1000)
    model.fit(stack([features, features])[kept], kept < len(yes), shares[kept])
    return model.coef_.T.astype(np.float32), model.intercept_.astype(np.float32)
