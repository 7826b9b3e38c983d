"""Sets the cut-offs of the emergency and domain checks, on `select`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clingate_server.model.bundle import Guards, Lengths
from clingate_server.model.facts import Fact, split
from clingate_server.model.heads import ANY, CLINICAL, LAY
from clingate_server.training import held_out, sources
from clingate_server.training.corpus import Example
from clingate_server.training.workbench import Workbench

_RECALL = 0.95
_KEPT_IN_DOMAIN = 0.97
_MAX_SUBJECT_TOKENS = 96


def fit(bench: Workbench, data: Path, select: Sequence[Example]) -> Guards:
    physicians = [split(row.text) for row in sources.triage_basu(data) if row.label == "yes"]
    messages = ("complaints", "triage", "red_flags", "turns")
    ours = [e.facts for e in select if e.emergency == 1 and e.source in messages]
    # The recall must be reached on each set, so the easier one cannot hide the other.
    emergency = min(
        np.quantile([bench.heads(facts).emergency for facts in group], 1 - _RECALL, method="lower")
        for group in (physicians, ours)
    )

    def whole(load: str) -> list[Sequence[Fact]]:
        cases = (c for name in ("train", "select") for c in getattr(held_out, load)(data, name))
        return [case.states[-1].facts for case in cases]

    def lengths(states: list[Sequence[Fact]], min_facts: int, min_tokens: int) -> Lengths:
        sizes = [bench.heads(facts).evidence for facts in states if facts]
        return Lengths(
            min_facts=min_facts,
            max_facts=max(size.facts for size in sizes),
            min_tokens=min_tokens,
            max_tokens=max(size.tokens for size in sizes),
        )

    vignettes, lay = whole("vignettes"), whole("lay")
    patients = [e for e in select if e.domain in (CLINICAL, LAY)]
    outside = np.quantile([bench.heads(e.facts).domain[-1] for e in patients], _KEPT_IN_DOMAIN)
    return Guards(
        emergency=float(emergency),
        outside=float(outside),
        lengths={
            # Hardly any vignette is one sentence long, so none is vouched for.
            CLINICAL: lengths(vignettes, min_facts=2, min_tokens=20),
            LAY: lengths(lay, min_facts=1, min_tokens=8),
            ANY: lengths(vignettes + lay, min_facts=1, min_tokens=3),
        },
        max_subject_tokens=_MAX_SUBJECT_TOKENS,
    )
