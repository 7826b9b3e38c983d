"""The served encoder and outputs over a growing set of weights, so heads are fitted as served."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clingate_lab.examples import OUTPUTS
from clingate_server.encoder.encoder import Encoder
from clingate_server.encoder.memo import Memo
from clingate_server.heads.outputs import WORDINGS, Outputs, Shared
from clingate_server.reading import Encoded, Floats, Tensors
from clingate_text import Fact

_MIN_DOCUMENTS = 2


class Workbench:
    def __init__(
        self, encoder: Encoder, pool: Tensors, documents: Iterable[Sequence[Fact]]
    ) -> None:
        """`documents` give the lexicon its terms and their frequencies."""
        self.encoder = encoder
        self._memo = Memo(encoder)
        seen = [{t for terms in self._terms(facts) for t in terms.tolist()} for facts in documents]
        common = [pair for pair in Counter(chain(*seen)).items() if pair[1] >= _MIN_DOCUMENTS]
        terms, counts = np.array(sorted(common)).T
        idf = 1 + np.log((1 + len(seen)) / (1 + np.array([0, *counts])))
        self.lexicon_size, columns = len(idf), sum(OUTPUTS.values())
        # What is yet to be fitted starts out changing nothing.
        self.tensors: dict[str, NDArray[Any]] = dict(pool) | {
            "lexical.weight": np.zeros((len(idf), columns), np.float32),
            "lexical.bias": np.zeros(columns, np.float32),
            "garbled.weight": np.zeros((encoder.width, 1), np.float32),
            "garbled.bias": np.zeros(1, np.float32),
            "shifts": np.zeros(columns, np.float32),
            "temperatures": np.ones((len(WORDINGS), 2, columns), np.float32),
        }
        self.set("lexicon", terms=terms.astype(np.int32), idf=idf.astype(np.float16))

    def _terms(self, facts: Sequence[Fact]) -> list[NDArray[np.int64]]:
        return self.encoder.tokens.pack(self.encoder.tokens.tokenize(facts)).terms

    def encode(self, facts: Iterable[Fact]) -> list[Encoded]:
        """Many at once is quicker than a state at a time."""
        facts = list(facts)
        encoded = self._memo(facts)
        return [encoded[fact] for fact in facts]

    def outputs(self, facts: Sequence[Fact]) -> Outputs:
        return self.shared(self.encode(facts))

    def words_alone(self, facts: Sequence[Fact]) -> Outputs:
        """For the lexical experts, which need no vectors."""
        blank = np.zeros((1, self.encoder.width), np.float32)
        return self.shared([Encoded(blank, terms, 1) for terms in self._terms(facts)])

    def set(self, head: str, **parts: NDArray[Any]) -> None:
        self.update({f"{head}.{name}": part for name, part in parts.items()})

    def update(self, tensors: Tensors) -> None:
        self.tensors |= tensors
        self.shared = Shared(self.tensors, OUTPUTS)

    def set_linear(self, head: str, fitted: tuple[Floats, Floats]) -> None:
        self.set(head, weight=fitted[0], bias=fitted[1])
