"""Makes baseline C's file: all-mpnet-base-v2, exported and quantised by the libraries' defaults."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import cached_assets_path

NAME, REVISION = (
    "sentence-transformers/all-mpnet-base-v2",
    "e8c3b32edf5434bc2275fc9bab85f82640a19130",
)
_INPUTS = ["input_ids", "attention_mask"]


def int8() -> Path:
    """It is made once, and kept in the hub's cache."""
    kept = cached_assets_path("clingate", "bench") / f"mpnet-{REVISION[:12]}-int8.onnx"
    if not kept.exists():
        from onnxruntime.quantization import quantize_dynamic

        with TemporaryDirectory(dir=kept.parent) as scratch:
            whole, small = Path(scratch, "float32.onnx"), Path(scratch, "int8.onnx")
            _export(whole)
            quantize_dynamic(whole, small, per_channel=True)
            small.replace(kept)
    return kept


def _export(file: Path) -> None:
    import torch
    import transformers

    class States(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.body = transformers.AutoModel.from_pretrained(NAME, revision=REVISION)

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> object:
            return self.body(input_ids=ids, attention_mask=mask).last_hidden_state

    # With padding, so that the trace keeps the mask.
    ids = torch.tensor([[0, 9, 9, 2], [0, 9, 2, 1]])
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            States().eval(),
            (ids, (ids != 1).long()),
            file,
            input_names=_INPUTS,
            dynamic_axes={name: {0: "cases", 1: "tokens"} for name in _INPUTS},
            dynamo=False,
        )
