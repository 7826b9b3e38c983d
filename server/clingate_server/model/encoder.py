"""The served encoder: pretrained weights plus a bundle's deltas, in int8 on ONNX Runtime."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors import safe_open

from clingate_server.model import graph
from clingate_server.model.download import TOKENIZER, WEIGHTS
from clingate_server.model.reading import Encoded, Floats, Tensors
from clingate_server.model.tokens import ROLES, WINDOW, Ids, Tokens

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
NARROWED = {"channels": (("query", "key", "value"), "output"), "neurons": (("up",), "down")}
# Work is done in runs of about this many tokens, which bounds memory and stays in cache.
# It is enough that a run's fixed cost is small, and few enough that nobody waits long for a core.
_RUN_TOKENS, _GPU_RUN_TOKENS = 1024, 8192
# A run is too little work to share among more.
_MAX_THREADS = 4


def pretrained(folder: Path) -> dict[str, Floats]:
    """The first layers of the pretrained model, under our names."""
    with safe_open(folder / WEIGHTS, "numpy") as file:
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


def narrowed(weights: dict[str, Floats], kept: Tensors) -> dict[str, Floats]:
    """Keeps each layer's attention `channels` and feed-forward `neurons`, and drops the rest."""
    weights = dict(weights)
    for kind, (writers, reader) in NARROWED.items():
        for index, units in enumerate(kept[kind]):
            layer = f"layers.{index}"
            for name in (f"{layer}.{w}.{part}" for w in writers for part in ("weight", "bias")):
                weights[name] = weights[name][units]
            weights[f"{layer}.{reader}.weight"] = weights[f"{layer}.{reader}.weight"].take(units, 1)
    return weights


def _tuned(folder: Path, tensors: Tensors) -> dict[str, Floats]:
    deltas = {name.removeprefix("encoder."): tensor for name, tensor in tensors.items()}
    weights = narrowed(pretrained(folder), deltas)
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


def _session(model: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    # The optimiser's fused attention and skip-norm kernels are slower than the plain ones.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Shapes change with every call, so a memory plan for one is never used again.
    options.enable_mem_pattern = False
    # Spin within a run, but leave the cores to the transport between runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Encoder:
    def __init__(
        self, folder: Path, tensors: Tensors, threads: int = 1, device: str = "cpu"
    ) -> None:
        self.tokens = Tokens(folder / TOKENIZER)
        weights = _tuned(folder, tensors)
        self.words = weights["words.weight"]
        model = graph.build(weights)
        self.run_tokens = _RUN_TOKENS if device == "cpu" else _GPU_RUN_TOKENS
        if device == "cpu":
            self._narrow = _session(model, 1)
            self._wide = (
                _session(model, min(threads, _MAX_THREADS)) if threads > 1 else self._narrow
            )
        else:
            from clingate_server.model.torch_runtime import TorchSession

            self._narrow = self._wide = TorchSession(model, device)

    def encode(self, tokens: Sequence[Ids], alone: bool = True) -> list[Encoded]:
        """Each fact's vectors and terms, identical to the bit whatever else is in the batch.

        A call that is `alone` spreads over the cores. That is quicker, but takes more CPU.
        """
        session = self._wide if alone else self._narrow
        encoded, start, total = [], 0, 0
        for end, fact in enumerate(tokens, 1):
            total += len(fact)
            if total >= self.run_tokens or end == len(tokens):
                encoded += self._run(session, tokens[start:end])
                start, total = end, 0
        return encoded

    def _run(self, session: onnxruntime.InferenceSession, tokens: Sequence[Ids]) -> list[Encoded]:
        batch = self.tokens.pack(tokens)
        (vectors,) = session.run([graph.OUTPUT], graph.inputs(batch, self.words))
        spans = pairwise(accumulate(batch.windows_per_fact, initial=0))
        # Copied, so that a cached fact does not keep its whole batch in memory.
        return [
            Encoded(vectors[start:end, 0].copy(), terms, len(fact))
            for (start, end), terms, fact in zip(spans, batch.terms, tokens, strict=True)
        ]
