"""What the engine serves: a bundle, and any checkpoint that takes over some of its questions."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from clingate_server.model import bundle, checkpoint
from clingate_server.model.bundle import BundleError
from clingate_server.model.checkpoint import Checkpoint
from clingate_server.model.download import fetch, fetch_encoder
from clingate_server.model.facts import Fact
from clingate_server.model.reading import Encoded, Estimate, Ints, Query, Reading
from clingate_server.model.unified import Unified

_HUB_NAME = re.compile(r"((\w[\w.-]*)/\w[\w.-]*):(\w[\w-]*)", re.ASCII)


class Model:
    def __init__(self, unified: Unified, checkpoint: Checkpoint | None = None) -> None:
        self._unified = unified
        self.checkpoint = checkpoint
        self.hash = (checkpoint or unified).hash[:16]
        self.questions = {question.name: question for question in unified.manifest.questions}
        self.bundle_of = dict.fromkeys(self.questions, unified.manifest.name)
        if checkpoint:
            self.questions |= checkpoint.questions
            self.bundle_of |= dict.fromkeys(checkpoint.questions, checkpoint.name)

    @classmethod
    def load(
        cls,
        bundles: Sequence[str] = (),
        *,
        encoder: Path | None = None,
        threads: int = 1,
        device: str = "cpu",
        calibrated: bool = True,
    ) -> Self:
        """`bundles` names at most one bundle, in the shipped one's place, and one checkpoint."""
        folders = [_locate(source) for source in bundles]
        ours = [folder for folder in folders if (folder / bundle.MANIFEST).exists()]
        theirs = [folder for folder in folders if folder not in ours]
        for kind, found in (("bundles", ours), ("checkpoints", theirs)):
            if len(found) > 1:
                raise BundleError(
                    f"{found[0]} and {found[1]} are both {kind}, so they answer the same "
                    "questions. Give one of them, or run a sidecar for each."
                )
        if device != "cpu" and not theirs:
            raise BundleError(
                f"--device {device} is for a Medical-OpenJev checkpoint, and no --model is one. "
                "Bundles run on the CPU: leave the flag out."
            )
        stored = bundle.read(ours[0] if ours else bundle.SHIPPED)
        unified = Unified(stored, encoder or fetch_encoder(), threads)
        if not theirs:
            return cls(unified)
        return cls(unified, Checkpoint(theirs[0], unified, threads, device, calibrated=calibrated))

    def tokenize(self, facts: Sequence[Fact]) -> list[Ints]:
        return self._unified.encoder.tokens.tokenize(facts)

    def encode(self, tokens: Sequence[Ints]) -> list[Encoded]:
        return self._unified.encoder.encode(tokens)

    def needs_checkpoint(self, queries: Sequence[Query]) -> bool:
        return bool(self.checkpoint) and any(q.question.name in checkpoint.HEADS for q in queries)

    def read(
        self, facts: Sequence[Fact], encoded: Sequence[Encoded], queries: Sequence[Query]
    ) -> Reading:
        reading = self._unified.read(facts, encoded, queries)
        if not (self.checkpoint and facts):
            return reading
        names = [query.question.name for query in queries]
        answers = {n: self.checkpoint.estimate(n, facts) for n in checkpoint.HEADS if n in names}
        estimates = [
            _taken_over(ours, answers[name]) if name in answers else ours
            for name, ours in zip(names, reading.estimates, strict=True)
        ]
        return reading._replace(estimates=estimates)


def _taken_over(ours: Estimate, theirs: Estimate | None) -> Estimate:
    """The checkpoint's answer under our domain check. What it cannot read is out of domain."""
    if theirs is None:
        count = len(ours.probabilities)
        return Estimate([1 / count] * count, 0.0, None)
    return theirs._replace(population=ours.population)


def _locate(source: str) -> Path:
    """The folder that a --model names."""
    folder, hub = Path(source), _HUB_NAME.fullmatch(source)
    # Where the owner is a local folder, this is a mistyped path, and the hub should not hear of it.
    if hub and not Path(hub[2]).exists():
        cure = "Check the name and the tier, or download that folder elsewhere and give its path."
        return fetch(hub[1], [f"{hub[3]}/{file}" for file in checkpoint.FILES], "main", cure)
    if not folder.is_dir():
        raise BundleError(
            f"{source} is not a folder. Give a bundle's or a checkpoint's folder, or a hub name "
            "with its tier, such as fancc28/Medical-OpenJev:derm."
        )
    if not any((folder / file).exists() for file in (bundle.MANIFEST, checkpoint.SETTINGS)):
        tiers = [str(file.parent) for file in sorted(folder.glob(f"*/{checkpoint.SETTINGS}"))]
        raise BundleError(
            f"{source} holds neither {bundle.MANIFEST} nor {checkpoint.SETTINGS}. "
            f"Give {' or '.join(tiers) or 'the folder that does'}."
        )
    return folder
