"""What the engine serves: a bundle, and any checkpoints that take over some of its questions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from clingate_server.model import bundle
from clingate_server.model.download import fetch_encoder
from clingate_server.model.facts import Fact
from clingate_server.model.reading import Encoded, Ints, Query, Reading
from clingate_server.model.unified import Unified


class Model:
    def __init__(self, unified: Unified) -> None:
        self._unified = unified
        self.hash = unified.hash[:16]
        self.questions = {question.name: question for question in unified.manifest.questions}
        self.bundle_of = dict.fromkeys(self.questions, unified.manifest.name)

    @classmethod
    def load(
        cls,
        bundles: Sequence[str] = (),
        *,
        encoder: Path | None = None,
        threads: int = 1,
        device: str = "cpu",
    ) -> Self:
        stored = bundle.read(Path(bundles[0]) if bundles else bundle.SHIPPED)
        return cls(Unified(stored, encoder or fetch_encoder(), threads))

    def tokenize(self, facts: Sequence[Fact]) -> list[Ints]:
        return self._unified.encoder.tokens.tokenize(facts)

    def encode(self, tokens: Sequence[Ints]) -> list[Encoded]:
        return self._unified.encoder.encode(tokens)

    def read(
        self, facts: Sequence[Fact], encoded: Sequence[Encoded], queries: Sequence[Query]
    ) -> Reading:
        return self._unified.read(encoded, queries)
