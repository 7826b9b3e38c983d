"""Which questions the given format-1 folders answer, and their answers to a raw state."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from clingate_server.bundles.errors import BundleError
from clingate_server.format1 import bundle
from clingate_server.format1.bundle import Bundle, HeadBundle
from clingate_server.format1.chat import as_released
from clingate_server.format1.checkpoint import HEADS, Checkpoint, Published
from clingate_server.format1.facts import Fact, split
from clingate_server.format1.features import Piece, piece
from clingate_server.format1.fitted import Fitted
from clingate_server.format1.full import Full, State
from clingate_server.format1.json_state import Wording
from clingate_server.question import Question
from clingate_server.reading import Estimate, Query, Raw

_CRITERIA = ("inclusion", "exclusion")
_VETOES: dict[bool | None, Literal["EMERGENCY", "OUT_OF_DOMAIN"] | None] = {
    True: "EMERGENCY",
    None: "OUT_OF_DOMAIN",
    False: None,
}


class Served:
    """Thread-safe. `encoder` gives the folder of pretrained files, if they are needed.

    A checkpoint is served here if it has a format-1 `calibration`, or if a given bundle was made
    for it or would have stood beside it. Otherwise, and always if it has `moved_on` to a later
    format, its questions are left out.
    """

    def __init__(
        self,
        folders: Sequence[Path],
        encoder: Callable[[], Path],
        cache_bytes: int,
        published: Published | None = None,
        calibration: Path | None = None,
        *,
        moved_on: bool = False,
    ) -> None:
        given = {folder: bundle.read(folder) for folder in dict.fromkeys(folders)}
        full = {folder: each for folder, each in given.items() if isinstance(each, Bundle)}
        if len(full) > 1:
            first, second, *_ = full
            raise BundleError(
                f"{first} and {second} are both full bundles, so they answer the same questions. "
                "Give one of them, or run a sidecar for each."
            )
        self._stored, self._encoder = next(iter(full.values()), None), encoder
        self._cache_bytes = cache_bytes
        self.hashes = sorted(each.hash for each in given.values())
        self.questions: dict[str, Question] = {}
        self.bundle_of: dict[str, str] = {}
        # What a recertified question must be built on.
        self.weights_of: dict[str, str] = {}
        # The bundle of each question whose certificates were for criteria rules that are gone.
        self.lapsed: dict[str, str] = {}
        self._fitted: dict[str, Fitted] = {}
        self._checkpoint: Checkpoint | None = None
        # The questions whose answers take a pass of the checkpoint.
        self.slow: tuple[str, ...] = ()

        heads = [each for each in given.values() if isinstance(each, HeadBundle)]
        self._taken_over = set(HEADS if published else ())
        if self._stored:
            self._serve_own(question.name for question in self._stored.manifest.questions)
        certified = any(q.name in HEADS for each in heads for q in each.manifest.questions)
        if published and not moved_on and (calibration or full or certified):
            self._checkpoint, self.slow = Checkpoint(published, calibration, self._full), (*HEADS,)
            self._serve(self._checkpoint.questions.values(), published.name, self._checkpoint.hash)
            self.hashes.append(self._checkpoint.hash)
        for each in heads:
            if each.manifest.kind == "fitted":
                self._add(each)
            elif each.manifest.kind == "criteria":
                self.lapsed |= dict.fromkeys(_CRITERIA, each.manifest.name)
        self._recertified: set[str] = set()
        for each in heads:
            if each.manifest.kind == "recertified":
                self._recertify(each)

    @cached_property
    def _full(self) -> Full:
        """Not loaded for criteria bundles alone, which answer nothing here."""
        stored = self._stored or bundle.read(bundle.DEFAULT)
        assert isinstance(stored, Bundle)
        return Full(stored, self._encoder(), self._cache_bytes)

    def _serve(self, questions: Iterable[Question], name: str, weights: str) -> None:
        for question in questions:
            self.questions[question.name] = question
            self.bundle_of[question.name], self.weights_of[question.name] = name, weights

    def _serve_own(self, names: Iterable[str]) -> None:
        manifest, wanted = self._full.manifest, {*names} - self._taken_over
        questions = [question for question in manifest.questions if question.name in wanted]
        self._serve(questions, manifest.name, manifest.weights_sha256)

    def _add(self, given: HeadBundle) -> None:
        manifest = given.manifest
        if manifest.built_on != self._full.encoder_hash:
            raise BundleError(
                f"Bundle {manifest.name} was fitted on another encoder than "
                f"{self._full.manifest.name}'s. Serve it beside that one, or fit it again."
            )
        head = Fitted(given, len(self._full.weights["meaning.bias"]))
        (question,) = manifest.questions
        for rival in self.questions.values():
            if rival.name == question.name or "" != rival.fingerprint == question.fingerprint:
                raise BundleError(
                    f"Bundle {manifest.name} answers the same question as {rival.name}, which is "
                    "already served. Give one of them, or fit it under another name."
                )
        self._fitted[question.name] = head
        self._serve([question], manifest.name, manifest.weights_sha256)

    def _recertify(self, given: HeadBundle) -> None:
        manifest = given.manifest
        for question in manifest.questions:
            name = question.name
            if name in _CRITERIA and name not in self.questions:
                self.lapsed[name] = manifest.name
                continue
            if name not in self.questions:
                # Of the default bundle, only the questions that were recertified are served.
                self._serve_own([name])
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

    def worded(self, state: Any, check: Callable[[int], None]) -> Raw:
        """A state that came as JSON. `check` is given the length of its words as they grow."""
        return Wording(check).raw(state)

    def read(self, raw: Raw, queries: Sequence[Query]) -> list[Estimate]:
        """An estimate for each query, with the old veto."""
        found, emergency = split(raw.text, raw.facts, as_released(raw.messages)), None
        if found:
            state = self._full.state(found)
            fitted = any(query.question.name in self._fitted for query in queries)
            pieces = list(map(piece, found, state.encoded)) if fitted else []
            estimates = [self._estimate(state, pieces, query) for query in queries]
            if not all(query.question.retrospective for query in queries):
                emergency = self._full.emergency(state)
        else:
            counts = (len(query.question.options) for query in queries)
            estimates = [Estimate([1 / count] * count, 0.0, None) for count in counts]
        return [
            each if query.question.retrospective else each._replace(vetoed=_VETOES[emergency])
            for query, each in zip(queries, estimates, strict=True)
        ]

    def _estimate(self, state: State, pieces: Sequence[Piece], query: Query) -> Estimate:
        name = query.question.name
        about = self._full.encode([Fact(query.subject)])[0] if query.subject else None
        if name in self._fitted:
            return self._fitted[name].estimate(state, pieces, query, about)
        estimate = self._full.estimate(state, query, about)
        if self._checkpoint and name in self._checkpoint.questions:
            return self._checkpoint.estimate(name, state.facts, estimate.population)
        return estimate
