"""What the engine serves: a full bundle, the head bundles beside it, and any checkpoint."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Self

from clingate_server.model import bundle, checkpoint
from clingate_server.model.bundle import Bundle, BundleError, HeadBundle
from clingate_server.model.catalogue import Catalogue
from clingate_server.model.checkpoint import Checkpoint
from clingate_server.model.download import fetch, fetch_encoder
from clingate_server.model.facts import Fact
from clingate_server.model.head import Head, State
from clingate_server.model.question import Question
from clingate_server.model.reading import Encoded, Estimate, Query, Reading
from clingate_server.model.tokens import Ids
from clingate_server.model.unified import Unified

_HUB_NAME = re.compile(r"((\w[\w.-]*)/\w[\w.-]*):(\w[\w-]*)", re.ASCII)


class Model:
    def __init__(
        self,
        unified: Unified,
        checkpoint: Checkpoint | None = None,
        beside: Sequence[HeadBundle] = (),
    ) -> None:
        self.unified, self.checkpoint = unified, checkpoint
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
        unified = Unified(stored, encoder or fetch_encoder(), threads, device)
        beside = [each for each in ours.values() if isinstance(each, HeadBundle)]
        # A shipped head bundle is left out if the operator gives their own, or another encoder.
        shipped = [
            each
            for each in map(bundle.read, bundle.SHIPPED_HEADS)
            if isinstance(each, HeadBundle)
            and each.manifest.built_on == unified.encoder_hash
            and all(each.manifest.kind != given.manifest.kind for given in beside)
        ]
        served = None
        if theirs:
            served = Checkpoint(theirs[0], unified, threads, device, calibrated=calibrated)
        return cls(unified, served, [*shipped, *beside])

    def tokenize(self, facts: Sequence[Fact]) -> list[Ids]:
        return self.unified.encoder.tokens.tokenize(facts)

    def encode(self, tokens: Sequence[Ids], alone: bool = True) -> list[Encoded]:
        return self.unified.encoder.encode(tokens, alone)

    def needs_checkpoint(self, queries: Sequence[Query]) -> bool:
        return bool(self.checkpoint) and any(q.question.name in checkpoint.HEADS for q in queries)

    def encoded(self, texts: Iterable[Fact]) -> dict[Fact, Encoded]:
        """For work outside the engine, which has a cache and a queue of its own."""
        distinct = list(dict.fromkeys(texts))
        return dict(zip(distinct, self.encode(self.tokenize(distinct)), strict=True))

    def texts(self, query: Query) -> Sequence[Fact]:
        """What must be encoded for a query, beside the state."""
        return self.catalogue.heads[query.question.name].texts(query)

    def state(
        self, facts: Sequence[Fact], encoded: Sequence[Encoded], as_of: date | None = None
    ) -> State:
        return State(facts, encoded, self.unified.heads(encoded), as_of)

    def read(
        self,
        facts: Sequence[Fact],
        encoded: Sequence[Encoded],
        queries: Sequence[Query],
        as_of: date | None = None,
    ) -> Reading:
        if not facts:
            return Reading(None, [_unread(query.question) for query in queries])
        state = self.state(facts, encoded, as_of)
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
        waiting = not all(query.question.retrospective for query in queries)
        return Reading(self.unified.emergency(state) if waiting else None, estimates)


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
