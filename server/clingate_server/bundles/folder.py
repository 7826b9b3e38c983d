"""A bundle on disk: manifests, weights and a model card."""

import hashlib
import json
import os
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
from pydantic import ValidationError
from safetensors.numpy import load, save

from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.manifests import (
    FORMAT,
    Bundle,
    EncoderBundle,
    EncoderManifest,
    HeadBundle,
    HeadManifest,
    Manifest,
)
from clingate_server.question import Stored
from clingate_server.reading import Tensors

MANIFEST, WEIGHTS, CARD = "bundle.json", "weights.safetensors", "MODEL_CARD.md"
# Only a full bundle has these.
ENCODER_MANIFEST, ENCODER_WEIGHTS = "encoder.json", "encoder.safetensors"
LOADED = MANIFEST, WEIGHTS, ENCODER_MANIFEST, ENCODER_WEIGHTS
SHIPPED = Path(__file__).with_name("default")
SHIPPED_HEADS = sorted(
    f.parent for f in SHIPPED.parent.glob(f"*/{MANIFEST}") if f.parent != SHIPPED
)

_M = TypeVar("_M", Manifest, HeadManifest, EncoderManifest)


def read(folder: Path) -> Bundle | HeadBundle:
    try:
        fields = _fields(folder / MANIFEST)
        if "kind" in fields:
            return HeadBundle(*_checked(HeadManifest, fields, folder / MANIFEST, WEIGHTS))
        manifest, tensors = _checked(Manifest, fields, folder / MANIFEST, WEIGHTS)
        file = folder / ENCODER_MANIFEST
        encoder = EncoderBundle(*_checked(EncoderManifest, _fields(file), file, ENCODER_WEIGHTS))
        if encoder.hash != manifest.built_on:
            raise BundleError(
                f"{ENCODER_MANIFEST} is not the one that was certified. Copy it again."
            )
    except (OSError, ValueError) as error:
        raise BundleError(f"Bundle {folder}: {error}") from None
    return Bundle(manifest, tensors, encoder)


def _fields(file: Path) -> dict[str, object]:
    try:
        fields = json.loads(file.read_bytes())
    except json.JSONDecodeError as error:
        raise BundleError(f"{file.name} is not JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise BundleError(f"{file.name} is not a JSON object.")
    if fields.get("format") != FORMAT:
        raise BundleError(
            f"it has format {fields.get('format')}, and this release reads formats up to {FORMAT}. "
            "Upgrade clingate."
        )
    return fields


def _checked(
    kind: type[_M], fields: dict[str, object], file: Path, weights: str
) -> tuple[_M, Tensors]:
    try:
        manifest = kind.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise BundleError(f"{file.name}, {field}: {first['msg']}.") from None
    stored = file.with_name(weights).read_bytes()
    if hashlib.sha256(stored).hexdigest() != manifest.weights_sha256:
        raise BundleError(f"{weights} is not the file that was certified. Copy it again.")
    return manifest, load(stored)


def serialised(tensors: Tensors) -> bytes:
    return save({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()})


def weights_hash(tensors: Tensors) -> str:
    return hashlib.sha256(serialised(tensors)).hexdigest()


def write(bundle: Bundle | HeadBundle, card: str, folder: Path, source: str = "") -> None:
    """The folder appears whole or not at all. Only an earlier bundle is ever replaced.

    `source` says what the bundle was made from. It is shown in metrics, beside today's date.
    """
    check_writable(folder)
    created = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    stamp = {"created": created, "source": source or bundle.manifest.source}
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        _write(bundle.manifest.model_copy(update=stamp), bundle.tensors, new / MANIFEST, WEIGHTS)
        if isinstance(bundle, Bundle):
            _write(*bundle.encoder, new / ENCODER_MANIFEST, ENCODER_WEIGHTS)
        (new / CARD).write_text(card, encoding="utf-8")
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        new.rename(folder)


def _write(manifest: Stored, tensors: Tensors, file: Path, weights: str) -> None:
    file.with_name(weights).write_bytes(serialised(tensors))
    file.write_text(manifest.model_dump_json(indent=1) + "\n", "utf-8")


def check_writable(folder: Path) -> None:
    if os.path.ismount(folder) or folder.resolve() == Path.cwd():
        raise BundleError(f"{folder} cannot be replaced as a whole. Give a folder inside it.")
    held = {file.name for file in folder.iterdir()} if folder.exists() else set()
    if not held <= {*LOADED, CARD}:
        raise BundleError(f"{folder} holds files that are not a bundle's. Give a new folder.")


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
