"""Fetches from the hub: the pretrained files that the encoder is built on, and checkpoints."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
WEIGHTS, TOKENIZER = FILES = ("model.safetensors", "tokenizer.json")


def fetch(repository: str, files: Sequence[str], revision: str, cure: str) -> Path:
    """The cached folder that holds the files. A commit that is cached needs no network."""
    from huggingface_hub import hf_hub_download  # slow to import, and seldom needed

    # It would log each retry before the one line below.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        for file in files:
            path = Path(hf_hub_download(repository, file, revision=revision))
            # The cache names a snapshot for its commit. A branch could move between two files.
            revision = path.parents[file.count("/")].name
    except Exception as error:  # the hub's errors and its HTTP client's have no base in common
        raise OSError(
            f"Could not download {file} of {repository} ({type(error).__name__}). {cure}"
        ) from error
    return path.parent


def fetch_encoder(to: Path | None = None) -> Path:
    """The folder that holds the encoder's files."""
    cure = "Run `clingate download DIR` where there is a network, then pass --encoder DIR."
    folder = fetch(REPOSITORY, FILES, REVISION, cure)
    if to is None:
        return folder
    to.mkdir(parents=True, exist_ok=True)
    for file in FILES:
        shutil.copyfile(folder / file, to / file)
    return to
