"""What the engine serves: a full bundle, the head bundles beside it, and any checkpoint."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from clingate_server.bundles import folder as bundle
from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.manifests import Bundle, HeadBundle
from clingate_server.heads.state import Head, State
from clingate_server.model import published
from clingate_server.model.catalogue import Catalogue, Frozen, refuse_unanswerable
from clingate_server.model.checkpoint import CALIBRATION, HEADS, Checkpoint, header_in
from clingate_server.model.download import fetch, fetch_encoder
from clingate_server.model.unified import Unified, answerable
from clingate_server.question import Question
from clingate_server.reading import Emergency, Encoded, Estimate, Given, Query, Raw, Reading
from clingate_text import Fact

_HUB_NAME = re.compile(r"((\w[\w.-]*)/\w[\w.-]*):(\w[\w-]*)", re.ASCII)
_FROZEN_CACHE_MB = 4
# How many options each has, and whether it takes a subject.
_FORMAT_1_ANSWERS = {
    "specialty": (16, False),
    "sufficient": (2, False),
    "answer_ok": (2, True),
    "emergency": (2, False),
}


class Model:
    def __init__(
        self,
        unified: Unified,
        checkpoint: Checkpoint | None = None,
        beside: Sequence[HeadBundle] = (),
        frozen: Frozen | None = None,
    ) -> None:
        self.unified, self.checkpoint, self.encoder = unified, checkpoint, unified.encoder
        self._frozen = frozen
        self._slow = HEADS if checkpoint else frozen.slow if frozen else ()
        self.catalogue = Catalogue(unified, checkpoint, beside, frozen)
        self.questions = self.catalogue.questions
        hashes = [(checkpoint or unified).hash, *sorted(each.hash for each in beside)]
        hashes += frozen.hashes if frozen else ()
        self.hash = hashlib.sha256(" ".join(hashes).encode()).hexdigest()[:16]

    @classmethod
    def load(
        cls,
        bundles: Sequence[str] = (),
        *,
        encoder: Path | None = None,
        threads: int = 1,
        device: str = "cpu",
        cache_mb: int = _FROZEN_CACHE_MB,
        calibrated: bool = True,
    ) -> Self:
        """`bundles` names any head bundles, at most one checkpoint, and at most one full bundle,
        which takes the shipped one's place. Only format 1 needs `encoder` and `cache_mb`.

        Unless `calibrated`, a checkpoint's calibration is ignored, so that it can be made anew.
        """
        folders = [_locate(source) for source in bundles]
        theirs = [folder for folder in folders if not (folder / bundle.MANIFEST).exists()]
        older = [folder for folder in folders if _has_format_1(folder)]
        ours = {folder: bundle.read(folder) for folder in folders if folder not in theirs + older}
        full = {folder: each for folder, each in ours.items() if isinstance(each, Bundle)}
        for kind, found in (("full bundles", list(full)), ("checkpoints", theirs)):
            if len(found) > 1:
                raise BundleError(
                    f"{found[0]} and {found[1]} are both {kind}, so they answer the same "
                    "questions. Give one of them, or run a sidecar for each."
                )
        stored = next(iter(full.values()), None) or bundle.read(bundle.SHIPPED)
        assert isinstance(stored, Bundle)
        refuse_unanswerable(stored.manifest.name, stored.manifest.questions, answerable(stored))
        unified = Unified(stored, threads, device)
        beside = [each for each in ours.values() if isinstance(each, HeadBundle)]
        # A shipped head bundle is left out only for the operator's own version, or their encoder.
        shipped = [
            each
            for each in map(bundle.read, bundle.SHIPPED_HEADS)
            if isinstance(each, HeadBundle)
            and each.manifest.built_on == unified.encoder.hash
            and not any(_replaces(given, each) for given in beside)
        ]
        header = header_in(theirs[0]) if theirs and calibrated else None
        network = None
        if theirs:
            tier = header.tier if header else None
            network = published.Published(theirs[0], threads, device, tier)
        calibration = theirs[0] / CALIBRATION if header and header.format == 1 else None
        frozen = checkpoint = None
        if older or calibration:
            from clingate_server import format1

            frozen = format1.Served(
                older,
                lambda: encoder or fetch_encoder(),
                min(cache_mb, _FROZEN_CACHE_MB) << 20,
                network,
                calibration,
                moved_on=not calibrated or bool(header and not calibration),
            )
            for folder in older:
                _check_format_1(folder)
        if network and not (frozen and frozen.slow):
            checkpoint = Checkpoint(network, unified, calibrated=bool(header))
        return cls(unified, checkpoint, [*shipped, *beside], frozen)

    def needs_checkpoint(self, queries: Sequence[Query]) -> bool:
        return any(query.question.name in self._slow for query in queries)

    def raw_of(
        self, state: Any, queries: Collection[Query], check: Callable[[int], None]
    ) -> Raw | None:
        """A JSON state in format 1's words, if a query needs them. `check` gets their length."""
        if self._frozen and any(q.question.name not in self.catalogue.heads for q in queries):
            return self._frozen.worded(state, check)
        return None

    def texts(self, query: Query) -> Sequence[Fact]:
        """What must be encoded for a query, beside the state."""
        # Format 1 encodes a subject itself, but the limits on its size still apply.
        return self.catalogue.heads.get(query.question.name, self.unified).texts(query)

    def read(
        self, given: Given, encoded: Mapping[Fact, Encoded], queries: Sequence[Query]
    ) -> Reading:
        """`encoded` has the facts and, unless every query is retrospective, `also_read`'s."""
        state = self.unified.state(given, encoded) if given.facts else None
        heads = [self.catalogue.heads.get(query.question.name) for query in queries]
        asked: dict[Head | None, list[Query]] = defaultdict(list)
        for head, query in zip(heads, queries, strict=True):
            asked[head].append(query)
        answered = {
            head: iter(self._estimate(head, given, state, its)) for head, its in asked.items()
        }
        estimates = [next(answered[head]) for head in heads]
        if not state or all(query.question.retrospective for query in queries):
            return Reading(Emergency(), estimates)
        emergency = self.unified.emergency(state, encoded, given.other_turns)
        other_subject = self.unified.other_subject(state)
        for index, (head, query) in enumerate(zip(heads, queries, strict=True)):
            if head is self.unified:
                estimates[index] = head.agreeing(query.question, estimates[index], emergency)
            if other_subject and not query.question.retrospective:
                estimates[index] = _out_of_domain(estimates[index], frozen=head is None)
        return Reading(emergency, estimates)

    def _estimate(
        self, head: Head | None, given: Given, state: State | None, queries: Sequence[Query]
    ) -> Sequence[Estimate]:
        if head is None:
            assert self._frozen
            return self._frozen.read(given.raw or Raw(facts=[*map(str, given.facts)]), queries)
        if state is None:
            return [_unread(query.question) for query in queries]
        estimates = list(head.estimate(state, queries))
        if self.checkpoint and head is self.unified:
            # One pass for a question, however often it is asked.
            names = [query.question.name for query in queries]
            theirs = {
                name: self.checkpoint.estimate(name, state.facts, ours.population)
                for name, ours in dict(zip(names, estimates, strict=True)).items()
                if name in HEADS
            }
            estimates = list(map(theirs.get, names, estimates))
        return estimates


