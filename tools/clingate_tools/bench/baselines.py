"""What the gate is compared with. All run in process, with no server and no tracing."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from clingate_server.reading import Floats
from clingate_text import split
from clingate_tools.bench import mpnet

_MODERNBERT = "answerdotai/ModernBERT-base", "8949b909ec900327062f0ebf497f51aef5e6f0c8"
_MINILM = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"


def quieten() -> None:
    """Before A or C is loaded."""
    import transformers

    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]


class Published:
    """Baseline A, Medical-OpenJev's design: ModernBERT-base in fp32, one pass for each question.

    The heads are untrained, which does not change their cost.
    """

    def __init__(self, options: Sequence[Sequence[str]], threads: int) -> None:
        import torch
        import transformers

        from clingate_server.heads.checkpoint.network import Network

        name, revision = _MODERNBERT
        self._network = Network(
            transformers.AutoModel.from_pretrained(name, revision=revision, dtype=torch.float32),
            Path(hf_hub_download(name, "tokenizer.json", revision=revision)),
            {str(index): listed for index, listed in enumerate(options)},
            threads,
        )

    def __call__(self, case: str) -> list[float]:
        facts = [str(fact) for fact in split(case)]
        return [self._network(facts, head).p_act for head in self._network.heads]


class Stock:
    """An int8 encoder on the whole state, mean-pooled."""

    def __init__(self, name: str, revision: str, weights: Path, threads: int) -> None:
        self._tokenizer = Tokenizer.from_file(
            hf_hub_download(name, "tokenizer.json", revision=revision)
        )
        self._tokenizer.enable_truncation(512, direction="left")
        # To the longest, not to the file's fixed 128.
        self._tokenizer.enable_padding(pad_id=(self._tokenizer.padding or {})["pad_id"])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(weights, options)
        self._typed = len(self._session.get_inputs()) > 2

    def __call__(self, *cases: str) -> Floats:
        encodings = self._tokenizer.encode_batch_fast(cases)
        ids = np.array([encoding.ids for encoding in encodings])
        mask = np.array([encoding.attention_mask for encoding in encodings])
        inputs = {"input_ids": ids, "attention_mask": mask}
        if self._typed:
            inputs["token_type_ids"] = np.zeros_like(ids)
        weights = (mask / mask.sum(1, keepdims=True)).astype(np.float32)
        pooled: Floats = (weights[:, None] @ self._session.run(None, inputs)[0])[:, 0]
        return pooled


def minilm(threads: int) -> Stock:
    """Baseline B: all-MiniLM-L6-v2. It has no heads to pay for."""
    name, revision = _MINILM
    weights = hf_hub_download(name, "onnx/model_quantized.onnx", revision=revision)
    return Stock(name, revision, Path(weights), threads)


class Mpnet(Stock):
    """Baseline C: all-mpnet-base-v2 and a linear head, which is untrained but costs the same."""

    def __init__(self, options: int, threads: int) -> None:
        super().__init__(mpnet.NAME, mpnet.REVISION, mpnet.int8(), threads)
        self._head = np.random.default_rng(0).standard_normal((768, options), np.float32)

    def __call__(self, *cases: str) -> Floats:
        return super().__call__(*cases) @ self._head
