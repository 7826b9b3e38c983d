"""What was found for each criterion, and what that means for the patient."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias, get_args

from clingate_agents.prescreen.evidence import Evidence
from clingate_agents.prescreen.trial import Criterion
from clingate_agents.records import Record
from clingate_agents.review import Verdict

Label: TypeAlias = Literal["met", "not_met", "insufficient", "not_applicable"]
Decider: TypeAlias = Literal["gate", "llm", "review", "failed", "reviewer", "code"]
Effect: TypeAlias = Literal["passes", "against", "gap", "unknown"]
# In order of rank.
Status: TypeAlias = Literal["likely", "possible", "incomplete", "doubtful", "unlikely", "deceased"]

LABELS: tuple[Label, ...] = get_args(Label)
STATUSES: tuple[Status, ...] = get_args(Status)
RULES_OUT = {"inclusion": "not_met", "exclusion": "met"}

# What a gap is worth beside a pass. Most patients lack any one exclusion.
_GAP = {"inclusion": 0.5, "exclusion": 0.8}
# So that two findings against a patient rank below one.
_AGAINST = 0.02
# The gate is confident of a label that it would act on, or gives this much probability.
_CONFIDENT = 0.9


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One criterion for one patient.

    Attributes:
        label: Of the literal condition: `met` counts against the patient if it is an exclusion.
        decided_by: `review` leaves the gate's provisional label, if it gave one. `failed`
            has no label: the LLM's reply could not be used, and `error` says why. `code`
            is for a criterion that is not this patient's, or a patient with no note.
        reason: The gate's, or RULES_OUT or PARTLY_READ where only that kept its answer out.
        probabilities: The gate's, whoever decided.
        not_mentioned: The label rests on the record's silence, so there is no evidence.
        invented: How many of the LLM's quotes are not in the record. They are left out.
        review: What people made of it. If they agree, `decided_by` is `reviewer`.
    """

    criterion: Criterion
    label: Label | None
    decided_by: Decider
    reason: str
    gate_label: Label | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    p_act: float | None = None
    evidence: tuple[Evidence, ...] = ()
    not_mentioned: bool = False
    explanation: str = field(default="", repr=False)
    invented: int = 0
    error: str = ""
    review: Verdict | None = None

    @property
    def effect(self) -> Effect:
        if self.label == RULES_OUT[self.criterion.kind]:
            return "against"
        return "unknown" if not self.label else "gap" if self.label == "insufficient" else "passes"

    @property
    def needs_review(self) -> bool:
        return bool(self.review_reason)

    @property
    def review_reason(self) -> str:
        """Why a person must check it, in their words. Empty if nothing calls for that."""
        if self.review:
            return "" if self.review.label else "Reviewers disagree."
        if self.decided_by in ("gate", "code"):
            return ""
        if self.decided_by != "llm":
            if self.reason == "RULES_OUT" and self.label:
                return "It counts against the patient, which the gate never decides alone."
            if self.reason == "PARTLY_READ" and self.label:
                return "It may be mentioned in a part of the record that was not read."
            return "The gate is not sure of it." if self.label else "It has no answer."
        if self.invented:
            return "The LLM quoted words that are not in the record."
        confident = self.reason == "RULES_OUT" or (
            self.reason in ("UNCERTIFIED", "LOW_CONFIDENCE") and (self.p_act or 0) >= _CONFIDENT
        )
        if confident and self.label != self.gate_label:
            return "The LLM and the gate disagree."
        return "" if self.evidence else "The LLM quoted nothing from the record."

    @property
    def worth(self) -> float:
        """From 0 to 1: how far this criterion lets the patient in."""
        kind = self.criterion.kind
        by_gate = self.decided_by in ("gate", "review") and self.label and self.probabilities
        certain: dict[str, float] = {self.label or "insufficient": 1.0}
        chances = self.probabilities if by_gate else certain
        against, gap = chances.get(RULES_OUT[kind], 0), chances.get("insufficient", 0)
        return 1 - against * (1 - _AGAINST) - gap * (1 - _GAP[kind])


@dataclass(frozen=True, kw_only=True)
class Call:
    """One call to the LLM. If it was `resumed` from the journal, the figures are the first run's.

    `strays` counts its answers to criteria that were not asked about. They are left out.
    """

    criteria: int
    seconds: float
    input_tokens: int = 0
    output_tokens: int = 0
    resumed: bool = False
    strays: int = 0


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """One patient against one trial. `findings` are in the order of its criteria.

    `max_error` and `bundle_hash` are as the gate reported them, if it answered. `cohort` is the
    one that the patient fits best, if the trial has several.
    """

    record: Record
    findings: tuple[Finding, ...]
    calls: tuple[Call, ...] = ()
    gate_seconds: float = 0.0
    max_error: float = 0.0
    bundle_hash: str = ""
    cohort: str = ""

    @cached_property
    def status(self) -> Status:
        against = self.having("against")
        if self.record.deceased:
            return "deceased"
        if against:
            return "doubtful" if all(each.needs_review for each in against) else "unlikely"
        if self.having("unknown") or self.record.incomplete or not self.record.documents:
            return "incomplete"
        return "possible" if self.having("gap") or self.record.unread else "likely"

    @cached_property
    def score(self) -> float:
        """Orders the patients of one status. It is a geometric mean, and not a probability."""
        return math.exp(sum(math.log(each.worth) for each in self.findings) / len(self.findings))

    @property
    def to_ask(self) -> list[Finding]:
        """The gaps, and then what passes only because the record does not mention it."""
        return [*self.having("gap"), *(f for f in self.having("passes") if f.not_mentioned)]

    def having(self, effect: Effect) -> list[Finding]:
        return [finding for finding in self.findings if finding.effect == effect]
