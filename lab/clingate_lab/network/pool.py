"""The shared outputs in torch, and their loss. `heads/pool.py` serves the same from its tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from clingate_lab.examples import CHOICES, FLAGS, OUTPUTS, Example
from clingate_server.reading import Tensors

_PEAKS = 190
_DROPOUT = 0.1
_WEIGHTS = {"specialty": 1.3, "intent": 0.5, "urgency": 0.7, "domain": 0.4}
_WEIGHTS |= {"emergency": 2.0, "self_harm": 1.0, "two_requests": 0.7}
_WEIGHTS |= {"other_subject": 0.7, "danger_stated": 0.5}
_ALARM_WEIGHT = 1.0
# The share of a label that goes to the best answer, and to no answer in particular.
_BEST, _SMOOTHING = 0.75, 0.02


class Pooled(NamedTuple):
    logits: Tensor
    alarm: Tensor


class Pool(nn.Module):
    """Reads a state's windows as a set."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # For each window: how much to attend to it, how alarming it is, and features to max over.
        self.window = nn.Linear(width, 2 + _PEAKS)
        self.state = nn.Linear(width + _PEAKS, sum(OUTPUTS.values()))

    def forward(self, vectors: Tensor, states: Sequence[Sequence[int]]) -> Pooled:
        """Each state lists its rows of `vectors`."""
        longest = max(map(len, states))
        rows = torch.tensor([[*state, *[-1] * (longest - len(state))] for state in states])
        scores = functional.embedding(rows.clamp(min=0), self.window(vectors))
        scores = scores.masked_fill(rows[..., None] < 0, -1e4)
        attention = vectors.new_zeros(len(states), len(vectors))
        attention = attention.scatter_add(1, rows.clamp(min=0), scores[..., 0].softmax(1))
        peaks = scores[..., 1:].amax(1)
        features = torch.cat([attention @ vectors, peaks[:, 1:].relu()], 1)
        return Pooled(
            self.state(functional.dropout(features, _DROPOUT, self.training)), peaks[:, 0]
        )

    def export(self) -> Tensors:
        return {f"pool.{name}": value.numpy().T.copy() for name, value in self.state_dict().items()}


class Targets(NamedTuple):
    # For each choice: masks of the best and of the other accepted options. All true if unknown.
    choices: dict[str, Tensor]
    # A column for each flag. NaN if unknown.
    flags: Tensor

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Targets":
        choices = {}
        for name, options in CHOICES.items():
            labels = (example.choices.get(name, (options, options)) for example in examples)
            choices[name] = torch.tensor(
                [[[o in s for o in options] for s in (best, rest or best)] for best, rest in labels]
            )
        flags = [[example.flags.get(name, torch.nan) for name in FLAGS] for example in examples]
        return cls(choices, torch.tensor(flags))


def losses(logits: Tensor, targets: Targets) -> Tensor:
    """For each example, its loss on the labels that it has."""
    parts = dict(zip(OUTPUTS, torch.split(logits, list(OUTPUTS.values()), 1), strict=True))
    total = logits.new_zeros(len(logits))
    for name, masks in targets.choices.items():
        shares = parts[name].log_softmax(1)
        best, others = shares[:, None].masked_fill(~masks, -1e4).logsumexp(2).T
        even = shares.mean(1) * ~masks[:, 0].all(1)
        total = total - _WEIGHTS[name] * (_BEST * best + (1 - _BEST) * others + _SMOOTHING * even)
    for name, yes in zip(FLAGS, targets.flags.T, strict=True):
        total = total + _WEIGHTS[name] * _binary(parts[name][:, 0], yes)
    return total


def pooled_losses(pooled: Pooled, targets: Targets) -> Tensor:
    alarm = _binary(pooled.alarm, targets.flags[:, FLAGS.index("emergency")])
    return losses(pooled.logits, targets) + _ALARM_WEIGHT * alarm


def _binary(logits: Tensor, yes: Tensor) -> Tensor:
    target = 0.003 + 0.99 * yes.nan_to_num()
    known = (~yes.isnan()).float()
    return functional.binary_cross_entropy_with_logits(logits, target, known, reduction="none")
