"""A bundle on disk: a manifest, weights and a model card. It holds no code and no training text."""

import hashlib
import json
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import ValidationError
from safetensors.numpy import load, save

from clingate_server.model import facts
from clingate_server.model.question import Probability, Question, Stored
from clingate_server.model.reading import Tensors

FORMAT = 1
MANIFEST, WEIGHTS, CARD = "bundle.json", "weights.safetensors", "MODEL_CARD.md"
SHIPPED = Path(__file__).parents[1] / "bundles/default"


class BundleError(ValueError):
    """A bundle or its encoder cannot be served."""


class EncoderPin(Stored):
    """Everything between text and vectors that the certificates depend on."""

    repository: str
    revision: str
    sha256: dict[str, str]
    splitter: int
    precision: Literal["int8"] = "int8"


class Lengths(Stored):
    """The sizes of state that a population's cases had."""

    min_facts: int
    max_facts: int
    min_tokens: int
    max_tokens: int
    # A `specialty` answer on fewer tokens needs a higher p_act, as the next fact may overturn it.
    settled_tokens: int


class Guards(Stored):
    """The fitted cut-offs of the emergency and domain checks."""

    # For a whole state that is a vignette, for any other state, and for one window.
    clinical_emergency: Probability
    emergency: Probability
    alarm: Probability
    outside: Probability
    lengths: dict[str, Lengths]
    max_subject_tokens: int


class Reference(Stored):
    """A state, and the `specialty` probabilities that the certified runtime gave it."""

    text: str
    probabilities: list[Probability]


class Manifest(Stored):
    format: int = FORMAT
    name: str
    encoder: EncoderPin
    weights_sha256: str
    guards: Guards
    questions: tuple[Question, ...]
    references: tuple[Reference, ...]


class Bundle(NamedTuple):
    manifest: Manifest
    tensors: Tensors

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.manifest.model_dump_json().encode()).hexdigest()


def read(folder: Path) -> Bundle:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if isinstance(fields, dict) and fields.get("format") != FORMAT:
            raise BundleError(
                f"it has format {fields.get('format')}, and this release reads format {FORMAT}. "
                "Upgrade clingate."
            )
        manifest = Manifest.model_validate(fields)
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != manifest.weights_sha256:
            raise BundleError(f"{WEIGHTS} is not the file that was certified. Copy it again.")
        if manifest.encoder.splitter != facts.VERSION:
            raise BundleError("it was certified with another release's splitter. Train it again.")
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise BundleError(f"Bundle {folder}: {MANIFEST}, {field}: {first['msg']}.") from None
    except json.JSONDecodeError as error:
        raise BundleError(f"Bundle {folder}: {MANIFEST} is not JSON: {error}.") from None
    except (OSError, ValueError) as error:
        raise BundleError(f"Bundle {folder}: {error}") from None
    return Bundle(manifest, load(weights))


def serialised(tensors: Tensors) -> bytes:
    return save({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()})


def write(bundle: Bundle, card: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(serialised(bundle.tensors))
    (folder / CARD).write_text(card, encoding="utf-8")
    (folder / MANIFEST).write_text(bundle.manifest.model_dump_json(indent=1) + "\n", "utf-8")


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
