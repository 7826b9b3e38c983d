"""Settles, at start, which questions are served and which head answers each."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.manifests import HeadBundle
from clingate_server.heads.ad_hoc.served import AdHoc
from clingate_server.heads.checkpoint.served import Checkpoint
from clingate_server.heads.criteria.answers import Criteria
from clingate_server.heads.fitted import Fitted
from clingate_server.heads.full import Full
from clingate_server.heads.state import Head
from clingate_server.question import AD_HOC, Definition, Question
from clingate_server.reading import Estimate, Query, Raw

_log = logging.getLogger(__name__)
# Release 0.1 did not ship these, so its users may have fitted questions under their names.
_SHIPPED_SINCE = ("intent", "urgency")


class Frozen(Protocol):
    """What the folders of format 1 answer, with an encoder and vetoes of their own."""

    questions: dict[str, Question]
    bundle_of: dict[str, str]
    weights_of: dict[str, str]
    hashes: list[str]
    # The bundle of each question that it certified for criteria rules which have been replaced.
    lapsed: dict[str, str]
    # The questions whose answers take a pass of a checkpoint.
    slow: tuple[str, ...]

    def worded(self, state: Any, check: Callable[[int], None]) -> Raw: ...

    def read(self, raw: Raw, queries: Sequence[Query]) -> list[Estimate]: ...


class Catalogue:
    def __init__(
        self,
        full: Full,
        checkpoint: Checkpoint | None,
        beside: Sequence[HeadBundle],
        frozen: Frozen | None,
    ) -> None:
        manifest = full.manifest
        self.questions = {question.name: question for question in manifest.questions}
        self.bundle_of = dict.fromkeys(self.questions, manifest.name)
        # What a recertified question must be built on.
        self.weights_of = dict.fromkeys(self.questions, manifest.weights_sha256)
        # A question of format 1 has none.
        self.heads: dict[str, Head] = dict.fromkeys(self.questions, full)
        self.heads[AD_HOC] = AdHoc(full.encoder)
        self._fitted_to: dict[str, str] = {}
        # The shipped questions whose place a fitted one may still take.
        self.replaceable = {name for name in _SHIPPED_SINCE if name in self.questions}
        if checkpoint:
            self.questions |= checkpoint.questions
            self.heads |= dict.fromkeys(checkpoint.questions, checkpoint)
            self.bundle_of |= dict.fromkeys(checkpoint.questions, checkpoint.name)
            self.weights_of |= dict.fromkeys(checkpoint.questions, checkpoint.hash)
        for each in beside:
            if each.manifest.kind == "criteria":
                self._add(each, full)
        if frozen:
            self._give_way_to(frozen)
        for each in beside:
            if each.manifest.kind == "fitted":
                self._add(each, full)
        self._recertified: set[str] = set()
        for each in beside:
            if each.manifest.kind == "recertified":
                self._recertify(each)

    def fitted_to(self, definition: Definition) -> Question | None:
        name = self._fitted_to.get(definition.fingerprint) if self._fitted_to else None
        return self.questions[name] if name else None

    def _vacate(self, name: str, bundle: str) -> None:
        """A user's question keeps its name, even if one of that name has been shipped since."""
        if name in self.replaceable:
            self.replaceable.remove(name)
            del self.questions[name]
            _log.warning("Bundle %s answers %s, in place of the shipped question.", bundle, name)

    def _give_way_to(self, frozen: Frozen) -> None:
        for name in frozen.questions:
            self._vacate(name, frozen.bundle_of[name])
        self.questions |= frozen.questions
        self.bundle_of |= frozen.bundle_of
        self.weights_of |= frozen.weights_of
        for name, question in frozen.questions.items():
            self.heads.pop(name, None)
            if question.fingerprint:
                self._fitted_to[question.fingerprint] = name
        for name, bundle in frozen.lapsed.items():
            _log.warning(
                "Bundle %(bundle)s certified %(name)s for rules that have been replaced, so its "
                "answers escalate as UNCERTIFIED. Certify it again with `clingate fit FILE --name "
                "%(name)s --calibrate-only --out DIR`, and serve DIR in that bundle's place.",
                {"bundle": bundle, "name": name},
            )
            if name in self.heads:
                self.questions[name] = self.questions[name].model_copy(update={"certificates": ()})

    def _add(self, bundle: HeadBundle, full: Full) -> None:
        manifest = bundle.manifest
        if manifest.built_on != full.encoder.hash:
            raise BundleError(
                f"Bundle {manifest.name} was fitted on another encoder than "
                f"{full.manifest.name}'s. Serve it beside that one, or fit it again."
            )
        head = (Criteria if manifest.kind == "criteria" else Fitted)(bundle, full.encoder)
        for question in manifest.questions:
            name = question.name
            self._vacate(name, manifest.name)
            taken = name == AD_HOC or name in self.questions
            if rival := name if taken else self._fitted_to.get(question.fingerprint):
                raise BundleError(
                    f"Bundle {manifest.name} answers the same question as {rival}, which is "
                    "already served. Give one of them, or fit it under another name."
                )
            self.questions[name], self.heads[name] = question, head
            self.bundle_of[name], self.weights_of[name] = manifest.name, manifest.weights_sha256
            if question.fingerprint:
                self._fitted_to[question.fingerprint] = name

    def _recertify(self, bundle: HeadBundle) -> None:
        manifest = bundle.manifest
        for question in manifest.questions:
            name = question.name
            if self.weights_of.get(name) != manifest.built_on:
                raise BundleError(
                    f"Bundle {manifest.name} certifies {name} for weights that are not being "
                    "served. Run `clingate fit --calibrate-only` again."
                )
            if name in self._recertified:
                raise BundleError(
                    f"Bundles {self.bundle_of[name]} and {manifest.name} both certify {name}. "
                    "Give one of them."
                )
            self._recertified.add(name)
            update = {"certificates": question.certificates}
            self.questions[name] = self.questions[name].model_copy(update=update)
            self.bundle_of[name] = manifest.name