def _unread(question: Question) -> Estimate:
    if question.when_empty:
        return Estimate([float(o == question.when_empty) for o in question.options], 0.0, None)
    return Estimate([1 / len(question.options)] * len(question.options), 0.0, None)


def _out_of_domain(estimate: Estimate, *, frozen: bool) -> Estimate:
    if frozen:  # it keeps the population and the threshold that it always gave
        return estimate._replace(vetoed=estimate.vetoed or "OUT_OF_DOMAIN")
    return estimate._replace(population=None)


def _replaces(given: HeadBundle, shipped: HeadBundle) -> bool:
    names = {question.name for question in shipped.manifest.questions}
    same_kind = given.manifest.kind == shipped.manifest.kind
    return same_kind and any(question.name in names for question in given.manifest.questions)


def _check_format_1(folder: Path) -> None:
    """The frozen code gives any question that it does not know the answer to `sufficient`."""
    fields = json.loads((folder / bundle.MANIFEST).read_bytes())
    if "kind" not in fields:
        questions = map(Question.model_validate, fields["questions"])
        refuse_unanswerable(fields["name"], questions, _FORMAT_1_ANSWERS)


def _has_format_1(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / bundle.MANIFEST).read_bytes())["format"] == 1)
    except (OSError, ValueError, LookupError, TypeError):
        return False  # reading it as the current format says what is wrong


def _locate(source: str) -> Path:
    """The folder that a --model names."""
    folder, hub = Path(source), _HUB_NAME.fullmatch(source)
    # Where the owner is a local folder, this is a mistyped path, and the hub should not hear of it.
    if hub and not Path(hub[2]).exists():
        cure = "Check the name and the tier, or download that folder elsewhere and give its path."
        return fetch(hub[1], [f"{hub[3]}/{file}" for file in published.FILES], "main", cure)
    if not folder.is_dir():
        raise BundleError(
            f"{source} is not a folder. Give a bundle's or a checkpoint's folder, or a hub name "
            "with its tier, such as fancc28/Medical-OpenJev:derm."
        )
    if not any((folder / file).exists() for file in (bundle.MANIFEST, published.SETTINGS)):
        tiers = [str(file.parent) for file in sorted(folder.glob(f"*/{published.SETTINGS}"))]
        raise BundleError(
            f"{source} holds neither {bundle.MANIFEST} nor {published.SETTINGS}. "
            f"Give {' or '.join(tiers) or 'the folder that does'}."
        )
    return folder
