"""Jev's wire format: from its request to the engine's, and from a decision to its response."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from clingate import Reason
from clingate._rpc.fields import unknown
from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.errors import Invalid
from clingate_server.engine.limits import Limits
from clingate_server.question import MAX_OPTIONS
from clingate_server.transports.json_state import fill, in_words

Json = dict[str, Any]

_TYPES = {
    "choice": pb.QUESTION_TYPE_CHOICE,
    "noul": pb.QUESTION_TYPE_NOUL,
    "score": pb.QUESTION_TYPE_SCORE,
}
_TYPE_NAMES = {number: name for name, number in _TYPES.items()}
_SIDES = {"false": "no", "true": "yes"}
_REASONS = {reason.value: reason.name for reason in Reason}
_MAX_PROBLEMS = 10


def _content(value: Any) -> Any:
    if not isinstance(value, str | dict | list):
        raise PydanticCustomError("content_type", "Input should be a string, object or array")
    return value


_Content = Annotated[Any, AfterValidator(_content)]


class _Question(BaseModel):
    # A field that was passed over could make it another question than the caller meant.
    model_config = ConfigDict(strict=True, extra="forbid")

    type: Literal["choice", "noul", "score"] | None = None
    instructions: _Content | None = None
    criteria: Any = None
    x_question: str = ""
    x_subject: str | None = None
    x_claimed_confidence: float | None = None
    x_numbers: dict[str, float] | None = None

    @model_validator(mode="after")
    def _has_its_criteria(self) -> Self:
        criteria = self.criteria
        if self.x_question and criteria is None:
            return self
        match self.type:
            case None:
                raise PydanticCustomError("missing", "Give a type, or x_question and no criteria")
            case "noul":
                fits = criteria is None or (
                    isinstance(criteria, dict) and criteria.keys() <= _SIDES.keys()
                )
                wanted = 'an object with the keys "true" and "false" only'
            case "choice":
                fits = isinstance(criteria, dict) and 0 < len(criteria) <= MAX_OPTIONS
                wanted = f"an object of 1 to {MAX_OPTIONS} options"
            case "score":
                fits = isinstance(criteria, list) and 0 < len(criteria) <= MAX_OPTIONS
                fits = fits and None not in criteria
                wanted = f"an array of 1 to {MAX_OPTIONS} levels, none of them null"
        if not fits:
            message = "The criteria of a {type} should be {wanted}"
            raise PydanticCustomError("criteria", message, {"type": self.type, "wanted": wanted})
        for each in criteria.values() if isinstance(criteria, dict) else criteria or ():
            _content("" if each is None else each)
        return self


class Request(BaseModel):
    """Other fields change no answer, as the protocol requires. Nor does `model`: one is served."""

    model_config = ConfigDict(strict=True, extra="allow")

    state: _Content
    questions: dict[Annotated[str, Field(min_length=1)], _Question] = Field(min_length=1)
    assets: None = None
    x_max_error: float | None = None
    x_as_of: str | None = None
    x_include_facts: bool = False

    def to_proto(self, served: Mapping[str, pb.Question], limits: Limits) -> pb.DecideRequest:
        limits.check("max_questions", "questions", len(self.questions), "questions")
        request = pb.DecideRequest(
            max_error=self.x_max_error, as_of=self.x_as_of or "", include_facts=self.x_include_facts
        )
        fill(request.state, self.state)
        # An LLM in the gate's place might be shown these, so they are read for a danger.
        asides: list[Any] = [dict(unknown(self.model_extra or {}, "request"))]
        asides += [each.instructions for each in self.questions.values() if each.x_question]
        for text in filter(None, map(in_words, asides)):
            request.state.messages.add(role="developer", content=text)
        for index, (key, question) in enumerate(self.questions.items()):
            ask = request.asks.add(
                key=key,
                question=question.x_question,
                subject=question.x_subject,
                claimed_confidence=question.x_claimed_confidence,
                numbers=question.x_numbers,
            )
            if question.x_question in served:
                _check_named(index, question, served[question.x_question])
            elif not question.x_question:
                assert question.type
                ask.ad_hoc.type = _TYPES[question.type]
                ask.ad_hoc.instructions = in_words(question.instructions)
                for name, description in _options(question):
                    ask.ad_hoc.options.add(name=name, description=description)
        return request

    def reply(self, decision: pb.DecideResponse, served: Mapping[str, pb.Question]) -> Json:
        answers = {}
        for (key, question), answer in zip(self.questions.items(), decision.answers, strict=True):
            type = question.type or _TYPE_NAMES[served[answer.question].type]
            answers[key] = _answer(type, question.criteria, answer)
        reply = {
            "answers": answers,
            "usage": {"input_tokens": decision.token_count, "output_tokens": 0},
            **_verdict(decision),
            "x_emergency": decision.emergency if decision.HasField("emergency") else None,
            "x_emergency_facts": decision.emergency_facts[:],
            "x_self_harm": decision.self_harm,
            "x_max_error": decision.max_error,
            "x_id": decision.id,
            "x_bundle_hash": decision.bundle_hash,
            "x_fact_count": decision.fact_count,
        }
        return reply | {"x_facts": decision.facts[:]} if self.x_include_facts else reply


def problems(error: ValidationError, body: Any) -> list[Json]:
    """The `detail` of a 422. Keys may be patient text, so a question is named by its place."""
    found = []
    for each in error.errors(include_url=False, include_input=False)[:_MAX_PROBLEMS]:
        loc, message = [*each["loc"]], each["msg"]
        if loc[:1] == ["questions"] and len(loc) > 1:
            field = [name for name in loc[2:3] if name in _Question.model_fields]
            loc = ["questions", list(body["questions"]).index(loc[1]), *field]
        if each["type"] == "extra_forbidden":
            message = f"A question's only fields are {', '.join(_Question.model_fields)}"
        elif loc == ["assets"]:
            message = "The gate reads no images. Send the evidence as text"
        found.append({"loc": ["body", *loc], "msg": message, "type": each["type"]})
    return found


def _check_named(index: int, asked: _Question, served: pb.Question) -> None:
    """The name decides what is asked. Whatever else is given must agree with it."""
    type, criteria = _TYPE_NAMES[served.type], asked.criteria
    agrees = asked.type in (None, type)
    if criteria and type != "noul":
        agrees &= len(criteria) == len(served.options)
        if type == "score":
            # The answer is a place among the levels, so each must be in the question's place.
            levels = zip(map(str, map(_level, criteria)), served.options, strict=False)
            agrees &= all(f"{level}: ".startswith(f"{name}: ") for level, name in levels)
        else:
            agrees &= set(served.options) == set(map(str, criteria))
    if not agrees:
        raise Invalid(
            f"questions[{index}] differs from {served.name}, a {type} of {len(served.options)} "
            "options. Leave out its type and criteria, or copy them from /v1/models."
        )


def _options(question: _Question) -> list[tuple[str, str]]:
    criteria = question.criteria or {}
    if question.type == "score":
        # Levels are told apart by their places, and options by their names.
        levels = [in_words(_level(level)) for level in criteria]
        counts = Counter(levels)
        return [(f"{s} ({i})" if counts[s] > 1 else s, "") for i, s in enumerate(levels)]
    names = _SIDES if question.type == "noul" else {}
    return [(names.get(name, name), in_words(text)) for name, text in criteria.items()]


def _level(level: Any) -> Any:
    """A name with a description, however it is written, is the Python client's level of both."""
    match level:
        case {"name": str(name), "description": str(text)} if len(level) == 2:
            return f"{name}: {text}" if text else name
        case dict() if len(level) == 1 and isinstance(text := next(iter(level.values())), str):
            return _level({"name": next(iter(level)), "description": text})
    return level


