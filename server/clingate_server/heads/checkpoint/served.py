"""A Medical-OpenJev checkpoint's heads as our questions, and its calibration."""

import hashlib
import json
import logging
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from clingate_server.bundles.errors import BundleError
from clingate_server.heads.checkpoint.published import CALIBRATION, FILES, Published, reading
from clingate_server.heads.full import Full
from clingate_server.heads.state import State
from clingate_server.question import Certificate, Probability, Stored
from clingate_server.reading import Estimate, Query
from clingate_text import Fact

# The questions that a checkpoint takes over, and the head that answers each.
HEADS = {"specialty": "choice", "sufficient": "noul"}
_REFERENCE_TOLERANCE = 1e-3

_log = logging.getLogger(__name__)


class Header(BaseModel):
    """What a calibration of any format starts with. Format 1 did not name itself."""

    format: int = 1
    tier: str


class Calibration(Stored):
    """Certificates, and all that they depend on. The bundle's vetoes are part of the policy."""

    format: Literal[2]
    tier: str
    checkpoint_sha256: str
    bundle_sha256: str
    # From a text to each head's probabilities, then its P(act).
    references: dict[str, list[Probability]] = Field(min_length=1)
    certificates: dict[str, tuple[Certificate, ...]]


def header_in(folder: Path) -> Header | None:
    """None if the checkpoint is not calibrated."""
    if not (folder / CALIBRATION).exists():
        return None
    with reading(folder / CALIBRATION) as file:
        header = Header.model_validate(json.loads(file.read_bytes()))
    if header.format not in (1, 2):
        raise BundleError(f"{file} has format {header.format}. Upgrade clingate.")
    return header


class Checkpoint:
    """Served beside `full`. If `calibrated`, with the certificates in its folder."""

    def __init__(self, published: Published, full: Full, *, calibrated: bool) -> None:
        self._published, self._full, self.name = published, full, published.name
        ours = {question.name: question for question in full.manifest.questions}
        specialties = published.options["choice"]
        # Our option for each of the checkpoint's.
        self._mapped = {
            "specialty": _specialties(specialties, ours["specialty"].options),
            "sufficient": ["no"] * (len(published.options["noul"]) - 1) + ["yes"],
        }
        pairs = zip(specialties, self._mapped["specialty"], strict=True)
        if unmapped := [name for name, option in pairs if option == "Other" != name]:
            _log.warning("These specialties count as Other, which never acts: %s", unmapped)
        self._sha256 = _hash(published.tier, self._mapped, published.digests)
        stored = self._checked() if calibrated else None
        # Without defaults, so that a release that adds a field leaves the hash as it was.
        written = stored and stored.model_dump_json(exclude_defaults=True)
        self.hash = _hash(full.hash, self._sha256, written)
        self.questions = {
            name: ours[name].model_copy(
                update={
                    "certificates": stored.certificates.get(name, ()) if stored else (),
                    "uncertified_threshold": published.thresholds[head],
                }
            )
            for name, head in HEADS.items()
        }

    def texts(self, query: Query) -> Sequence[Fact]:
        return ()

    def estimate(self, state: State, queries: Sequence[Query]) -> list[Estimate]:
        # One pass for a question, however often it is asked.
        names = [query.question.name for query in queries]
        ours = dict(zip(names, self._full.estimate(state, queries), strict=True))
        theirs = {name: self._estimate(name, state.facts, ours[name].population) for name in ours}
        return [theirs[name] for name in names]

    def _estimate(self, name: str, facts: Sequence[Fact], population: str | None) -> Estimate:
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

    def save(self, certificates: dict[str, tuple[Certificate, ...]], folder: Path) -> None:
        """Write the checkpoint with these certificates. `folder` may be its own."""
        calibration = Calibration(
            format=2,
            tier=self._published.tier,
            checkpoint_sha256=self._sha256,
            bundle_sha256=self._full.hash,
            references={text: self._outputs(text) for text in self._full.manifest.references},
            certificates=certificates,
        )
        (folder / CALIBRATION).write_text(calibration.model_dump_json(indent=1) + "\n", "utf-8")
        if not folder.samefile(self._published.folder):
            for name in FILES:
                shutil.copyfile(self._published.folder / name, folder / name)

    def _outputs(self, text: str) -> list[float]:
        facts = [*map(str, self._full.encoder.split(text))]
        outputs = (self._published(facts, head) for head in HEADS.values())
        return [p for output in outputs if output for p in (*output[0], output[1])]

    def _checked(self) -> Calibration:
        with reading(self._published.folder / CALIBRATION) as file:
            stored = Calibration.model_validate(json.loads(file.read_bytes()))
        if stored.checkpoint_sha256 != self._sha256:
            fault = "it was made for other weights or settings"
        elif stored.bundle_sha256 != self._full.hash:
            fault = "it was made beside another bundle, whose checks are part of what it certifies"
        else:
            found = [self._outputs(text) for text in stored.references]
            drift = np.abs(np.subtract(found, [*stored.references.values()])).max()
            if drift <= _REFERENCE_TOLERANCE:
                return stored
            device = self._published.device
            fault = f"this runtime on {device} misses its reference outputs by {drift:.4f}"
        raise BundleError(
            f"{file}: {fault}. Run `clingate calibrate` again, or remove that file to serve "
            "without certificates."
        )


def _specialties(theirs: Sequence[str], ours: Sequence[str]) -> list[str]:
    def plain(name: str) -> str:
        return " ".join(word for word in re.findall("[a-z]+", name.lower()) if word != "and")

    aliases = json.loads(Path(__file__).with_name("specialty_aliases.json").read_bytes())
    known = {plain(name): option for option in ours for name in (option, *aliases.get(option, ()))}
    return [known.get(plain(name), "Other") for name in theirs]


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
