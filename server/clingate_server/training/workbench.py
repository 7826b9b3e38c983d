"""The served encoder and pool over a growing set of weights, so heads are fitted as served."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clingate_server.model.encoder import Encoder
from clingate_server.model.evidence import Pool
from clingate_server.model.facts import Fact
from clingate_server.model.heads import Heads
from clingate_server.model.reading import Encoded, Floats, Tensors
from clingate_server.model.unified import for_serving


class Workbench:
    def __init__(self, folder: Path, tensors: Tensors, documents: Iterable[Sequence[Fact]]) -> None:
        """`documents` give the lexicon its terms and their frequencies."""
        self.tensors: dict[str, NDArray[Any]] = dict(tensors)
        self._weights = dict(for_serving(tensors))
        self._encoder = Encoder(folder, tensors)
        self._encoded: dict[Fact, Encoded] = {}
        seen = [{t for e in self._encode(facts) for t in e.terms.tolist()} for facts in documents]
        terms, counts = np.array(sorted(Counter(t for terms in seen for t in terms).items())).T
        idf = 1 + np.log((1 + len(seen)) / (1 + np.array([0, *counts])))
        self.set("lexicon", terms=terms.astype(np.int32), idf=idf.astype(np.float16))
        self.lexicon_size = len(idf)
        self._pool = Pool(self._weights)

    def _encode(self, facts: Sequence[Fact]) -> list[Encoded]:
        if new := [fact for fact in facts if fact not in self._encoded]:
            encoded = self._encoder.encode(self._encoder.tokens.tokenize(new))
            self._encoded.update(zip(new, encoded, strict=True))
        return [self._encoded[fact] for fact in facts]

    def heads(self, facts: Sequence[Fact]) -> Heads:
        return Heads(self._weights, self._pool(self._encode(facts)))

    def set(self, head: str, **parts: NDArray[Any]) -> None:
        tensors = {f"{head}.{name}": part for name, part in parts.items()}
        self.tensors |= tensors
        self._weights |= for_serving(tensors)

    def set_linear(self, head: str, fitted: tuple[Floats, Floats]) -> None:
        self.set(head, weight=fitted[0], bias=fitted[1])
