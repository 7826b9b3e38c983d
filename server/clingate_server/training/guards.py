"""Sets the cut-offs of the emergency and domain checks, on `select`."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from clingate_server.evaluation.cases import Case
from clingate_server.model.bundle import Guards, Lengths
from clingate_server.model.heads import ANY, CLINICAL, LAY, Heads
from clingate_server.training import held_out
from clingate_server.training.corpus import EXAMS, Example
from clingate_server.training.workbench import Workbench

_VIGNETTE_RECALL = 0.95
# Our messages are written like the training ones. Real ones will be harder, so this aims higher.
_MESSAGE_RECALL = 0.97
# The alarm is a second line, for a red flag lost in a long state, so it can be more sparing.
_ALARM_RECALL = 0.80
_KEPT_IN_DOMAIN = 0.97
_MAX_SUBJECT_TOKENS = 96


def fit(bench: Workbench, data: Path, select: Sequence[Example]) -> Guards:
    def emergencies(sources: Collection[str]) -> list[Heads]:
        return [bench.heads(e.facts) for e in select if e.emergency == 1 and e.source in sources]

    def lengths(cases: list[Case], min_facts: int, min_tokens: int, settled: int) -> Lengths:
        sizes = [bench.heads(facts).evidence for c in cases if (facts := c.states[-1].facts)]
        return Lengths(
            min_facts=min_facts,
            max_facts=max(size.facts for size in sizes),
            min_tokens=min_tokens,
            max_tokens=int(np.quantile([size.tokens for size in sizes], 0.998)),
            settled_tokens=settled,
        )

    vignettes, lay = (
        load(data, "train") + load(data, "select") for load in (held_out.vignettes, held_out.lay)
    )
    messages = emergencies(("complaints", "triage", "red_flags", "turns"))
    patients = [bench.heads(e.facts) for e in select if e.domain in (CLINICAL, LAY)]
    return Guards(
        clinical_emergency=_reaching(
            [state.emergency for state in emergencies(EXAMS)], _VIGNETTE_RECALL
        ),
        emergency=_reaching([state.emergency for state in messages], _MESSAGE_RECALL),
        alarm=_reaching([state.alarm for state in emergencies(["red_flags"])], _ALARM_RECALL),
        outside=_reaching([state.domain[-1] for state in patients], 1 - _KEPT_IN_DOMAIN),
        lengths={
            # Hardly any vignette is one sentence long, so none is vouched for.
            CLINICAL: lengths(vignettes, min_facts=2, min_tokens=20, settled=110),
            LAY: lengths(lay, min_facts=1, min_tokens=12, settled=60),
            ANY: lengths(vignettes + lay, min_facts=1, min_tokens=3, settled=0),
        },
        max_subject_tokens=_MAX_SUBJECT_TOKENS,
    )


def _reaching(scores: Sequence[float], share: float) -> float:
    """The highest cut-off that `share` of the scores reach."""
    return float(np.quantile(scores, 1 - share, method="lower"))
