"""Builds the encoder's ONNX graph from a bundle's weights, so that a bundle holds no code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from clingate_server.bundles.manifests import Shape
from clingate_server.encoder.tokens import Layout
from clingate_server.reading import Floats, Tensors

OUTPUT = "vectors"
_FUSED = "com.microsoft"
# A token's row of the joint product holds its queries, then its keys, then its values.
_PARTS = 3


class _Graph:
    def __init__(self, shape: Shape, weights: Tensors) -> None:
        self.shape, self.weights = shape, weights
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []
        window, heads = shape.window, shape.heads
        rows = self.op("Mul", self.shaped("grid", 0, 1, window), np.array(_PARTS * heads))
        in_row = np.arange(_PARTS * heads).reshape(_PARTS, heads, 1)
        self._parts = [self.op("Add", rows, part) for part in in_row]
        # For each size of window: what to add to its attention scores to hide the empty places,
        # and the weights that average the others.
        taken = np.tri(window + 1, window, -1, np.float32)
        self._mask = self.op("Gather", np.tile((taken - 1) * 1e4, window)[:, None], "sizes")
        means = taken / np.maximum(taken.sum(1, keepdims=True), 1)
        self.means = self.op("Gather", means[:, None], "sizes")
        self.position = self.op("Mod", "slots", np.array(window))
        start = self.op("Mul", self.op("Sub", "slots", self.position), np.array(heads))
        first_head = self.shaped(self.op("Add", start, self.position), 0, 1)
        self._packed = self.op("Add", first_head, np.arange(heads) * window)

    def op(self, kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def _constant(self, value: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def linear(self, x: str, name: str) -> str:
        # The range was fixed in training. A range taken from the batch would tie facts together.
        integers, steps, bias, (low, high) = (
            self.weights[f"{name}.{part}"] for part in ("weight", "step", "bias", "range")
        )
        scale = np.array((high - low) / 255, np.float32)
        zero = np.array(np.round(-low / scale), np.uint8)
        operands = self.op("QuantizeLinear", x, scale, zero), integers, scale, steps, zero, "", bias
        return self.op("MatMulIntegerToFloat", *operands, domain=_FUSED)

    def norm(self, x: str, skip: str, name: str) -> str:
        scale, shift = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        total = self.op("Add", x, skip)
        return self.op("LayerNormalization", total, scale, shift, epsilon=self.shape.norm_epsilon)

    def shaped(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, np.array(shape, np.int64))

    def attention(self, x: str, name: str) -> str:
        window, heads, size = self.shape.window, self.shape.heads, self.shape.head_size
        # Tokens stay packed for the matrix products. One Gather both pads and transposes them.
        rows = self.shaped(self.linear(x, f"{name}.attend"), -1, size)
        query, key, value = (self.op("Gather", rows, part) for part in self._parts)
        scores = self.op("FusedMatMul", query, key, transB=1, alpha=size**-0.5, domain=_FUSED)
        scores = self.op("Add", self.shaped(scores, 0, heads, -1), self._mask)
        weights = self.op("Softmax", self.shaped(scores, 0, heads, window, window))
        mixed = self.shaped(self.op("MatMul", weights, value), -1, size)
        return self.shaped(self.op("Gather", mixed, self._packed), -1, heads * size)

    def layer(self, x: str, name: str) -> str:
        mixed = self.linear(self.attention(x, name), f"{name}.output")
        x = self.norm(mixed, x, f"{name}.attention_norm")
        wide = self.op("Gelu", self.linear(x, f"{name}.up"), domain=_FUSED)
        return self.norm(self.linear(wide, f"{name}.down"), x, f"{name}.output_norm")


def inputs(batch: Layout, words: Floats) -> dict[str, NDArray[Any]]:
    """What the graph takes for a batch. `words` has a vector for each of its tokens."""
    return {"words": words, "slots": batch.slots, "sizes": batch.window_sizes, "grid": batch.grid}


def build(shape: Shape, weights: Tensors) -> bytes:
    """A graph from packed word vectors to each window's mean state."""
    graph = _Graph(shape, weights)
    x = graph.norm("words", graph.op("Gather", weights["positions"], graph.position), "norm")
    for index in range(shape.layers):
        x = graph.layer(x, f"layers.{index}")
    operands = graph.means, graph.op("Gather", x, "grid")
    graph.nodes.append(helper.make_node("MatMul", operands, [OUTPUT]))
    declare = helper.make_tensor_value_info
    declared = [
        declare("words", TensorProto.FLOAT, ["tokens", shape.width]),
        declare("slots", TensorProto.INT64, ["tokens"]),
        declare("sizes", TensorProto.INT64, ["windows"]),
        declare("grid", TensorProto.INT64, ["windows", shape.window]),
    ]
    outputs = [declare(OUTPUT, TensorProto.FLOAT, ["windows", 1, shape.width])]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "encoder", declared, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)],
        ir_version=9,
    )
    return bytes(model.SerializeToString())
