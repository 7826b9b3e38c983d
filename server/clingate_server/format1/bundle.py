"""Reads a format-1 bundle, and gives the hashes by which other bundles name it."""

import hashlib
import json
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field, JsonValue, ValidationError
from safetensors.numpy import load

from clingate_server.bundles.errors import BundleError
from clingate_server.question import Probability, Question, Stored
from clingate_server.reading import Tensors

MANIFEST, WEIGHTS = "bundle.json", "weights.safetensors"
# The full bundle that was shipped. Users' head bundles read its vectors.
DEFAULT = Path(__file__).with_name("default")


class EncoderPin(Stored):
    """Everything between text and vectors that the certificates depend on."""

    repository: str
    revision: str
    sha256: dict[str, str]
    splitter: Literal[1]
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
    format: Literal[1] = 1
    name: str
    encoder: EncoderPin
    weights_sha256: str
    guards: Guards
    questions: tuple[Question, ...]
    references: tuple[Reference, ...]


class HeadManifest(Stored):
    """Of a head bundle, which is served beside a full bundle and reads that one's vectors."""

    format: Literal[1] = 1
    # "recertified" has no weights: it gives another bundle's question new certificates.
    kind: Literal["fitted", "criteria", "recertified"]
    name: str
    # `Bundle.encoder_hash` or, if recertified, the `weights_sha256` that answers the question.
    built_on: str
    weights_sha256: str
    questions: tuple[Question, ...]
    # The head's own to define and check.
    settings: dict[str, JsonValue] = Field(default_factory=dict)


class Bundle(NamedTuple):
    manifest: Manifest
    tensors: Tensors

    @property
    def hash(self) -> str:
        return _hash(self.manifest)

    @property
    def encoder_hash(self) -> str:
        """Identifies everything between a state and the vectors that a head bundle reads."""
        hasher = hashlib.sha256(self.manifest.encoder.model_dump_json().encode())
        for name in sorted(self.tensors):
            if name.startswith(("encoder.", "pool.", "meaning.")):
                hasher.update(name.encode() + self.tensors[name].tobytes())
        return hasher.hexdigest()


class HeadBundle(NamedTuple):
    manifest: HeadManifest
    tensors: Tensors

    @property
    def hash(self) -> str:
        return _hash(self.manifest)


def _hash(manifest: Stored) -> str:
    # Without defaults, so that a release that adds a field leaves every hash as it was.
    return hashlib.sha256(manifest.model_dump_json(exclude_defaults=True).encode()).hexdigest()


def read(folder: Path) -> Bundle | HeadBundle:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        heads_only = isinstance(fields, dict) and "kind" in fields
        manifest = (HeadManifest if heads_only else Manifest).model_validate(fields)
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != manifest.weights_sha256:
            raise BundleError(f"{WEIGHTS} is not the file that was certified. Copy it again.")
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise BundleError(f"Bundle {folder}: {MANIFEST}, {field}: {first['msg']}.") from None
    except json.JSONDecodeError as error:
        raise BundleError(f"Bundle {folder}: {MANIFEST} is not JSON: {error}.") from None
    except (OSError, ValueError) as error:
        raise BundleError(f"Bundle {folder}: {error}") from None
    if isinstance(manifest, HeadManifest):
        return HeadBundle(manifest, load(weights))
    return Bundle(manifest, load(weights))


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
