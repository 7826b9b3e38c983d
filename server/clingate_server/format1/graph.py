"""Builds the encoder's ONNX graph from a bundle's weights, so that a bundle holds no code."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from clingate_server.format1.tokens import TAKEN, WINDOW, Batch
from clingate_server.reading import Floats

LAYERS, WIDTH, HEADS, HEAD_SIZE = 2, 384, 6, 32
NORM_EPSILON = 1e-12
OUTPUT = "vectors"
# Weights take 7 bits: with 8, AVX2 integer products saturate and results vary by processor.
_WEIGHT_STEPS = 63
_FUSED = "com.microsoft"
_PARTS = ("query", "key", "value")
_PRODUCT_ROWS = len(_PARTS) * HEADS
# Where each head lies in a token's row of the joint product, and in a window.
_IN_ROW = np.arange(_PRODUCT_ROWS).reshape(-1, HEADS, 1)
_IN_WINDOW = np.arange(HEADS) * WINDOW
# For each size of window: what to add to its attention scores to hide the empty places, and the
# weights that average the others.
_TAKEN = TAKEN.astype(np.float32)
_MASKS = np.tile((_TAKEN - 1) * 1e4, WINDOW)[:, None]
_MEANS = (_TAKEN / np.maximum(_TAKEN.sum(1, keepdims=True), 1))[:, None]


class _Graph:
    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self.weights = weights
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []
        rows = self.op("Mul", self.shaped("grid", 0, 1, WINDOW), np.array(_PRODUCT_ROWS))
        self._parts = [self.op("Add", rows, in_row) for in_row in _IN_ROW]
        self._mask = self.op("Gather", _MASKS, "sizes")
        self.position = self.op("Mod", "slots", np.array(WINDOW))
        start = self.op("Mul", self.op("Sub", "slots", self.position), np.array(HEADS))
        self._packed = self.op(
            "Add", self.shaped(self.op("Add", start, self.position), 0, 1), _IN_WINDOW
        )

    def op(self, kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def _constant(self, value: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def linear(self, x: str, *names: str) -> str:
        """The products of these names, side by side."""
        # The range was fixed in training. A range taken from the batch would tie facts together.
        low, high = self.weights[f"{names[0]}.range"]
        scale = np.array((high - low) / 255, np.float32)
        zero = np.array(np.round(-low / scale), np.uint8)
        weight, bias = (
            np.concatenate([self.weights[f"{name}.{part}"] for name in names]).T
            for part in ("weight", "bias")
        )
        steps = np.abs(weight).max(0) / np.float32(_WEIGHT_STEPS)
        integers = np.round(weight / steps).astype(np.int8)
        operands = self.op("QuantizeLinear", x, scale, zero), integers, scale, steps, zero, "", bias
        return self.op("MatMulIntegerToFloat", *operands, domain=_FUSED)

    def norm(self, x: str, skip: str, name: str) -> str:
        scale, shift = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        total = self.op("Add", x, skip)
        return self.op("LayerNormalization", total, scale, shift, epsilon=NORM_EPSILON)

    def shaped(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, np.array(shape, np.int64))

    def attention(self, x: str, name: str) -> str:
        # Tokens stay packed for the matrix products. One Gather both pads and transposes them.
        heads = self.shaped(self.linear(x, *(f"{name}.{part}" for part in _PARTS)), -1, HEAD_SIZE)
        query, key, value = (self.op("Gather", heads, part) for part in self._parts)
        scores = self.op("FusedMatMul", query, key, transB=1, alpha=HEAD_SIZE**-0.5, domain=_FUSED)
        scores = self.op("Add", self.shaped(scores, 0, HEADS, -1), self._mask)
        weights = self.op("Softmax", self.shaped(scores, 0, HEADS, WINDOW, WINDOW))
        mixed = self.shaped(self.op("MatMul", weights, value), -1, HEAD_SIZE)
        return self.shaped(self.op("Gather", mixed, self._packed), -1, HEADS * HEAD_SIZE)

    def layer(self, x: str, name: str) -> str:
        mixed = self.linear(self.attention(x, name), f"{name}.output")
        x = self.norm(mixed, x, f"{name}.attention_norm")
        wide = self.op("Gelu", self.linear(x, f"{name}.up"), domain=_FUSED)
        return self.norm(self.linear(wide, f"{name}.down"), x, f"{name}.output_norm")


def inputs(batch: Batch, words: Floats) -> dict[str, NDArray[Any]]:
    """What the graph takes for a batch. `words` is the table of word vectors."""
    return {
        "words": words.take(batch.ids, 0),
        "roles": batch.roles,
        "slots": batch.slots,
        "sizes": batch.window_sizes,
        "grid": batch.grid,
    }


def build(weights: Mapping[str, Floats]) -> bytes:
    """A graph from packed word vectors to each window's mean state."""
    graph = _Graph(weights)
    places = (weights["roles.weight"][:, None] + weights["positions.weight"]).reshape(-1, WIDTH)
    place = graph.op("Add", graph.op("Mul", "roles", np.array(WINDOW)), graph.position)
    x = graph.norm("words", graph.op("Gather", places, place), "norm")
    for index in range(LAYERS):
        x = graph.layer(x, f"layers.{index}")
    operands = graph.op("Gather", _MEANS, "sizes"), graph.op("Gather", x, "grid")
    graph.nodes.append(helper.make_node("MatMul", operands, [OUTPUT]))
    declare = helper.make_tensor_value_info
    declared = [
        declare("words", TensorProto.FLOAT, ["tokens", WIDTH]),
        declare("roles", TensorProto.INT64, ["tokens"]),
        declare("slots", TensorProto.INT64, ["tokens"]),
        declare("sizes", TensorProto.INT64, ["windows"]),
        declare("grid", TensorProto.INT64, ["windows", WINDOW]),
    ]
    outputs = [declare(OUTPUT, TensorProto.FLOAT, ["windows", 1, WIDTH])]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "encoder", declared, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)],
        ir_version=9,
    )
    return bytes(model.SerializeToString())
