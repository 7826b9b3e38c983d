"""Settles the criteria that are not a patient's to meet."""

from clingate_agents.prescreen.findings import Finding
from clingate_agents.prescreen.trial import Criterion


def no_note(criterion: Criterion) -> Finding:
    return Finding(
        criterion=criterion,
        label="insufficient",
        decided_by="code",
        reason="NO_NOTE",
        explanation="There is no note to read.",
    )
