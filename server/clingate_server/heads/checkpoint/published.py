"""A Medical-OpenJev checkpoint's own files, loaded as their publisher describes them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.folder import digest
from clingate_server.question import Probability

SETTINGS, CONFIG, TOKENIZER, WEIGHTS = FILES = (
    "medgate_config.json",
    "config.json",
    "tokenizer.json",
    "model.safetensors",
)
# What `clingate calibrate` adds to the folder.
CALIBRATION = "calibration.json"
_HEADS = ("choice", "noul")


class _Head(BaseModel):
    temperature: float = Field(gt=0, allow_inf_nan=False)
    act_threshold: Probability


class _Settings(BaseModel):
    specialties: Annotated[list[str], Field(min_length=2)]
    noul_options: Annotated[list[str], Field(min_length=2)]
    heads: dict[str, _Head]


class Published:
    """Of several tiers in one folder, `tier` is loaded, or else the one that names the folder."""

    def __init__(self, folder: Path, threads: int, device: str, tier: str | None = None) -> None:
        self.folder, self.device = folder, device
        with reading(folder / SETTINGS) as file:
            settings = _Settings.model_validate(json.loads(file.read_bytes()))
            self.tier = _tier(settings, tier or folder.absolute().name)
        self.name = f"medical-openjev/{self.tier}"
        self._heads = {head: settings.heads[f"{self.tier}.{head}"] for head in _HEADS}
        self.thresholds: Mapping[str, float] = {n: h.act_threshold for n, h in self._heads.items()}
        self.options: Mapping[str, Sequence[str]] = {
            "choice": settings.specialties,
            "noul": settings.noul_options,
        }

        from clingate_server.encoder import torch_runtime
        from clingate_server.heads.checkpoint import network

        target = torch_runtime.device_named(device)
        with reading(folder / CONFIG) as file:
            backbone = network.backbone_of(json.loads(file.read_bytes()))
        with reading(folder / TOKENIZER) as file:
            self._network = network.Network(backbone, file, self.options, threads)
        with reading(folder / WEIGHTS) as file:
            self._network.load(file, self.tier)
        self._network.to(target)
        self.digests = [digest(folder / name) for name in FILES]

    def __call__(self, facts: Sequence[str], head: str) -> tuple[list[float], float] | None:
        """The head's probabilities and P(act). None if the state is too long."""
        return self._network(facts, head, self._heads[head].temperature)  # type: ignore[no-any-return]


@contextmanager
def reading(file: Path) -> Iterator[Path]:
    """Turns any failure to use the file into one line. tokenizers raises a bare Exception."""
    try:
        yield file
    except ValidationError as error:
        first = error.errors()[0]
        raise BundleError(f"{file}, {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except Exception as error:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise BundleError(f"{file} cannot be used: {cause}. Mend it, or copy it again.") from None


def _tier(settings: _Settings, preferred: str) -> str:
    named = {name.rpartition(".")[0] for name in settings.heads}
    tiers = sorted(t for t in named if all(f"{t}.{h}" in settings.heads for h in _HEADS))
    if not tiers:
        raise ValueError("no tier in `heads` has both a choice and a noul head")
    if len(tiers) > 1 and preferred not in tiers:
        raise ValueError(f"it has the tiers {', '.join(tiers)}, and its folder is named for none")
    return preferred if preferred in tiers else tiers[0]
