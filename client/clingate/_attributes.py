"""A decision as span attributes, for the client and the server alike."""

from clingate._decision import acts, reason_of
from clingate.v1 import gate_pb2 as pb


def decision_attributes(response: pb.DecideResponse) -> dict[str, str | float]:
    """Keys, subjects, options and facts are left out: any of them can be patient text."""
    attributes: dict[str, str | float] = {
        "clingate.verdict": "act" if acts(response) else "escalate",
        "clingate.reason": reason_of(response).name,
    }
    if not response.answers:
        return attributes
    # Of several answers, describe the one that gave the decision its reason.
    deciding = (answer for answer in response.answers if answer.reason == response.reason)
    answer = next(deciding, response.answers[0])
    attributes["clingate.question"] = answer.question
    attributes["clingate.p_act"] = answer.p_act
    if answer.HasField("threshold"):
        attributes["clingate.threshold"] = answer.threshold
    attributes["clingate.max_error"] = response.max_error
    attributes["clingate.bundle"] = response.bundle_hash
    attributes["clingate.decision.id"] = response.id
    return attributes
