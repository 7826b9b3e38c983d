"""Runs graphs on ONNX Runtime, on the caller's thread alone."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from clingate_server.reading import Floats


def session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # The optimiser's fused attention and skip-norm kernels are slower than the plain ones.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Shapes change with every call, so a memory plan for one is never used again.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Linear:
    """`rows @ weight + bias`, for a large weight that every request uses.

    numpy would give a product of this size to BLAS's threads, which then spin for tens of
    milliseconds on the cores that the encoder and other callers need.
    """

    def __init__(self, weight: Floats, bias: Floats) -> None:
        declare = helper.make_tensor_value_info
        graph = helper.make_graph(
            [helper.make_node("Gemm", ["rows", "weight", "bias"], ["product"])],
            "linear",
            [declare("rows", TensorProto.FLOAT, ["count", len(weight)])],
            [declare("product", TensorProto.FLOAT, ["count", len(bias)])],
            [numpy_helper.from_array(weight, "weight"), numpy_helper.from_array(bias, "bias")],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
        self._session = session(model.SerializeToString())

    def __call__(self, rows: Floats) -> Floats:
        given = np.asarray(rows, np.float32).reshape(-1, rows.shape[-1])
        (product,) = self._session.run(["product"], {"rows": given})
        return product.reshape(*rows.shape[:-1], product.shape[1])  # type: ignore[no-any-return]
