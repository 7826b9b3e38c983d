"""Vectors from a larger encoder, which the shipped one learns to imitate."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from rich.progress import track
from safetensors.numpy import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from clingate_server.model.reading import Floats

REPOSITORY = "sentence-transformers/all-mpnet-base-v2"
REVISION = "e8c3b32edf5434bc2275fc9bab85f82640a19130"
_BATCH_TOKENS = 1024


def embed(texts: Iterable[str], cache: Path, device: str) -> dict[str, Floats]:
    """A unit vector for each text. They are slow to make, so they are kept in `cache`."""
    keys = {text: hashlib.sha256(text.encode()).hexdigest()[:24] for text in texts}
    file = cache / f"teacher-{REVISION[:8]}.safetensors"
    known = load_file(file) if file.exists() else {}
    if missing := [text for text, key in keys.items() if key not in known]:
        for text, vector in zip(missing, _encode(missing, device), strict=True):
            known[keys[text]] = vector.astype(np.float16)
        cache.mkdir(parents=True, exist_ok=True)
        save_file(known, file)
    return {text: known[key].astype(np.float32) for text, key in keys.items()}


@torch.inference_mode()
def _encode(texts: list[str], device: str) -> Floats:
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY, revision=REVISION)
    model = AutoModel.from_pretrained(REPOSITORY, revision=REVISION, dtype=torch.bfloat16).to(
        device
    )
    ids = tokenizer(texts, truncation=True, max_length=256)["input_ids"]
    longest_first = sorted(range(len(ids)), key=lambda i: -len(ids[i]))
    batches, start = [], 0
    while start < len(ids):
        batches.append(longest_first[start:][: _BATCH_TOKENS // len(ids[longest_first[start]])])
        start += len(batches[-1])
    vectors = np.empty((len(texts), model.config.hidden_size), np.float32)
    for batch in track(batches, "Running the teacher"):
        inputs = tokenizer.pad({"input_ids": [ids[i] for i in batch]}, return_tensors="pt").to(
            device
        )
        hidden = model(**inputs).last_hidden_state.float() * inputs["attention_mask"][..., None]
        vectors[batch] = torch.nn.functional.normalize(hidden.sum(1)).cpu().numpy()
    return vectors
