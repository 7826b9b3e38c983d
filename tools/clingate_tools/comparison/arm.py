"""An arm's answers, and what they cost."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from clingate_agents.prescreen import LABELS
from clingate_agents.prescreen.findings import RULES_OUT
from clingate_tools.comparison.cases import Case, jobs_of
from clingate_tools.evaluation.intervals import Array

FAILED = len(LABELS)


def index_of(label: str | None) -> int:
    return next((index for index, each in enumerate(LABELS) if each == label), FAILED)


@dataclass(kw_only=True)
class Arm:
    """Arrays with a row for each case, or for each job. NaN is a figure that is not known.

    Attributes:
        choice: Indexes LABELS, or is FAILED.
        acts: Whether a gate would act on the answer. None for an arm that is not a gate.
        sent: Whether the case went to an LLM.
        tokens: Each job's, in and out.
        requests: The seconds that each request took.
    """

    choice: Array
    probabilities: Array
    acts: Array | None = None
    sent: Array
    calls: Array
    tokens: Array
    seconds: Array
    requests: list[float] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def blank(cls, cases: list[Case]) -> Self:
        jobs = len(jobs_of(cases))
        return cls(
            choice=np.full(len(cases), FAILED),
            probabilities=np.full((len(cases), len(LABELS)), math.nan),
            sent=np.ones(len(cases), bool),
            calls=np.full(jobs, math.nan),
            tokens=np.full((jobs, 2), math.nan),
            seconds=np.full(jobs, math.nan),
        )


def cascade(first: Arm, then: Arm, cases: list[Case]) -> Arm:
    """The prescreener's policy, played on answers already given, with a call for each job.

    Tokens and times stay unknown: a batch of fewer criteria would have had its own.
    """
    assert first.acts is not None
    rules_out = first.choice == [index_of(RULES_OUT[case.kind]) for case in cases]
    sent = ~first.acts | rules_out | (first.choice == FAILED)
    return replace(
        Arm.blank(cases),
        choice=np.where(sent, then.choice, first.choice),
        sent=sent,
        calls=np.array([sent[job].any() for job in jobs_of(cases)], float),
    )
