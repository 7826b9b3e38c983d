"""Fetches the pretrained files that the shipped encoder is built on."""

import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
WEIGHTS, TOKENIZER = FILES = ("model.safetensors", "tokenizer.json")


def fetch_encoder(to: Path | None = None) -> Path:
    """The folder that holds the files. A pinned revision that is cached needs no network."""
    paths = [Path(hf_hub_download(REPOSITORY, file, revision=REVISION)) for file in FILES]
    if to is None:
        return paths[0].parent
    to.mkdir(parents=True, exist_ok=True)
    for path in paths:
        shutil.copyfile(path, to / path.name)
    return to
