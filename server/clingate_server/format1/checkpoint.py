"""A checkpoint as release 0.1 served it: its facts, its options, and its calibration's hashes."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from pydantic import Field, ValidationError

from clingate_server.bundles.errors import BundleError
from clingate_server.format1.bundle import Reference
from clingate_server.format1.facts import Fact, split
from clingate_server.format1.full import Full
from clingate_server.format1.tokens import DATA
from clingate_server.question import Certificate, Stored
from clingate_server.reading import Estimate

HEADS = {"specialty": "choice", "sufficient": "noul"}
_REFERENCE_TOLERANCE = 1e-3
# The fields that a certificate had. A calibration's hash took in those with defaults too.
_HASHED = {
    *("population", "option", "thresholds", "confidence_level"),
    *("data", "cases", "labelled_by", "approximate"),
}


class Published(Protocol):
    """A checkpoint's own files, loaded. Their format is the publisher's, so it is not frozen."""

    name: str
    tier: str
    # Of its settings, configuration, tokenizer and weights.
    digests: list[str]
    # By head.
    options: Mapping[str, Sequence[str]]
    thresholds: Mapping[str, float]

    def __call__(self, facts: Sequence[str], head: str) -> tuple[list[float], float] | None:
        """The head's probabilities and P(act). None if the state is too long."""


class Calibration(Stored):
    tier: str
    checkpoint_sha256: str
    bundle_sha256: str
    # Each head's probabilities, then its P(act).
    references: tuple[Reference, ...] = Field(min_length=1)
    certificates: dict[str, tuple[Certificate, ...]]


class Checkpoint:
    def __init__(self, published: Published, calibration: Path | None, full: Full) -> None:
        self._published = published
        ours = {question.name: question for question in full.manifest.questions}
        # Our option for each of the checkpoint's.
        self._mapped = {
            "specialty": _specialties(published.options["choice"], ours["specialty"].options),
            "sufficient": ["no"] * (len(published.options["noul"]) - 1) + ["yes"],
        }
        self._sha256 = _hash(published.tier, self._mapped, published.digests)
        stored = self._checked(calibration, full.hash) if calibration else None
        self.hash = _hash(full.hash, self._sha256, stored and _as_written(stored))
        self.questions = {
            name: ours[name].model_copy(
                update={
                    "certificates": stored.certificates.get(name, ()) if stored else (),
                    "uncertified_threshold": published.thresholds[head],
                }
            )
            for name, head in HEADS.items()
        }

    def estimate(self, name: str, facts: Sequence[Fact], population: str | None) -> Estimate:
        """The answer under the bundle's domain check. What it cannot read is out of domain."""
        options = self.questions[name].options
        output = self._published([*map(str, facts)], HEADS[name])
        if output is None:
            return Estimate([1 / len(options)] * len(options), 0.0, None)
        probabilities, p_act = output
        places = [options.index(option) for option in self._mapped[name]]
        merged = np.bincount(places, probabilities, len(options))
        # P(act) vouches for the checkpoint's own choice, which merged options can overtake.
        vouched = merged.argmax() == places[np.argmax(probabilities)]
        return Estimate(merged.tolist(), p_act if vouched else 0.0, population)

    def _outputs(self, text: str) -> list[float]:
        outputs = (self._published([*map(str, split(text))], head) for head in HEADS.values())
        return [p for output in outputs if output for p in (*output[0], output[1])]

    def _checked(self, file: Path, bundle_sha256: str) -> Calibration:
        try:
            stored = Calibration.model_validate(json.loads(file.read_bytes()))
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            raise BundleError(f"{file}, {field}: {first['msg']}.") from None
        if stored.checkpoint_sha256 != self._sha256:
            fault = "it was made for other weights or settings"
        elif stored.bundle_sha256 != bundle_sha256:
            fault = "it was made beside another bundle, whose checks are part of what it certifies"
        else:
            expected = [reference.probabilities for reference in stored.references]
            found = [self._outputs(reference.text) for reference in stored.references]
            drift = np.abs(np.subtract(found, expected)).max()
            if drift <= _REFERENCE_TOLERANCE:
                return stored
            fault = f"this runtime misses its reference outputs by {drift:.4f}"
        raise BundleError(
            f"{file}: {fault}. Run `clingate calibrate` again, or remove that file to serve "
            "without certificates."
        )


def _as_written(stored: Calibration) -> str:
    added = Certificate.model_fields.keys() - _HASHED
    return stored.model_dump_json(exclude={"certificates": {"__all__": {"__all__": added}}})


def _specialties(theirs: Sequence[str], ours: Sequence[str]) -> list[str]:
    def plain(name: str) -> str:
        return " ".join(word for word in re.findall("[a-z]+", name.lower()) if word != "and")

    aliases = json.loads((DATA / "specialty_aliases.json").read_bytes())
    known = {plain(name): option for option in ours for name in (option, *aliases.get(option, ()))}
    return [known.get(plain(name), "Other") for name in theirs]


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
