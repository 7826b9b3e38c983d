"""Losses on logits against target distributions. All of them favour calibrated probabilities."""

from collections.abc import Callable

import torch
from torch import Tensor

Objective = Callable[[Tensor, Tensor, bool], Tensor]

_GROUP = 16
_EXPLORATION = 0.3


def _reward(logits: Tensor, target: Tensor, ordered: bool) -> Tensor:
    """The log and spherical scores, less the ranked-probability score if options have an order."""
    p = logits.softmax(-1)
    reward = (target * logits.log_softmax(-1)).sum(-1) + (target * p).sum(-1) / p.norm(dim=-1)
    if ordered:
        reward = reward - (p - target).cumsum(-1).square().sum(-1) / (p.shape[-1] - 1)
    return reward  # type: ignore[no-any-return]


def log(logits: Tensor, target: Tensor, ordered: bool) -> Tensor:
    return -(target * logits.log_softmax(-1)).sum(-1)


def scores(logits: Tensor, target: Tensor, ordered: bool) -> Tensor:
    """RLCD's reward, maximised directly."""
    return -_reward(logits, target, ordered)


def rlcd(logits: Tensor, target: Tensor, ordered: bool) -> Tensor:
    """REINFORCE: report a group of noisy distributions, and move towards the better scored."""
    reports = logits.detach() + _EXPLORATION * torch.randn(_GROUP, *logits.shape)
    rewards = _reward(reports, target, ordered)
    advantages = (rewards - rewards.mean(0)) * _GROUP / (_GROUP - 1)
    log_density = -(reports - logits).square().sum(-1) / (2 * _EXPLORATION**2)
    return -(advantages * log_density).mean(0)


OBJECTIVES: dict[str, Objective] = {"log": log, "scores": scores, "rlcd": rlcd}
