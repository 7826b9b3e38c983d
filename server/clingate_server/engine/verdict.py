"""The verdict rules. Certification and evaluation call these too, so they judge what is served."""

import math
from collections.abc import Collection, Sequence

from clingate.v1 import gate_pb2 as pb
from clingate_server.question import AD_HOC, MAX_ERROR_GRID, Question
from clingate_server.reading import Estimate, Reading

_ACTING = (pb.REASON_OPERATOR_THRESHOLD, pb.REASON_CERTIFIED)


def on_grid(max_error: float) -> float:
    """Round down to the grid. Below it nothing is certified, which 0 stands for."""
    # The slack lets 0.1 + 0.05, or a float32 0.15, mean 0.15.
    return max((value for value in MAX_ERROR_GRID if value <= max_error + 1e-7), default=0.0)


def choice_of(question: Question, estimate: Estimate) -> str:
    top = max(estimate.probabilities)
    if question.type == "choice" and estimate.probabilities.count(top) > 1:
        # A tie must not go by the order in which the caller listed the options.
        pairs = zip(question.options, estimate.probabilities, strict=True)
        return min(option for option, p in pairs if p == top)
    return question.options[estimate.probabilities.index(top)]


def veto(
    question: Question, estimate: Estimate, emergency: bool | None
) -> pb.Reason.ValueType | None:
    """The reason that an answer cannot act at any threshold, if there is one."""
    if (emergency and not question.retrospective) or estimate.vetoed == "EMERGENCY":
        return pb.REASON_EMERGENCY
    if question.name == AD_HOC:
        return pb.REASON_UNCERTIFIED
    unsure = emergency is None and not question.retrospective
    if unsure or estimate.vetoed or estimate.population is None:
        return pb.REASON_OUT_OF_DOMAIN
    if choice_of(question, estimate) in question.never_acts:
        return pb.REASON_UNCERTIFIED
    return None


def judge(
    questions: Sequence[Question],
    reading: Reading,
    max_error: float,
    uncertified: Collection[str] = (),
) -> pb.DecideResponse:
    """Answers and the overall verdict, keyed by question name.

    `uncertified` names the questions whose uncertified threshold the operator opted into.
    """
    emergency, self_harm = reading.emergency.flagged, reading.emergency.self_harm
    decision = pb.DecideResponse(
        emergency=emergency, self_harm=self_harm, max_error=on_grid(max_error)
    )
    reasons = []
    for question, estimate in zip(questions, reading.estimates, strict=True):
        choice = choice_of(question, estimate)
        threshold = question.threshold(estimate.population or "", choice, decision.max_error)
        cleared = pb.REASON_CERTIFIED
        if threshold is not None:
            threshold = estimate.needed(threshold)
        elif question.name in uncertified:
            threshold, cleared = question.uncertified_threshold, pb.REASON_OPERATOR_THRESHOLD
        reason = veto(question, estimate, emergency)
        if reason is None:
            if threshold is None:
                reason = pb.REASON_UNCERTIFIED
            else:
                reason = cleared if estimate.p_act >= threshold else pb.REASON_LOW_CONFIDENCE
        acts = reason in _ACTING
        if acts and choice == "no" and question.objection:
            reason = pb.Reason.Value(f"REASON_{question.objection}")
        reasons.append(reason)
        decision.answers.add(
            key=question.name,
            question=question.name,
            choice=choice,
            options=question.options,
            probabilities=estimate.probabilities,
            confidence=_confidence(estimate.probabilities),
            p_act=estimate.p_act,
            threshold=threshold,
            verdict=pb.VERDICT_ACT if acts else pb.VERDICT_ESCALATE,
            reason=reason,
            population=estimate.population or "",
            supporting_facts=estimate.supporting,
        )
    decision.reason = min(reasons, default=pb.REASON_UNCERTIFIED)
    decision.verdict = pb.VERDICT_ACT if decision.reason in _ACTING else pb.VERDICT_ESCALATE
    return decision


def _confidence(probabilities: Sequence[float]) -> float:
    if len(probabilities) == 1:
        return 1.0
    entropy = -math.fsum([p * math.log(p) for p in probabilities if p > 0])
    return max(0.0, 1 - entropy / math.log(len(probabilities)))