def _answer(type: str, criteria: Any, answer: pb.Answer) -> Json:
    options, shares = answer.options[:], answer.probabilities[:]
    count = len(shares)
    reply: Json = {"type": type}
    if type == "noul":
        reply["noul"] = shares[options.index("yes")]
    elif type == "choice":
        reply["choice"] = answer.choice
        reply["probabilities"] = dict(zip(options, shares, strict=True))
        reply["confidence"] = max(0, (count * max(shares) - 1) / (count - 1)) if count > 1 else 1
    else:
        places = [str(place) for place in range(count)]
        reply["score"] = sum(place * share for place, share in enumerate(shares))
        reply["legend"] = dict(zip(places, criteria or options, strict=True))
        reply["probabilities"] = dict(zip(places, shares, strict=True))
        reply["confidence"] = _concentration(shares)
        # The certificate is for the most probable level, and not for the mean.
        reply["x_level"] = options.index(answer.choice)
    if answer.reason == pb.REASON_INSUFFICIENT_EVIDENCE:
        reply["x_missing"] = answer.missing[:]
    return reply | {
        **_verdict(answer),
        "x_question": answer.question,
        "x_p_act": answer.p_act,
        "x_threshold": answer.threshold if answer.HasField("threshold") else None,
        "x_supporting_facts": answer.supporting_facts[:],
    }


def _verdict(judged: pb.DecideResponse | pb.Answer) -> Json:
    return {"x_act": judged.verdict == pb.VERDICT_ACT, "x_reason": _REASONS[judged.reason]}


def _concentration(shares: Sequence[float]) -> float:
    """Jev's confidence in a score: how much closer to its peak it lies than an even spread."""
    count, peak = len(shares), shares.index(max(shares))
    spread = sum(share * abs(place - peak) for place, share in enumerate(shares))
    even = sum(abs(place - (count - 1) / 2) for place in range(count)) / count
    return max(0, 1 - spread / even) if even else 1


def listing(name: str, date: str, info: pb.InfoResponse) -> Json:
    about = "A certified act-or-escalate gate. Research software, not a medical device."
    models = {name: about, "jev-latest": f"Alias of {name}"}
    return {
        "models": [{"name": n, "description": d, "release_date": date} for n, d in models.items()],
        "x_questions": {
            question.name: {
                "type": _TYPE_NAMES[question.type],
                "description": question.description,
                "options": question.options[:],
                "takes_subject": question.takes_subject,
            }
            for question in info.questions
        },
    }
