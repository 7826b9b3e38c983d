"""The encoder and its neural heads in torch, for training, and their export to bundle tensors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from clingate_server.model.encoder import NARROWED, narrowed, pretrained
from clingate_server.model.graph import HEAD_SIZE, HEADS, LAYERS, NORM_EPSILON, WIDTH
from clingate_server.model.reading import Ints, Tensors
from clingate_server.model.tokens import ROLES, WINDOW, Batch

_NEURONS = 512
_CHANNELS = HEADS * HEAD_SIZE
_WORD_RANK = 64
_PEAKS = 128
_DROPOUT = 0.15


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, _CHANNELS) for _ in range(3))
        self.output = nn.Linear(_CHANNELS, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, _NEURONS), nn.Linear(_NEURONS, WIDTH)
        self.attention_norm = nn.LayerNorm(WIDTH, NORM_EPSILON)
        self.output_norm = nn.LayerNorm(WIDTH, NORM_EPSILON)

    def forward(self, x: Tensor, grid: Tensor, slots: Tensor, mask: Tensor) -> Tensor:
        query, key, value = (
            part(x).index_select(0, grid).view(-1, WINDOW, HEADS, HEAD_SIZE).transpose(1, 2)
            for part in (self.query, self.key, self.value)
        )
        # Spelled out, because the fused kernel's backward pass is very slow on small windows.
        scores = query @ key.mT * HEAD_SIZE**-0.5
        mixed = (scores + mask).softmax(-1) @ value
        mixed = mixed.transpose(1, 2).reshape(-1, _CHANNELS).index_select(0, slots)
        x = self.attention_norm(x + self.output(mixed))
        return self.output_norm.forward(x + self.down(functional.gelu(self.up(x))))


def _strongest(weights: Tensors, kind: str, count: int, size: int) -> Ints:
    """For each layer, the units of the `count` groups of `size` with the largest weights."""
    (*_, writer), reader = NARROWED[kind]
    strength = np.array(
        [
            np.linalg.norm(weights[f"layers.{index}.{writer}.weight"], axis=1)
            * np.linalg.norm(weights[f"layers.{index}.{reader}.weight"], axis=0)
            for index in range(LAYERS)
        ]
    )
    groups = np.sort(strength.reshape(LAYERS, -1, size).sum(-1).argsort()[:, -count:])
    return np.reshape(groups[..., None] * size + np.arange(size), (LAYERS, -1))


class Student(nn.Module):
    """Two layers of the pretrained model, narrowed, with a low-rank change to its word vectors."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        full = pretrained(folder)
        self.kept = {
            "channels": _strongest(full, "channels", HEADS, HEAD_SIZE),
            "neurons": _strongest(full, "neurons", _NEURONS, 1),
        }
        self.base = narrowed(full, self.kept)
        self.words = nn.Buffer(torch.from_numpy(self.base.pop("words.weight")), persistent=False)
        self.positions, self.roles = nn.Embedding(WINDOW, WIDTH), nn.Embedding(len(ROLES), WIDTH)
        self.norm = nn.LayerNorm(WIDTH, NORM_EPSILON)
        self.layers = nn.ModuleList(_Layer() for _ in range(LAYERS))
        self.load_state_dict({name: torch.tensor(value) for name, value in self.base.items()})
        self.codes = nn.Parameter(torch.zeros(len(self.words), _WORD_RANK))
        self.basis = nn.Parameter(torch.randn(_WORD_RANK, WIDTH) / WIDTH**0.5)

    def forward(self, batch: Batch) -> Tensor:
        """One vector for each window."""
        arrays = *batch[:4], batch.grid.ravel()
        ids, roles, slots, sizes, grid = (torch.tensor(a, device=self.words.device) for a in arrays)
        x = self.words[ids] + functional.embedding(ids, self.codes) @ self.basis
        x = self.norm(x + self.roles(roles) + self.positions(slots % WINDOW))
        if self.training:
            x = x * (torch.rand_like(x[:, :1]) > _DROPOUT)
        mask = (torch.arange(WINDOW).to(sizes) >= sizes[:, None, None, None]) * -1e4
        for layer in self.layers:
            x = layer(x, grid, slots, mask)
        return torch.segment_reduce(x.float(), "mean", lengths=sizes)

    @torch.no_grad()
    def export(self, sample: Sequence[Batch]) -> Tensors:
        """Deltas from the pretrained weights, and the range of each product's input on `sample`."""
        tensors: dict[str, NDArray[Any]] = dict(self.kept)
        state = self.state_dict()
        for name, base in self.base.items():
            delta = state[name].numpy() - base
            tensors[f"{name}.delta"], tensors[f"{name}.step"] = _int8(delta, axis=-1)
        tensors["words.codes"], code_step = _int8(self.codes.numpy(), axis=None)
        tensors["words.basis"], basis_step = _int8(self.basis.numpy(), axis=None)
        tensors["words.step"] = code_step * basis_step
        seen: dict[nn.Module, list[Tensor]] = {}
        products = {
            module: name
            for name, module in self.named_modules()
            if name.endswith(("query", ".output", "up", "down"))
        }
        for module in products:
            module.register_forward_pre_hook(lambda m, x: seen.setdefault(m, []).append(x[0]))
        self.eval()
        for batch in sample:
            self(batch)
        for module, name in products.items():
            ends = np.quantile(torch.cat(seen[module]).numpy(), [1e-6, 1 - 1e-6])
            tensors[f"{name}.range"] = ends.astype(np.float32)
        return {f"encoder.{name}": tensor for name, tensor in tensors.items()}


def _int8(values: NDArray[Any], axis: int | None) -> tuple[NDArray[np.int8], NDArray[Any]]:
    step = np.maximum(np.abs(values).max(axis, keepdims=True), 1e-9) / np.float32(127)
    return np.round(values / step).astype(np.int8), step


class Pooled(NamedTuple):
    summary: Tensor
    outputs: Tensor
    alarm: Tensor


class Pool(nn.Module):
    """Reads a state's windows as a set. `model.evidence` computes the same from its tensors."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        # For each window: how much to attend to it, how alarming it is, and features to max over.
        self.window = nn.Linear(WIDTH, 2 + _PEAKS)
        self.state = nn.Linear(WIDTH + _PEAKS, outputs)

    def forward(self, vectors: Tensor, counts: list[int]) -> Pooled:
        padded = nn.utils.rnn.pad_sequence(list(torch.split(vectors, counts)), batch_first=True)
        absent = torch.arange(padded.shape[1]) >= torch.tensor(counts)[:, None]
        scores = self.window(padded).masked_fill(absent[..., None], -1e4)
        summary = (scores[..., :1].softmax(1) * padded).sum(1)
        peaks = scores[..., 1:].amax(1)
        features = torch.cat([summary, peaks[:, 1:].relu()], 1)
        outputs = self.state(functional.dropout(features, _DROPOUT, self.training))
        return Pooled(summary, outputs, peaks[:, 0])

    def export(self) -> Tensors:
        return {f"pool.{name}": value.numpy().T.copy() for name, value in self.state_dict().items()}
