"""What the engine serves: a full bundle, the head bundles beside it, and any checkpoint."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from clingate_server.bundles import folder as bundle
from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.manifests import Bundle, HeadBundle
from clingate_server.heads.state import Head
from clingate_server.model import checkpoint
from clingate_server.model.catalogue import Catalogue
from clingate_server.model.checkpoint import Checkpoint
from clingate_server.model.download import fetch
from clingate_server.model.unified import Unified
from clingate_server.question import Question
from clingate_server.reading import Emergency, Encoded, Estimate, Given, Query, Reading
from clingate_text import Fact

_HUB_NAME = re.compile(r"((\w[\w.-]*)/\w[\w.-]*):(\w[\w-]*)", re.ASCII)


class Model:
    def __init__(
        self,
        unified: Unified,
        checkpoint: Checkpoint | None = None,
        beside: Sequence[HeadBundle] = (),
    ) -> None:
        self.unified, self.checkpoint, self.encoder = unified, checkpoint, unified.encoder
        self.catalogue = Catalogue(unified, checkpoint, beside)
        self.questions = self.catalogue.questions
        hashes = [(checkpoint or unified).hash, *sorted(each.hash for each in beside)]
        self.hash = hashlib.sha256(" ".join(hashes).encode()).hexdigest()[:16]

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
        """`bundles` names any head bundles, at most one checkpoint, and at most one full bundle,
        which takes the shipped one's place."""
        folders = [_locate(source) for source in bundles]
        ours = {f: bundle.read(f) for f in folders if (f / bundle.MANIFEST).exists()}
        full = {folder: each for folder, each in ours.items() if isinstance(each, Bundle)}
        theirs = [folder for folder in folders if folder not in ours]
        for kind, found in (("full bundles", list(full)), ("checkpoints", theirs)):
            if len(found) > 1:
                raise BundleError(
                    f"{found[0]} and {found[1]} are both {kind}, so they answer the same "
                    "questions. Give one of them, or run a sidecar for each."
                )
        stored = next(iter(full.values()), None) or bundle.read(bundle.SHIPPED)
        assert isinstance(stored, Bundle)
        unified = Unified(stored, threads, device)
        beside = [each for each in ours.values() if isinstance(each, HeadBundle)]
        # A shipped head bundle is left out if the operator gives their own, or another encoder.
        shipped = [
            each
            for each in map(bundle.read, bundle.SHIPPED_HEADS)
            if isinstance(each, HeadBundle)
            and each.manifest.built_on == unified.encoder.hash
            and all(each.manifest.kind != given.manifest.kind for given in beside)
        ]
        served = None
        if theirs:
            served = Checkpoint(theirs[0], unified, threads, device, calibrated=calibrated)
        return cls(unified, served, [*shipped, *beside])

    def needs_checkpoint(self, queries: Sequence[Query]) -> bool:
        return bool(self.checkpoint) and any(q.question.name in checkpoint.HEADS for q in queries)

    def texts(self, query: Query) -> Sequence[Fact]:
        """What must be encoded for a query, beside the state."""
        return self.catalogue.heads[query.question.name].texts(query)

    def read(
        self, given: Given, encoded: Mapping[Fact, Encoded], queries: Sequence[Query]
    ) -> Reading:
        """`encoded` has the facts and, unless every query is retrospective, `also_read`'s."""
        if not (facts := given.facts):
            return Reading(Emergency(), [_unread(query.question) for query in queries])
        state = self.unified.state(given, encoded)
        asked: dict[Head, list[Query]] = defaultdict(list)
        heads = [self.catalogue.heads[query.question.name] for query in queries]
        for head, query in zip(heads, queries, strict=True):
            asked[head].append(query)
        answered = {head: iter(head.estimate(state, its)) for head, its in asked.items()}
        estimates = [next(answered[head]) for head in heads]
        if self.checkpoint:
            names = [query.question.name for query in queries]
            theirs = {n: self.checkpoint.estimate(n, facts) for n in checkpoint.HEADS if n in names}
            estimates = [
                _taken_over(ours, theirs[name]) if name in theirs else ours
                for name, ours in zip(names, estimates, strict=True)
            ]
        if all(query.question.retrospective for query in queries):
            return Reading(Emergency(), estimates)
        emergency = self.unified.emergency(state, encoded, given.other_turns)
        other_subject = self.unified.other_subject(state)
        for index, (head, query) in enumerate(zip(heads, queries, strict=True)):
            if head is self.unified:
                estimates[index] = head.agreeing(query.question, estimates[index], emergency)
            if other_subject and not query.question.retrospective:
                estimates[index] = estimates[index]._replace(population=None)
        return Reading(emergency, estimates)


def _unread(question: Question) -> Estimate:
    if question.when_empty:
        return Estimate([float(o == question.when_empty) for o in question.options], 0.0, None)
    return Estimate([1 / len(question.options)] * len(question.options), 0.0, None)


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
