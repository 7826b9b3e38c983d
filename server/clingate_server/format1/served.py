"""Which questions the given format-1 folders answer, and their answers to a raw state."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from clingate_server.bundles.errors import BundleError
from clingate_server.format1 import bundle
from clingate_server.format1.bundle import Bundle, HeadBundle
from clingate_server.format1.checkpoint import Checkpoint, Published
from clingate_server.format1.facts import Fact, split
from clingate_server.format1.features import Piece, piece
from clingate_server.format1.fitted import Fitted
from clingate_server.format1.full import Full, State
from clingate_server.question import Question
from clingate_server.reading import Estimate, Query

CACHE_BYTES = 4 << 20
_CRITERIA = ("inclusion", "exclusion")
_VETOES: dict[bool | None, Literal["EMERGENCY", "OUT_OF_DOMAIN"] | None] = {
    True: "EMERGENCY",
    None: "OUT_OF_DOMAIN",
    False: None,
}


class Served:
    """Thread-safe. `encoder` is the folder of pretrained files.

    A checkpoint is served here if it has a format-1 `calibration`, or if a given bundle was made
    for it or would have stood beside it. Otherwise its questions are not among `questions`.
    """

    def __init__(
        self,
        folders: Sequence[Path],
        encoder: Path,
        published: Published | None = None,
        calibration: Path | None = None,
        cache_bytes: int = CACHE_BYTES,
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

        heads = [each for each in given.values() if isinstance(each, HeadBundle)]
        if self._stored:
            manifest = self._full.manifest
            self._serve(manifest.questions, manifest.name, manifest.weights_sha256)
        if published:
            checkpoint = Checkpoint(published, calibration, self._full)
            if calibration or full or any(h.manifest.built_on == checkpoint.hash for h in heads):
                self._checkpoint = checkpoint
                self._serve(checkpoint.questions.values(), published.name, checkpoint.hash)
                self.hashes.append(checkpoint.hash)
        for each in heads:
            if each.manifest.kind == "fitted":
                self._add(each)
            elif each.manifest.kind == "criteria":
                self.lapsed |= dict.fromkeys(_CRITERIA, each.manifest.name)
        self._recertified: set[str] = set()
        for each in heads:
            if each.manifest.kind == "recertified":
                self._recertify(each, beside_checkpoint=bool(published))

    @cached_property
    def _full(self) -> Full:
        """Not loaded for criteria bundles alone, which answer nothing here."""
        stored = self._stored or bundle.read(bundle.DEFAULT)
        assert isinstance(stored, Bundle)
        return Full(stored, self._encoder, self._cache_bytes)

    def _serve(self, questions: Iterable[Question], name: str, weights: str) -> None:
        for question in questions:
            self.questions[question.name] = question
            self.bundle_of[question.name], self.weights_of[question.name] = name, weights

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

    def _recertify(self, given: HeadBundle, *, beside_checkpoint: bool) -> None:
        manifest = given.manifest
        for question in manifest.questions:
            name = question.name
            if name in _CRITERIA and name not in self.questions:
                self.lapsed[name] = manifest.name
                continue
            taken_over = beside_checkpoint and name in ("specialty", "sufficient")
            if name not in self.questions and not taken_over:
                # Of the default bundle, only the questions that were recertified are served.
                full = self._full.manifest
                own = [each for each in full.questions if each.name == name]
                self._serve(own, full.name, full.weights_sha256)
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

    def read(
        self,
        queries: Sequence[Query],
        text: str = "",
        facts: Iterable[str] = (),
        messages: Iterable[tuple[str, str]] = (),
    ) -> list[Estimate]:
        """An estimate for each query, with the old veto. `messages` are (role, content) pairs."""
        found, emergency = split(text, facts, messages), None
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
