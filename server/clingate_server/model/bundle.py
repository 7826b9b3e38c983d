"""A bundle on disk: a manifest, weights and a model card. It holds no code and no training text."""

import hashlib
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field, JsonValue, ValidationError
from safetensors.numpy import load, save

from clingate_server.model import facts
from clingate_server.model.question import Probability, Question, Stored
from clingate_server.model.reading import Tensors

FORMAT = 1
MANIFEST, WEIGHTS, CARD = "bundle.json", "weights.safetensors", "MODEL_CARD.md"
SHIPPED = Path(__file__).parents[1] / "bundles/default"
SHIPPED_HEADS = sorted(
    f.parent for f in SHIPPED.parent.glob(f"*/{MANIFEST}") if f.parent != SHIPPED
)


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


class HeadManifest(Stored):
    """Of a head bundle, which is served beside a full bundle and reads that one's vectors."""

    format: int = FORMAT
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
        if isinstance(fields, dict) and fields.get("format") != FORMAT:
            raise BundleError(
                f"it has format {fields.get('format')}, and this release reads format {FORMAT}. "
                "Upgrade clingate."
            )
        heads_only = isinstance(fields, dict) and "kind" in fields
        manifest = (HeadManifest if heads_only else Manifest).model_validate(fields)
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != manifest.weights_sha256:
            raise BundleError(f"{WEIGHTS} is not the file that was certified. Copy it again.")
        if isinstance(manifest, Manifest) and manifest.encoder.splitter != facts.VERSION:
            raise BundleError("it was certified with another release's splitter. Train it again.")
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


def serialised(tensors: Tensors) -> bytes:
    return save({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()})


def weights_hash(tensors: Tensors) -> str:
    return hashlib.sha256(serialised(tensors)).hexdigest()


def write(bundle: Bundle | HeadBundle, card: str, folder: Path) -> None:
    """The folder appears whole or not at all. Only an earlier bundle is ever replaced."""
    check_writable(folder)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        (new / WEIGHTS).write_bytes(serialised(bundle.tensors))
        (new / CARD).write_text(card, encoding="utf-8")
        (new / MANIFEST).write_text(bundle.manifest.model_dump_json(indent=1) + "\n", "utf-8")
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        new.rename(folder)


def check_writable(folder: Path) -> None:
    if folder.is_mount() or folder.resolve() == Path.cwd():
        raise BundleError(f"{folder} cannot be replaced as a whole. Give a folder inside it.")
    held = {file.name for file in folder.iterdir()} if folder.exists() else set()
    if not held <= {MANIFEST, WEIGHTS, CARD}:
        raise BundleError(f"{folder} holds files that are not a bundle's. Give a new folder.")


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
