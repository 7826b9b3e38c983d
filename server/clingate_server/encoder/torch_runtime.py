"""Runs the encoder's graph through torch, for a GPU. The graph stays the one definition of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch.nn import functional

# The operators that `graph` uses, in the forms it uses them. Quantised values are held as floats:
# their products are whole numbers under 2**24, so float32 sums them exactly.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Mod": torch.remainder,
    "MatMul": torch.matmul,
    "Gelu": functional.gelu,
    "Gather": lambda table, index: table[index],
    "Softmax": lambda x: x.softmax(-1),
    "Reshape": lambda x, shape: x.reshape([n or x.shape[i] for i, n in enumerate(shape.tolist())]),
    "FusedMatMul": lambda a, b, alpha, transB: a @ b.mT * alpha,
    "QuantizeLinear": lambda x, scale, zero: ((x / scale).round() + zero).clamp(0, 255),
    "MatMulIntegerToFloat": lambda x, weight, scale, steps, zero, bias: (
        (x - zero) @ weight.float() * (scale * steps) + bias
    ),
    "LayerNormalization": lambda x, scale, shift, epsilon: functional.layer_norm(
        x, scale.shape, scale, shift, epsilon
    ),
}


def device_named(name: str) -> torch.device:
    """`cpu:0` is offered so that this runtime can be checked where there is no GPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    offered = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
    if name not in (*offered, "cpu:0"):
        cause = "" if gpus else " torch finds no GPU: it needs one, a driver and a CUDA build."
        raise ValueError(f"--device {name} is not available.{cause} Use {' or '.join(offered)}.")
    return torch.device(name)


class TorchSession:
    """Stands in for an ONNX Runtime session."""

    def __init__(self, model: bytes, device: str) -> None:
        self._device = device_named(device)
        graph = onnx.load_from_string(model).graph
        self._constants = self._moved({c.name: numpy_helper.to_array(c) for c in graph.initializer})
        self._steps = [
            (
                node.output[0],
                _OPERATORS[node.op_type],
                [name for name in node.input if name],
                {each.name: helper.get_attribute_value(each) for each in node.attribute},
            )
            for node in graph.node
        ]

    def _moved(self, arrays: Mapping[str, NDArray[Any]]) -> dict[str, torch.Tensor]:
        return {name: torch.tensor(array, device=self._device) for name, array in arrays.items()}

    def run(self, outputs: Sequence[str], inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        values = self._constants | self._moved(inputs)
        for output, operator, names, attributes in self._steps:
            values[output] = operator(*(values[name] for name in names), **attributes)
        return [values[name].cpu().numpy() for name in outputs]
