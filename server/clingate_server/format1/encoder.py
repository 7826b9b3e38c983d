"""The encoder: pretrained weights plus a bundle's deltas, in int8 on ONNX Runtime."""

import hashlib
import os
import threading
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from cachetools import LRUCache
from safetensors import safe_open

from clingate_server.format1 import graph
from clingate_server.format1.facts import Fact
from clingate_server.format1.tokens import ROLES, WINDOW, Ids, Tokens
from clingate_server.reading import Floats, Ints, Tensors

_LAYER_PARTS = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "output_norm": "output.LayerNorm",
}
# For each kind of unit that can be dropped: the products that write it, and the one that reads it.
_NARROWED = {"channels": (("query", "key", "value"), "output"), "neurons": (("up",), "down")}
# Work is done in runs of about this many tokens, which bounds memory and stays in cache.
_RUN_TOKENS = 1024
# A cache entry's key, tuple, two array headers and dictionary slots.
_OVERHEAD = 700


class Encoded(NamedTuple):
    vector: Floats
    terms: Ints
    tokens: int


def _pretrained(folder: Path) -> dict[str, Floats]:
    """The first layers of the pretrained model, under our names."""
    with safe_open(folder / "model.safetensors", "numpy") as file:
        read = file.get_tensor
        types = read("embeddings.token_type_embeddings.weight")
        weights = {
            "words.weight": read("embeddings.word_embeddings.weight"),
            "positions.weight": read("embeddings.position_embeddings.weight")[1 : WINDOW + 1],
            "roles.weight": types[[0] * len(ROLES)],
        }
        names = {"norm": "embeddings.LayerNorm"} | {
            f"layers.{index}.{ours}": f"encoder.layer.{index}.{theirs}"
            for index in range(graph.LAYERS)
            for ours, theirs in _LAYER_PARTS.items()
        }
        for ours, theirs in names.items():
            weights |= {f"{ours}.{part}": read(f"{theirs}.{part}") for part in ("weight", "bias")}
    return weights


def _narrowed(weights: dict[str, Floats], kept: Tensors) -> dict[str, Floats]:
    """Keeps each layer's attention `channels` and feed-forward `neurons`, and drops the rest."""
    weights = dict(weights)
    for kind, (writers, reader) in _NARROWED.items():
        for index, units in enumerate(kept[kind]):
            layer = f"layers.{index}"
            for name in (f"{layer}.{w}.{part}" for w in writers for part in ("weight", "bias")):
                weights[name] = weights[name][units]
            weights[f"{layer}.{reader}.weight"] = weights[f"{layer}.{reader}.weight"].take(units, 1)
    return weights


def _tuned(folder: Path, tensors: Tensors) -> dict[str, Floats]:
    deltas = {name.removeprefix("encoder."): tensor for name, tensor in tensors.items()}
    weights = _narrowed(_pretrained(folder), deltas)
    for name, weight in weights.items():
        if name == "words.weight":
            # Integer products are exact in float32, so every machine gets the same table.
            basis = deltas["words.basis"].astype(np.float32)
            for start in range(0, len(weight), 2048):
                rows = slice(start, start + 2048)
                change = deltas["words.codes"][rows].astype(np.float32) @ basis
                weight[rows] += change * deltas["words.step"]
        else:
            weight += deltas[f"{name}.delta"] * deltas[f"{name}.step"]
    return weights | {name: value for name, value in deltas.items() if name.endswith(".range")}


def _session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    # The optimiser's fused attention and skip-norm kernels are slower than the plain ones.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Shapes change with every call, so a memory plan for one is never used again.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _size(encoded: Encoded) -> int:
    return encoded.vector.nbytes + encoded.terms.nbytes + _OVERHEAD


class Encoder:
    """Thread-safe. It runs on the caller's thread, and never on a GPU."""

    def __init__(self, folder: Path, tensors: Tensors, cache_bytes: int) -> None:
        self._tokens = Tokens(folder / "tokenizer.json")
        weights = _tuned(folder, tensors)
        self._words = weights["words.weight"]
        self._session = _session(graph.build(weights))
        self._cache = LRUCache[bytes, Encoded](cache_bytes, _size)
        self._lock = threading.Lock()
        # With a secret, a key cannot be matched against the digests of guessed sentences.
        self._secret = os.urandom(16)

    def __call__(self, facts: Sequence[Fact]) -> list[Encoded]:
        """Each fact's vectors and terms, identical to the bit whatever else is in the batch."""
        keys = [self._key(fact) for fact in facts]
        with self._lock:
            known = {key: self._cache[key] for key in keys if key in self._cache}
        missing = {key: fact for key, fact in zip(keys, facts, strict=True) if key not in known}
        fresh = dict(zip(missing, self._encode([*missing.values()]), strict=True))
        with self._lock:
            self._cache.update({k: e for k, e in fresh.items() if _size(e) <= self._cache.maxsize})
        known |= fresh
        return [known[key] for key in keys]

    def _key(self, fact: Fact) -> bytes:
        text = f"{len(fact.context)}:{fact.context}{fact.text}"
        return hashlib.blake2b(text.encode(), key=self._secret, digest_size=16).digest()

    def _encode(self, facts: Sequence[Fact]) -> Iterator[Encoded]:
        tokens, start, total = self._tokens.tokenize(facts), 0, 0
        for end, fact in enumerate(tokens, 1):
            total += len(fact)
            if total >= _RUN_TOKENS or end == len(tokens):
                yield from self._run(tokens[start:end])
                start, total = end, 0

    def _run(self, tokens: Sequence[Ids]) -> list[Encoded]:
        batch = self._tokens.pack(tokens)
        (vectors,) = self._session.run([graph.OUTPUT], graph.inputs(batch, self._words))
        spans = pairwise(accumulate(batch.windows_per_fact, initial=0))
        # Copied, so that a cached fact does not keep its whole batch in memory.
        return [
            Encoded(vectors[start:end, 0].copy(), terms, len(fact))
            for (start, end), terms, fact in zip(spans, batch.terms, tokens, strict=True)
        ]
