"""What the gate answers, as plain typed values."""

import enum
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from clingate.v1 import gate_pb2 as pb


class Reason(enum.Enum):
    """Why a verdict was given. A reason that this client does not know is UNSPECIFIED."""

    UNSPECIFIED = pb.REASON_UNSPECIFIED
    GATE_UNAVAILABLE = pb.REASON_GATE_UNAVAILABLE
    TOO_LARGE = pb.REASON_TOO_LARGE
    EMERGENCY = pb.REASON_EMERGENCY
    OUT_OF_DOMAIN = pb.REASON_OUT_OF_DOMAIN
    UNCERTIFIED = pb.REASON_UNCERTIFIED
    LOW_CONFIDENCE = pb.REASON_LOW_CONFIDENCE
    INSUFFICIENT_EVIDENCE = pb.REASON_INSUFFICIENT_EVIDENCE
    DRAFT_REJECTED = pb.REASON_DRAFT_REJECTED
    OPERATOR_THRESHOLD = pb.REASON_OPERATOR_THRESHOLD
    CERTIFIED = pb.REASON_CERTIFIED


_REASONS = {reason.value: reason for reason in Reason}
_DECISION_ACTS = (pb.REASON_CERTIFIED, pb.REASON_OPERATOR_THRESHOLD)
_ANSWER_ACTS = (*_DECISION_ACTS, pb.REASON_INSUFFICIENT_EVIDENCE, pb.REASON_DRAFT_REJECTED)


def reason_of(message: pb.Answer | pb.DecideResponse) -> Reason:
    return _REASONS.get(message.reason, Reason.UNSPECIFIED)


def acts(response: pb.DecideResponse) -> bool:
    """True only if every part of the reply says act, in values that this client knows."""
    parts: list[pb.DecideResponse | pb.Answer] = [response, *response.answers]
    return len(parts) > 1 and all(
        part.verdict == pb.VERDICT_ACT and part.reason in _DECISION_ACTS for part in parts
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """The gate's answer to one question. Use `choice` only if `act` is true."""

    question: str
    choice: str
    probabilities: dict[str, float]
    confidence: float
    p_act: float
    threshold: float | None
    population: str
    act: bool
    reason: Reason
    # Indexes into `Decision.facts`, most relevant first.
    supporting_facts: tuple[int, ...] = ()
    # Of a hold: the parts of a history that are not covered yet, in the order in which to ask.
    missing: tuple[str, ...] = ()

    def __repr__(self) -> str:
        # An ad hoc question's options are the caller's text, and can be about the patient.
        hidden = ("choice", "probabilities") if self.question == "ad_hoc" else ()
        shown = (each.name for each in fields(self) if each.name not in hidden)
        return f"Answer({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @classmethod
    def from_proto(cls, answer: pb.Answer) -> Self:
        return cls(
            question=answer.question,
            choice=answer.choice,
            probabilities=dict(zip(answer.options[:], answer.probabilities[:], strict=False)),
            confidence=answer.confidence,
            p_act=answer.p_act,
            threshold=answer.threshold if answer.HasField("threshold") else None,
            population=answer.population,
            act=answer.verdict == pb.VERDICT_ACT and answer.reason in _ANSWER_ACTS,
            reason=reason_of(answer),
            supporting_facts=tuple(answer.supporting_facts),
            missing=tuple(answer.missing),
        )


@dataclass(frozen=True, slots=True)
class Timings:
    """Where the server's time went, in milliseconds."""

    total_ms: float = 0.0
    queue_ms: float = 0.0
    encode_ms: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """All the answers to one request. Skip the LLM only if `act` is true."""

    act: bool = False
    reason: Reason
    answers: dict[str, Answer] = field(default_factory=dict)
    # True if flagged, False if cleared, and None if unsure or not checked.
    emergency: bool | None = None
    # Of a flag: the patient's own words behind it, and whether it is for self-harm.
    emergency_facts: tuple[str, ...] = field(default=(), repr=False)
    self_harm: bool = False
    id: str = ""
    bundle_hash: str = ""
    max_error: float = 0.0
    fact_count: int = 0
    facts: tuple[str, ...] = field(default=(), repr=False)
    timings: Timings = Timings()

    def __bool__(self) -> bool:
        # Otherwise `if gate.decide(...)` would act on everything.
        return self.act

    @classmethod
    def from_proto(cls, response: pb.DecideResponse) -> Self:
        timings = response.timings
        return cls(
            act=acts(response),
            reason=reason_of(response),
            answers={answer.key: Answer.from_proto(answer) for answer in response.answers},
            emergency=response.emergency if response.HasField("emergency") else None,
            emergency_facts=tuple(response.emergency_facts),
            self_harm=response.self_harm,
            id=response.id,
            bundle_hash=response.bundle_hash,
            max_error=response.max_error,
            fact_count=response.fact_count,
            facts=tuple(response.facts),
            timings=Timings(timings.total_ms, timings.queue_ms, timings.encode_ms),
        )

    def to_dict(self) -> dict[str, Any]:
        """The same fields as JSON types, with reasons by name. The facts are patient text."""
        whole = asdict(self)
        for part in (whole, *whole["answers"].values()):
            part["reason"] = part["reason"].name
        for answer in whole["answers"].values():
            answer["supporting_facts"] = list(answer["supporting_facts"])
            answer["missing"] = list(answer["missing"])
        return whole | {"facts": list(self.facts), "emergency_facts": list(self.emergency_facts)}
