"""What bundles of format 2 hold. None holds code, or words of its training text."""

import hashlib
from typing import Literal, NamedTuple

from pydantic import Field, JsonValue, PositiveInt

from clingate_server.question import Probability, Question, Stored
from clingate_server.reading import Tensors

FORMAT = 2


class Shape(Stored):
    layers: PositiveInt
    width: PositiveInt
    heads: PositiveInt
    head_size: PositiveInt
    neurons: PositiveInt
    window: PositiveInt
    overlap: PositiveInt
    norm_epsilon: float


class EncoderManifest(Stored):
    """With the weights, which include the vocabulary: everything between text and vectors."""

    format: int = FORMAT
    origin: str
    shape: Shape
    splitter: dict[str, JsonValue]
    weights_sha256: str
    # From a text to what the certified runtime made of it.
    references: dict[str, list[float]] = Field(default_factory=dict)


class Lengths(Stored):
    """The sizes of state that a population's cases had."""

    min_tokens: int
    max_facts: int
    max_tokens: int
    min_facts: int = 1
    # An answer on fewer tokens needs a higher p_act, as the next fact may overturn it.
    settled_tokens: int = 0


class Risks(Stored):
    """A state is flagged from one probability of an emergency, and cleared under another."""

    flag: Probability
    clear: Probability


class EmergencyCutOffs(Stored):
    """`vetoes/emergency.py` says how each is used."""

    # Clinical wording reads as graver than a message of the same urgency.
    note: Risks
    message: Risks
    dialogue: Risks
    # These two are logits of one window.
    alarm: float
    garbled: float
    self_harm: Probability
    danger_stated: Probability


class CutOffs(Stored):
    """The fitted cut-offs of the vetoes."""

    emergency: EmergencyCutOffs
    outside: Probability
    two_requests: Probability
    other_subject: Probability
    lengths: dict[str, Lengths]
    max_subject_tokens: int


class Dated(Stored):
    format: int = FORMAT
    # When it was written, in UTC, and from what. Neither changes an answer, so neither is hashed.
    created: str = ""
    source: str = ""


class Manifest(Dated):
    """Of a full bundle: the shipped kinds of question, and the vetoes, beside their encoder."""

    name: str
    # The encoder's hash.
    built_on: str
    weights_sha256: str
    # The outputs of the shared network: how many columns each takes, in order.
    outputs: dict[str, PositiveInt]
    cut_offs: CutOffs
    questions: tuple[Question, ...]
    # From a text to the probabilities that the certified runtime gave it.
    references: dict[str, list[Probability]] = Field(default_factory=dict)


class HeadManifest(Dated):
    """Of a head bundle, which is served beside a full bundle and reads its encoder's vectors."""

    # "recertified" has no weights: it gives another bundle's question new certificates.
    kind: Literal["fitted", "criteria", "recertified"]
    name: str
    # The encoder's hash or, if recertified, the `weights_sha256` that answers the question.
    built_on: str
    weights_sha256: str
    questions: tuple[Question, ...]
    # The head's own to define and check.
    settings: dict[str, JsonValue] = Field(default_factory=dict)


class EncoderBundle(NamedTuple):
    manifest: EncoderManifest
    tensors: Tensors

    @property
    def hash(self) -> str:
        return _hash(self.manifest)


class Bundle(NamedTuple):
    manifest: Manifest
    tensors: Tensors
    encoder: EncoderBundle

    @property
    def hash(self) -> str:
        return _hash(self.manifest)


class HeadBundle(NamedTuple):
    manifest: HeadManifest
    tensors: Tensors

    @property
    def hash(self) -> str:
        return _hash(self.manifest)


def _hash(manifest: Stored) -> str:
    # Without defaults, so that a release that adds a field leaves every hash as it was.
    stored = manifest.model_dump_json(exclude_defaults=True, exclude={"created", "source"})
    return hashlib.sha256(stored.encode()).hexdigest()
