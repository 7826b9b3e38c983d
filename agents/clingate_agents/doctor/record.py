"""What a consultation did, and what it concluded."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

Kind: TypeAlias = Literal["question", "route", "emergency", "advice", "diagnosis", "check"]
Check: TypeAlias = Literal["confirmed", "rejected", "unconfirmed"]


@dataclass(frozen=True, kw_only=True)
class Step:
    """One thing that was done. Each step `by` the LLM is one call to it.

    `reason` and `decision_id` are of the gate's answer that led to the step.
    """

    turn: int
    kind: Kind
    by: Literal["gate", "llm"]
    text: str = field(repr=False)
    reason: str
    decision_id: str


@dataclass(kw_only=True)
class Consultation:
    """A flagged one has `advice` and no diagnosis. `emergency` is None if the gate is unsure."""

    turns: int = 0
    emergency: bool | None = None
    emergency_facts: list[str] = field(default_factory=list, repr=False)
    self_harm: bool = False
    advice: str | None = field(default=None, repr=False)
    specialty: str | None = field(default=None, repr=False)
    diagnosis: str | None = field(default=None, repr=False)
    check: Check | None = None
    error: str | None = None
    steps: list[Step] = field(default_factory=list)

    @property
    def llm_calls(self) -> int:
        """The calls that the LLM answered."""
        return sum(step.by == "llm" for step in self.steps)

    @property
    def avoided_calls(self) -> int:
        """The questions and the referral that the LLM would otherwise have been asked for."""
        return sum(step.by == "gate" and step.kind in ("question", "route") for step in self.steps)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"llm_calls": self.llm_calls, "avoided_calls": self.avoided_calls}
