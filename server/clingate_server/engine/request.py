"""Checks a request and reads its asks and facts."""

import math
import re
from datetime import date

from clingate.v1 import gate_pb2 as pb
from clingate_server.encoder.encoder import Encoder
from clingate_server.engine.catalogue import Catalogue
from clingate_server.engine.errors import Invalid, TooLarge
from clingate_server.engine.limits import Limits
from clingate_server.question import (
    DEFAULT_MAX_ERROR,
    MAX_OPTIONS,
    NO_YES,
    Definition,
    QuestionType,
)
from clingate_server.reading import EVIDENCE, Given, Query, Raw
from clingate_text import ROLES

_DEFAULT_ASKS = (pb.Ask(question="specialty"), pb.Ask(question="sufficient"))
_TYPES: dict[int, QuestionType] = {
    pb.QUESTION_TYPE_CHOICE: "choice",
    pb.QUESTION_TYPE_NOUL: "noul",
    pb.QUESTION_TYPE_SCORE: "score",
}
_WORD = re.compile(r"[^\W_]")


def max_error_of(request: pb.DecideRequest) -> float:
    if not request.HasField("max_error"):
        return DEFAULT_MAX_ERROR
    _check_probability("max_error", request.max_error)
    return request.max_error


def _as_of(request: pb.DecideRequest) -> date | None:
    try:
        return date.fromisoformat(request.as_of) if request.as_of else None
    except ValueError:
        raise Invalid("as_of is not a date. Write it as YYYY-MM-DD.") from None


def queries_of(request: pb.DecideRequest, served: Catalogue, limits: Limits) -> dict[str, Query]:
    """Each ask under its key, in order."""
    limits.check("max_questions", "asks", len(request.asks), "questions")
    queries: dict[str, Query] = {}
    for index, ask in enumerate(request.asks or _DEFAULT_ASKS):
        field, definition = f"asks[{index}]", None
        if ask.HasField("ad_hoc"):
            definition = definition_of(ask, field)
            key, question = ask.key or definition.type, served.fitted_to(definition)
            question, definition = (
                (question, None) if question else (definition.unfitted(), definition)
            )
        elif ask.question in served.questions:
            key, question = ask.key or ask.question, served.questions[ask.question]
        else:
            raise Invalid(
                f"{field}.question is not served. Ask one of: {', '.join(served.questions)}; "
                "or an ad hoc Choice, Noul or Score."
            )
        if key in queries:
            first = list(queries).index(key)
            raise Invalid(f"{field}.key repeats that of asks[{first}]. Give each its own key.")
        claimed = ask.claimed_confidence if ask.HasField("claimed_confidence") else None
        queries[key] = Query(question, ask.subject, claimed, dict(ask.numbers), definition)
        _check_subject(field, queries[key])
    return queries


def definition_of(ask: pb.Ask, field: str) -> Definition:
    given, field = ask.ad_hoc, f"{field}.ad_hoc"
    if ask.question:
        raise Invalid(f"{field} is set beside a question's name. Give one of them.")
    if given.type not in _TYPES:
        raise Invalid(f"{field}.type is not set. Use choice, noul or score.")
    if len(given.options) > MAX_OPTIONS:
        raise TooLarge(f"{field} has {len(given.options):,} options; the limit is {MAX_OPTIONS}.")
    options = {option.name: option.description for option in given.options}
    if len(options) < len(given.options):
        raise Invalid(f"{field}.options repeats a name. Give each option once.")
    if given.type == pb.QUESTION_TYPE_NOUL:
        if options.keys() - NO_YES:
            raise Invalid(f'{field}.options of a noul may describe only "no" and "yes".')
        options = dict.fromkeys(NO_YES, "") | options
        if not (given.instructions or any(options.values())):
            raise Invalid(f"{field} asks nothing. Give instructions, or describe a side.")
    elif not options:
        raise Invalid(f"{field}.options is empty. Give the possible answers.")
    return Definition(_TYPES[given.type], given.instructions, options, bool(ask.subject))


def given_of(request: pb.DecideRequest, encoder: Encoder, limits: Limits) -> Given:
    state, as_of = request.state, _as_of(request)
    messages = [(message.role, message.content) for message in state.messages]
    for index, (role, _) in enumerate(messages):
        if role not in ROLES:
            roles = ", ".join(sorted(ROLES))
            raise Invalid(f"state.messages[{index}].role is not known. Use one of: {roles}.")
    found = encoder.split(state.text, state.facts, messages)
    limits.check("max_facts", "state", len(found), "facts")
    said = [state.text, *state.facts, *(text for role, text in messages if role in EVIDENCE)]
    turns = max(sum([bool(text.strip()) for text in said]), 1)
    others = [text for role, text in messages if role not in EVIDENCE]
    return Given(found, turns, as_of, others, Raw(state.text, state.facts[:], messages))


def _check_subject(field: str, query: Query) -> None:
    name, claimed = query.question.name, query.claimed_confidence
    if query.question.takes_subject:
        if not _WORD.search(query.subject):
            raise Invalid(f"{field}.subject has no words. Say what {name} is about.")
        if claimed is not None:
            _check_probability(f"{field}.claimed_confidence", claimed)
        if not all(map(math.isfinite, query.numbers.values())):
            raise Invalid(f"{field}.numbers holds NaN or infinity. Give finite numbers.")
    elif query.subject or query.numbers or claimed is not None:
        extra = "subject" if query.subject else "numbers" if query.numbers else "claimed_confidence"
        raise Invalid(f"{field}.{extra} is set, but {name} takes no subject. Remove it.")


def _check_probability(field: str, value: float) -> None:
    if not 0 <= value <= 1:  # NaN fails this too
        raise Invalid(f"{field} is {value}. Give a number from 0 to 1.")
