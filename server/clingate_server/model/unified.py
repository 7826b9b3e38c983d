"""Serves a full bundle: one encoding of the facts answers all of its questions."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from clingate_server.model import denials, vitals
from clingate_server.model.bundle import Bundle, BundleError, digest
from clingate_server.model.encoder import Encoder
from clingate_server.model.evidence import Pool
from clingate_server.model.facts import Fact, split
from clingate_server.model.head import State
from clingate_server.model.heads import Heads
from clingate_server.model.legibility import all_legible
from clingate_server.model.reading import Encoded, Estimate, Query, Tensors

# Processors round floats differently, which can move an int8 activation by a step.
_REFERENCE_TOLERANCE = 0.02
_MAX_CLAUSES = 32
# A rule knows no context, such as an infant's normal range, so it only tips the answer to yes.
_BY_RULE = 0.51


def for_serving(tensors: Tensors) -> Tensors:
    """The heads' weights in float32. Term tables are stored in half precision."""
    heads = {name: t for name, t in tensors.items() if not name.startswith("encoder.")}
    return {n: t.astype(np.float32) if t.dtype == np.float16 else t for n, t in heads.items()}


class Unified:
    def __init__(
        self, bundle: Bundle, encoder: Path, threads: int = 1, device: str = "cpu"
    ) -> None:
        self.manifest, self.hash = bundle.manifest, bundle.hash
        self.encoder_hash = bundle.encoder_hash
        pin = bundle.manifest.encoder
        for name, expected in pin.sha256.items():
            if not (encoder / name).is_file() or digest(encoder / name) != expected:
                raise BundleError(
                    f"{encoder / name} is missing, or is not {pin.repository}'s file at revision "
                    f"{pin.revision}. `clingate download DIR` fetches the right one."
                )
        self.encoder = Encoder(encoder, bundle.tensors, threads, device)
        self.weights = for_serving(bundle.tensors)
        self._pool = Pool(self.weights)
        for reference in bundle.manifest.references:
            encoded = self.encoder.encode(self.encoder.tokens.tokenize(split(reference.text)))
            drift = np.abs(
                np.subtract(self.heads(encoded).specialty, reference.probabilities)
            ).max()
            if not drift <= _REFERENCE_TOLERANCE:
                raise BundleError(
                    f"Bundle {self.manifest.name} does not reproduce its reference outputs on this "
                    f"runtime (off by {drift:.3f}), so its certificates would not hold."
                )

    def heads(self, encoded: Sequence[Encoded]) -> Heads:
        return Heads(self.weights, self._pool(encoded))

    def texts(self, query: Query) -> list[Fact]:
        return [Fact(query.subject)] if query.subject else []

    def estimate(self, state: State, queries: Sequence[Query]) -> list[Estimate]:
        return [self._estimate(state, query) for query in queries]

    def _estimate(self, state: State, query: Query) -> Estimate:
        name, draft = query.question.name, self.heads(query.encoded) if query.encoded else None
        estimate = state.heads.estimate(name, self.manifest.guards, draft, query.claimed_confidence)
        if name == "emergency" and _critical(state.facts):
            yes = max(estimate.probabilities[1], _BY_RULE)
            return estimate._replace(probabilities=[1 - yes, yes], p_act=yes)
        return estimate

    def emergency(self, state: State) -> bool | None:
        guards = self.manifest.guards
        emergency = _critical(state.facts) or state.heads.flagged(guards)
        if emergency:
            return True
        # Few states have any, so they are encoded here, outside the engine's cache and queue.
        clauses = list(islice(denials.resumed(state.facts), _MAX_CLAUSES + 1))
        if len(clauses) > _MAX_CLAUSES:
            return None
        if clauses:
            encoded = self.encoder.encode(self.encoder.tokens.tokenize(clauses), alone=False)
            if self.heads(encoded).alarm >= guards.alarm:
                return True
        return emergency if all_legible(state.facts, state.encoded, self._pool) else None


def _critical(facts: Sequence[Fact]) -> bool:
    return vitals.critical(facts) or denials.lifeless(facts)
