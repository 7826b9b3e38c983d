"""A Medical-OpenJev checkpoint: its files, its heads as our questions, and its calibration."""

import hashlib
import json
import logging
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.folder import digest
from clingate_server.model.unified import Unified
from clingate_server.question import Certificate, Probability, Stored
from clingate_server.reading import Estimate
from clingate_text import Fact, split

SETTINGS, CONFIG, TOKENIZER, WEIGHTS = FILES = (
    "medgate_config.json",
    "config.json",
    "tokenizer.json",
    "model.safetensors",
)
CALIBRATION = "calibration.json"
# The questions that a checkpoint takes over, and the head that answers each.
HEADS = {"specialty": "choice", "sufficient": "noul"}
_REFERENCE_TOLERANCE = 1e-3

_log = logging.getLogger(__name__)


class Head(BaseModel):
    temperature: float = Field(gt=0, allow_inf_nan=False)
    act_threshold: Probability


class Settings(BaseModel):
    specialties: Annotated[list[str], Field(min_length=2)]
    noul_options: Annotated[list[str], Field(min_length=2)]
    heads: dict[str, Head]


class Reference(Stored):
    text: str
    probabilities: list[Probability]


class Calibration(Stored):
    """Certificates, and all that they depend on. The bundle's vetoes are part of the policy."""

    tier: str
    checkpoint_sha256: str
    bundle_sha256: str
    # Each head's probabilities, then its P(act).
    references: tuple[Reference, ...] = Field(min_length=1)
    certificates: dict[str, tuple[Certificate, ...]]


class Checkpoint:
    """Served beside `unified`. Without `calibrated`, any calibration in the folder is ignored."""

    def __init__(
        self, folder: Path, unified: Unified, threads: int, device: str, *, calibrated: bool = True
    ) -> None:
        self._folder, self._unified = folder, unified
        stored = None
        if calibrated and (folder / CALIBRATION).exists():
            with _reading(folder / CALIBRATION) as file:
                stored = Calibration.model_validate(json.loads(file.read_bytes()))
        with _reading(folder / SETTINGS) as file:
            settings = Settings.model_validate(json.loads(file.read_bytes()))
            self._tier = _tier(settings, stored.tier if stored else folder.absolute().name)
        self._heads = {head: settings.heads[f"{self._tier}.{head}"] for head in HEADS.values()}
        self.name = f"medical-openjev/{self._tier}"

        from clingate_server.encoder import torch_runtime
        from clingate_server.model import network

        target = torch_runtime.device_named(device)
        with _reading(folder / CONFIG) as file:
            backbone = network.backbone_of(json.loads(file.read_bytes()))
        with _reading(folder / TOKENIZER) as file:
            options = {"choice": settings.specialties, "noul": settings.noul_options}
            self._network = network.Network(backbone, file, options, threads)
        with _reading(folder / WEIGHTS) as file:
            self._network.load(file, self._tier)
        self._network.to(target)

        ours = {question.name: question for question in unified.manifest.questions}
        # Our option for each of the checkpoint's.
        self._mapped = {
            "specialty": _specialties(settings.specialties, ours["specialty"].options),
            "sufficient": ["no"] * (len(settings.noul_options) - 1) + ["yes"],
        }
        pairs = zip(settings.specialties, self._mapped["specialty"], strict=True)
        if unmapped := [name for name, option in pairs if option == "Other" != name]:
            _log.warning("These specialties count as Other, which never acts: %s", unmapped)
        self._sha256 = _hash(self._tier, self._mapped, [digest(folder / name) for name in FILES])
        self.hash = _hash(unified.hash, self._sha256, stored and stored.model_dump_json())
        if stored:
            self._check(stored, device)
        self.questions = {
            name: ours[name].model_copy(
                update={
                    "certificates": stored.certificates.get(name, ()) if stored else (),
                    "uncertified_threshold": self._heads[head].act_threshold,
                }
            )
            for name, head in HEADS.items()
        }

    def estimate(self, name: str, facts: Sequence[Fact]) -> Estimate | None:
        """The answer in our options, with no population yet. None if the state is too long."""
        head, options, mapped = HEADS[name], self.questions[name].options, self._mapped[name]
        output = self._network(facts, head, self._heads[head].temperature)
        if output is None:
            return None
        places = [options.index(option) for option in mapped]
        merged = np.bincount(places, output.probabilities, len(options))
        # P(act) vouches for the checkpoint's own choice, which merged options can overtake.
        vouched = merged.argmax() == places[np.argmax(output.probabilities)]
        return Estimate(merged.tolist(), output.p_act if vouched else 0.0, None)

    def save(self, certificates: dict[str, tuple[Certificate, ...]], folder: Path) -> None:
        """Write the checkpoint with these certificates. `folder` may be its own."""
        calibration = Calibration(
            tier=self._tier,
            checkpoint_sha256=self._sha256,
            bundle_sha256=self._unified.hash,
            references=tuple(
                Reference(text=text, probabilities=self._outputs(text))
                for text in self._unified.manifest.references
            ),
            certificates=certificates,
        )
        (folder / CALIBRATION).write_text(calibration.model_dump_json(indent=1) + "\n", "utf-8")
        if not folder.samefile(self._folder):
            for name in FILES:
                shutil.copyfile(self._folder / name, folder / name)

    def _outputs(self, text: str) -> list[float]:
        outputs = (self._network(split(text), n, h.temperature) for n, h in self._heads.items())
        return [p for output in outputs for p in (*output.probabilities, output.p_act)]

    def _check(self, stored: Calibration, device: str) -> None:
        if stored.checkpoint_sha256 != self._sha256:
            fault = "it was made for other weights or settings"
        elif stored.bundle_sha256 != self._unified.hash:
            fault = "it was made beside another bundle, whose checks are part of what it certifies"
        else:
            expected = [reference.probabilities for reference in stored.references]
            found = [self._outputs(reference.text) for reference in stored.references]
            drift = np.abs(np.subtract(found, expected)).max()
            if drift <= _REFERENCE_TOLERANCE:
                return
            fault = f"this runtime on {device} misses its reference outputs by {drift:.4f}"
        raise BundleError(
            f"{self._folder / CALIBRATION}: {fault}. Run `clingate calibrate` again, or remove "
            "that file to serve without certificates."
        )


@contextmanager
def _reading(file: Path) -> Iterator[Path]:
    """Turns any failure to use the file into one line. tokenizers raises a bare Exception."""
    try:
        yield file
    except ValidationError as error:
        first = error.errors()[0]
        raise BundleError(f"{file}, {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except Exception as error:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise BundleError(f"{file} cannot be used: {cause}. Mend it, or copy it again.") from None


def _tier(settings: Settings, preferred: str) -> str:
    named = {name.rpartition(".")[0] for name in settings.heads}
    tiers = sorted(t for t in named if all(f"{t}.{h}" in settings.heads for h in HEADS.values()))
    if not tiers:
        raise ValueError("no tier in `heads` has both a choice and a noul head")
    if len(tiers) > 1 and preferred not in tiers:
        raise ValueError(f"it has the tiers {', '.join(tiers)}, and its folder is named for none")
    return preferred if preferred in tiers else tiers[0]


def _specialties(theirs: Sequence[str], ours: Sequence[str]) -> list[str]:
    def plain(name: str) -> str:
        return " ".join(word for word in re.findall("[a-z]+", name.lower()) if word != "and")

    aliases = json.loads(Path(__file__).with_name("specialty_aliases.json").read_bytes())
    known = {plain(name): option for option in ours for name in (option, *aliases.get(option, ()))}
    return [known.get(plain(name), "Other") for name in theirs]


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
