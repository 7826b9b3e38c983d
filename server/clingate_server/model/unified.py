"""Serves a bundle: one encoding of the facts answers all of its questions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clingate_server.model import vitals
from clingate_server.model.bundle import Bundle, BundleError, digest
from clingate_server.model.encoder import Encoder
from clingate_server.model.evidence import Pool
from clingate_server.model.facts import Fact, split
from clingate_server.model.heads import Heads
from clingate_server.model.legibility import all_legible
from clingate_server.model.reading import Encoded, Estimate, Query, Reading, Tensors

# Processors round floats differently, which can move an int8 activation by a step.
_REFERENCE_TOLERANCE = 0.02


def for_serving(tensors: Tensors) -> Tensors:
    """The heads' weights in float32. Term tables are stored in half precision."""
    heads = {name: t for name, t in tensors.items() if not name.startswith("encoder.")}
    return {n: t.astype(np.float32) if t.dtype == np.float16 else t for n, t in heads.items()}


class Unified:
    def __init__(self, bundle: Bundle, encoder: Path, threads: int = 1) -> None:
        self.manifest, self.hash = bundle.manifest, bundle.hash
        pin = bundle.manifest.encoder
        for name, expected in pin.sha256.items():
            if not (encoder / name).is_file() or digest(encoder / name) != expected:
                raise BundleError(
                    f"{encoder / name} is missing, or is not {pin.repository}'s file at revision "
                    f"{pin.revision}. `clingate download DIR` fetches the right one."
                )
        self.encoder = Encoder(encoder, bundle.tensors, threads)
        self._weights = for_serving(bundle.tensors)
        self._pool = Pool(self._weights)
        for reference in bundle.manifest.references:
            encoded = self.encoder.encode(self.encoder.tokens.tokenize(split(reference.text)))
            drift = np.abs(self.heads(encoded).specialty - reference.probabilities).max()
            if not drift <= _REFERENCE_TOLERANCE:
                raise BundleError(
                    f"Bundle {self.manifest.name} does not reproduce its reference outputs on this "
                    f"runtime (off by {drift:.3f}), so its certificates would not hold."
                )

    def heads(self, encoded: Sequence[Encoded]) -> Heads:
        return Heads(self._weights, self._pool(encoded))

    def read(
        self, facts: Sequence[Fact], encoded: Sequence[Encoded], queries: Sequence[Query]
    ) -> Reading:
        if not encoded:
            sizes = (len(query.question.options) for query in queries)
            return Reading(None, [Estimate([1 / n] * n, 0.0, None) for n in sizes])
        heads, guards = self.heads(encoded), self.manifest.guards
        estimates = [
            heads.estimate(question.name, guards, subject and self.heads([subject]), claimed)
            for question, subject, claimed in queries
        ]
        emergency = vitals.critical(facts) or heads.flagged(guards)
        if emergency is False and not all_legible(facts, encoded, self._pool):
            emergency = None
        return Reading(emergency, estimates)
