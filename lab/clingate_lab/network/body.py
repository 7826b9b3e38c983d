"""The encoder in torch, from the pretrained weights to a bundle's tensors."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from clingate_server.bundles.download import TOKENIZER, WEIGHTS
from clingate_server.bundles.manifests import Shape
from clingate_server.encoder.tokens import Batch

PRETRAINED = Shape(
    layers=6, width=384, heads=12, head_size=32, neurons=1536, window=32, overlap=5,
    norm_epsilon=1e-12,
)  # fmt: skip
_THEIR_NAMES = {
    "attend": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "output": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "up": ["intermediate.dense"],
    "down": ["output.dense"],
    "output_norm": ["output.LayerNorm"],
}
# Weights take 7 bits: with 8, AVX2 integer products saturate and results vary by processor.
_WEIGHT_STEPS = 63
_WORD_DROPOUT = 0.08


def vocabulary(folder: Path) -> list[str]:
    ids: dict[str, int] = json.loads((folder / TOKENIZER).read_bytes())["model"]["vocab"]
    return sorted(ids, key=ids.__getitem__)


class Layout(NamedTuple):
    """A batch's places, as attention needs them."""

    grid: Tensor
    slots: Tensor
    mask: Tensor


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, channels = shape, shape.heads * shape.head_size
        self.attend = nn.Linear(shape.width, 3 * channels)
        self.output = nn.Linear(channels, shape.width)
        self.up = nn.Linear(shape.width, shape.neurons)
        self.down = nn.Linear(shape.neurons, shape.width)
        self.attention_norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.output_norm = nn.LayerNorm(shape.width, shape.norm_epsilon)

    def mixed(self, x: Tensor, layout: Layout) -> Tensor:
        window, heads, size = self.shape.window, self.shape.heads, self.shape.head_size
        rows = self.attend(x).index_select(0, layout.grid).view(-1, window, 3, heads, size)
        query, key, value = rows.permute(2, 0, 3, 1, 4).contiguous()
        # Spelled out, because the fused kernel's backward pass is very slow on small windows.
        mixed: Tensor = (query @ key.mT * size**-0.5 + layout.mask).softmax(-1) @ value
        return mixed.transpose(1, 2).reshape(-1, heads * size).index_select(0, layout.slots)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        x = self.attention_norm(x + self.output(self.mixed(x, layout)))
        return self.output_norm.forward(x + self.down(functional.gelu(self.up(x))))


class Body(nn.Module):
    def __init__(self, shape: Shape, words: int) -> None:
        super().__init__()
        self.shape = shape
        self.words = nn.Embedding(words, shape.width, sparse=True)
        self.positions = nn.Parameter(torch.zeros(shape.window, shape.width))
        self.norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))

    @classmethod
    def pretrained(cls, folder: Path) -> Self:
        theirs = load_file(folder / WEIGHTS)
        places = theirs["embeddings.position_embeddings.weight"][: PRETRAINED.window]
        weights = {
            "words.weight": theirs["embeddings.word_embeddings.weight"],
            "positions": places + theirs["embeddings.token_type_embeddings.weight"][0],
        }
        for part in ("weight", "bias"):
            weights[f"norm.{part}"] = theirs[f"embeddings.LayerNorm.{part}"]
            for index in range(PRETRAINED.layers):
                for ours, names in _THEIR_NAMES.items():
                    found = [theirs[f"encoder.layer.{index}.{name}.{part}"] for name in names]
                    weights[f"layers.{index}.{ours}.{part}"] = torch.cat(found)
        body = cls(PRETRAINED, len(weights["words.weight"]))
        body.load_state_dict(weights)
        return body.eval()

    def embedded(self, batch: Batch) -> tuple[Tensor, Layout]:
        arrays = batch.ids, batch.slots, batch.window_sizes, batch.grid.ravel()
        ids, slots, sizes, grid = (torch.tensor(a, device=self.positions.device) for a in arrays)
        words = self.words(ids)
        if self.training:
            words = words * (torch.rand_like(words[:, :1]) > _WORD_DROPOUT)
        x = self.norm(words + self.positions[slots % self.shape.window])
        mask = (torch.arange(self.shape.window).to(sizes) >= sizes[:, None, None, None]) * -1e4
        return x, Layout(grid, slots, mask)

    def forward(self, batch: Batch) -> Tensor:
        """One vector for each window."""
        x, layout = self.embedded(batch)
        for layer in self.layers:
            x = layer(x, layout)
        sizes = torch.tensor(batch.window_sizes, device=x.device)
        sums = x.new_zeros(len(sizes), x.shape[1]).index_add(
            0, layout.slots // self.shape.window, x
        )
        return sums / sizes[:, None]

    @torch.no_grad()
    def export(self, sample: Sequence[Batch]) -> dict[str, NDArray[Any]]:
        """The weights as they are served, and the range of each product's input on `sample`."""
        tensors = {name: value.numpy().copy() for name, value in self.state_dict().items()}
        tensors["words.weight"], tensors["words.step"] = _rounded(tensors["words.weight"], 127)
        products = {m: name for name, m in self.named_modules() if isinstance(m, nn.Linear)}
        seen: dict[nn.Module, list[Tensor]] = {module: [] for module in products}
        hooks = [m.register_forward_pre_hook(lambda m, x: seen[m].append(x[0])) for m in products]
        self.eval()
        for batch in sample:
            self(batch)
        for hook in hooks:
            hook.remove()
        for module, name in products.items():
            integers, steps = _rounded(tensors[f"{name}.weight"], _WEIGHT_STEPS)
            tensors[f"{name}.weight"], tensors[f"{name}.step"] = integers.T.copy(), steps[:, 0]
            ends = np.quantile(torch.cat(seen[module]).numpy(), [1e-6, 1 - 1e-6])
            tensors[f"{name}.range"] = ends.astype(np.float32)
        return tensors


def _rounded(rows: NDArray[Any], steps: int) -> tuple[NDArray[np.int8], NDArray[Any]]:
    step = np.maximum(np.abs(rows).max(1, keepdims=True), 1e-9) / np.float32(steps)
    return np.round(rows / step).astype(np.int8), step
