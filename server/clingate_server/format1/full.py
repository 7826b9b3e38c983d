"""Serves a full bundle: its encoder, its own questions and its emergency check."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clingate_server.bundles.errors import BundleError
from clingate_server.format1 import rules
from clingate_server.format1.bundle import Bundle, digest
from clingate_server.format1.encoder import Encoded, Encoder
from clingate_server.format1.evidence import Pool
from clingate_server.format1.facts import Fact, split
from clingate_server.format1.heads import Heads
from clingate_server.reading import Estimate, Query

# Processors round floats differently, which can move an int8 activation by a step.
_REFERENCE_TOLERANCE = 0.02
_MAX_CLAUSES = 32
# A rule knows no context, such as an infant's normal range, so it only tips the answer to yes.
_BY_RULE = 0.51


class State(NamedTuple):
    """At least one fact, encoded and pooled once for all the questions of a request."""

    facts: Sequence[Fact]
    encoded: Sequence[Encoded]
    heads: Heads


class Full:
    def __init__(self, bundle: Bundle, encoder: Path, cache_bytes: int) -> None:
        self.manifest, self.hash = bundle.manifest, bundle.hash
        self.encoder_hash = bundle.encoder_hash
        pin = bundle.manifest.encoder
        for name, expected in pin.sha256.items():
            if not (encoder / name).is_file() or digest(encoder / name) != expected:
                raise BundleError(
                    f"{encoder / name} is missing, or is not {pin.repository}'s file at revision "
                    f"{pin.revision}. `clingate download DIR` fetches the right one."
                )
        self.encode = Encoder(encoder, bundle.tensors, cache_bytes)
        # Term tables are stored in half precision.
        self.weights = {
            name: tensor.astype(np.float32) if tensor.dtype == np.float16 else tensor
            for name, tensor in bundle.tensors.items()
            if not name.startswith("encoder.")
        }
        self._pool = Pool(self.weights)
        for reference in bundle.manifest.references:
            found = self.state(split(reference.text)).heads.specialty
            drift = np.abs(np.subtract(found, reference.probabilities)).max()
            if not drift <= _REFERENCE_TOLERANCE:
                raise BundleError(
                    f"Bundle {self.manifest.name} does not reproduce its reference outputs on this "
                    f"runtime (off by {drift:.3f}), so its certificates would not hold."
                )

    def state(self, facts: Sequence[Fact]) -> State:
        encoded = self.encode(facts)
        return State(facts, encoded, self._heads(encoded))

    def _heads(self, encoded: Sequence[Encoded]) -> Heads:
        return Heads(self.weights, self._pool(encoded))

    def estimate(self, state: State, query: Query, about: Encoded | None) -> Estimate:
        name, draft = query.question.name, self._heads([about]) if about else None
        estimate = state.heads.estimate(name, self.manifest.guards, draft, query.claimed_confidence)
        if name == "emergency" and rules.critical(state.facts):
            yes = max(estimate.probabilities[1], _BY_RULE)
            return estimate._replace(probabilities=[1 - yes, yes], p_act=yes)
        return estimate

    def emergency(self, state: State) -> bool | None:
        guards = self.manifest.guards
        emergency = rules.critical(state.facts) or state.heads.flagged(guards)
        if emergency:
            return True
        clauses = list(islice(rules.resumed(state.facts), _MAX_CLAUSES + 1))
        if len(clauses) > _MAX_CLAUSES:
            return None
        if clauses and self.state(clauses).heads.alarm >= guards.alarm:
            return True
        return emergency if rules.all_legible(state.facts, state.encoded, self._pool) else None
