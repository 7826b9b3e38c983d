"""Checks a request and reads its asks and facts."""

from collections.abc import Mapping, Sequence

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.errors import Invalid
from clingate_server.engine.limits import Limits
from clingate_server.model import facts
from clingate_server.model.question import DEFAULT_MAX_ERROR, Question

_DEFAULT_ASKS = (pb.Ask(question="specialty"), pb.Ask(question="sufficient"))


def max_error_of(request: pb.DecideRequest) -> float:
    if not request.HasField("max_error"):
        return DEFAULT_MAX_ERROR
    _check_probability("max_error", request.max_error)
    return request.max_error


def asks_of(
    request: pb.DecideRequest, questions: Mapping[str, Question], limits: Limits
) -> Sequence[pb.Ask]:
    limits.check("max_questions", "asks", len(request.asks), "questions")
    asks = list(request.asks) or _DEFAULT_ASKS
    keys: dict[str, int] = {}
    for index, ask in enumerate(asks):
        field = f"asks[{index}]"
        if ask.question not in questions:
            raise Invalid(f"{field}.question is not served. Ask one of: {', '.join(questions)}.")
        _check_subject(field, ask, questions[ask.question])
        first = keys.setdefault(ask.key or ask.question, index)
        if first != index:
            raise Invalid(f"{field}.key repeats that of asks[{first}]. Give each its own key.")
    return asks


def facts_of(state: pb.State, limits: Limits) -> list[facts.Fact]:
    messages = [(message.role, message.content) for message in state.messages]
    for index, (role, _) in enumerate(messages):
        if role not in facts.ROLES:
            roles = ", ".join(sorted(facts.ROLES))
            raise Invalid(f"state.messages[{index}].role is not known. Use one of: {roles}.")
    found = facts.split(state.text, state.facts, messages)
    limits.check("max_facts", "state", len(found), "facts")
    return found


def _check_subject(field: str, ask: pb.Ask, question: Question) -> None:
    claims = ask.HasField("claimed_confidence")
    if question.takes_subject:
        if not any(character.isalnum() for character in ask.subject):
            raise Invalid(f"{field}.subject has no words. Say what {question.name} is about.")
        if claims:
            _check_probability(f"{field}.claimed_confidence", ask.claimed_confidence)
    elif ask.subject or claims:
        extra = "subject" if ask.subject else "claimed_confidence"
        raise Invalid(f"{field}.{extra} is set, but {question.name} takes no subject. Remove it.")


def _check_probability(field: str, value: float) -> None:
    if not 0 <= value <= 1:  # NaN fails this too
        raise Invalid(f"{field} is {value}. Give a number from 0 to 1.")
