"""Reads a state: each question's head gives an estimate, and then the vetoes run.

The sidecar, `eval` and `fit` all go the same way: `plan`, encode what the plan names, `read`.
"""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from clingate_server.bundles.manifests import HeadBundle
from clingate_server.engine.catalogue import Catalogue, Frozen
from clingate_server.engine.loading import FROZEN_CACHE_MB, parts_of
from clingate_server.heads.checkpoint.served import HEADS, Checkpoint
from clingate_server.heads.full import Full
from clingate_server.heads.state import Head, State
from clingate_server.question import Question
from clingate_server.reading import (
    Emergency,
    Encoded,
    Estimate,
    Given,
    Notes,
    OtherTurn,
    Plan,
    Query,
    Raw,
    Reading,
)
from clingate_server.vetoes.emergency import EmergencyCheck, bare
from clingate_server.vetoes.other_turns import OtherTurns
from clingate_server.vetoes.prompts import without_definitions
from clingate_server.vetoes.subjects import OtherSubject
from clingate_text import Fact


class Model:
    """A full bundle, the head bundles beside it, and any checkpoint or bundles of format 1."""

    def __init__(
        self,
        full: Full,
        checkpoint: Checkpoint | None = None,
        beside: Sequence[HeadBundle] = (),
        frozen: Frozen | None = None,
    ) -> None:
        self.full, self.checkpoint, self.beside, self.frozen = full, checkpoint, beside, frozen
        self.encoder, self.memo = full.encoder, full.memo
        self.catalogue = Catalogue(full, checkpoint, beside, frozen)
        self.questions, self.heads = self.catalogue.questions, self.catalogue.heads
        # The questions whose answers take a pass of a checkpoint.
        self.slow = tuple(HEADS) if checkpoint else frozen.slow if frozen else ()
        hashes = [(checkpoint or full).hash, *sorted(each.hash for each in beside)]
        hashes += frozen.hashes if frozen else ()
        self.hash = hashlib.sha256(" ".join(hashes).encode()).hexdigest()[:16]

        cut_offs, known = full.manifest.cut_offs, self.encoder.tokens.vocabulary.__contains__
        self._emergency = EmergencyCheck(full.shared, cut_offs.emergency, known)
        self._other_turns = OtherTurns(full.shared, cut_offs.emergency.danger_stated, known)
        self.prepare = self._emergency.prepare
        self._other_subject = OtherSubject(full.shared, cut_offs.other_subject)

    @classmethod
    def load(
        cls,
        bundles: Sequence[str] = (),
        *,
        encoder: Path | None = None,
        threads: int = 1,
        device: str = "cpu",
        cache_mb: int = FROZEN_CACHE_MB,
        calibrated: bool = True,
    ) -> Self:
        """`bundles` names any head bundles, at most one checkpoint, and at most one full bundle,
        which takes the shipped one's place. Only format 1 needs `encoder` and `cache_mb`.

        Unless `calibrated`, a checkpoint's calibration is ignored, so that it can be made anew.
        """
        return cls(*parts_of(bundles, encoder, threads, device, cache_mb, calibrated))

    def plan(self, given: Given, queries: Sequence[Query], notes: Sequence[Notes] = ()) -> Plan:
        """`notes` has one for each fact, from a caller that keeps them."""
        # Format 1 encodes a subject itself, but the limits on its size still apply.
        asked = [self.heads.get(query.question.name, self.full).texts(query) for query in queries]
        if all(query.question.retrospective for query in queries):
            return Plan(given, queries, asked)
        unread = self._other_turns.unread(given.other_turns)
        other_turns = [
            OtherTurn(key, self.encoder.split(without_definitions(text)))
            for key, text in unread.items()
        ]
        notes = notes or [Notes() for _ in given.facts]
        return Plan(given, queries, asked, True, bare(given.facts, notes), other_turns, notes)

    def read(self, plan: Plan, encoded: Mapping[Fact, Encoded]) -> Reading:
        """`encoded` has the plan's `texts`."""
        given = plan.given
        state = self.full.state(given, encoded) if given.facts else None
        heads = [self.heads.get(query.question.name) for query in plan.queries]
        asked: dict[Head | None, list[Query]] = defaultdict(list)
        for head, query, texts in zip(heads, plan.queries, plan.asked, strict=True):
            its = [encoded[text] for text in texts]
            asked[head].append(query._replace(encoded=its) if its else query)
        answered = {
            head: iter(self._estimate(head, given, state, its)) for head, its in asked.items()
        }
        estimates = [next(answered[head]) for head in heads]
        if not state:
            return Reading(Emergency(), estimates)
        emergency, other_subject = self.vetoes(plan, state, encoded)
        for index, (head, query) in enumerate(zip(heads, plan.queries, strict=True)):
            if plan.checked and head is self.full:
                estimates[index] = head.agreeing(query.question, estimates[index], emergency)
            if other_subject and not query.question.retrospective:
                estimates[index] = _out_of_domain(estimates[index], frozen=head is None)
        return Reading(emergency, estimates)

    def vetoes(
        self, plan: Plan, state: State, encoded: Mapping[Fact, Encoded]
    ) -> tuple[Emergency, bool]:
        """The emergency check, and whether the state is about more than one patient as they are."""
        if not plan.checked:
            return Emergency(), False
        emergency = self._emergency(state, encoded, plan.notes)
        # Each is judged even where it cannot matter, so that a chat's next call need not read it.
        harmless = [self._other_turns.harmless(turn, encoded) for turn in plan.other_turns]
        if emergency.flagged is False and not all(harmless):
            emergency = emergency._replace(flagged=None)
        return emergency, self._other_subject(state, plan.notes)

    def _estimate(
        self, head: Head | None, given: Given, state: State | None, queries: Sequence[Query]
    ) -> Sequence[Estimate]:
        if head is None:
            assert self.frozen
            return self.frozen.read(given.raw or Raw(facts=[*map(str, given.facts)]), queries)
        return head.estimate(state, queries) if state else [_unread(q.question) for q in queries]


def _unread(question: Question) -> Estimate:
    if question.when_empty:
        return Estimate([float(o == question.when_empty) for o in question.options], 0.0, None)
    return Estimate([1 / len(question.options)] * len(question.options), 0.0, None)


def _out_of_domain(estimate: Estimate, *, frozen: bool) -> Estimate:
    if frozen:  # it keeps the population and the threshold that it always gave
        return estimate._replace(vetoed=estimate.vetoed or "OUT_OF_DOMAIN")
    return estimate._replace(population=None)
