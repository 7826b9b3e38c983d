"""What a caller can ask: a served question by name, or one of their own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from clingate._errors import InvalidRequestError
from clingate.v1 import gate_pb2 as pb

Options: TypeAlias = Sequence[str] | Mapping[str, str | None]


@dataclass(frozen=True, slots=True, repr=False)
class Choice:
    """One of up to 255 options: a list of names, or a dict from name to description."""

    instructions: str
    options: Options

    def to_proto(self) -> pb.AdHoc:
        return _ad_hoc(pb.QUESTION_TYPE_CHOICE, self.instructions, self.options)


@dataclass(frozen=True, slots=True, repr=False)
class Noul:
    """A yes/no question. `yes` and `no` may describe each side."""

    instructions: str
    yes: str | None = field(default=None, kw_only=True)
    no: str | None = field(default=None, kw_only=True)

    def to_proto(self) -> pb.AdHoc:
        return _ad_hoc(pb.QUESTION_TYPE_NOUL, self.instructions, {"no": self.no, "yes": self.yes})


@dataclass(frozen=True, slots=True, repr=False)
class Score:
    """One of several levels, lowest first: a list of names, or a dict from name to description."""

    instructions: str
    levels: Options

    def to_proto(self) -> pb.AdHoc:
        return _ad_hoc(pb.QUESTION_TYPE_SCORE, self.instructions, self.levels)


AdHoc: TypeAlias = Choice | Noul | Score


def _ad_hoc(type: pb.QuestionType.ValueType, instructions: str, options: Options) -> pb.AdHoc:
    if isinstance(options, str) or not all(isinstance(name, str) for name in options):
        raise InvalidRequestError("Options are a list of strings or a dict, not one string.")
    described = options.items() if isinstance(options, Mapping) else ((o, None) for o in options)
    listed = [pb.Option(name=name, description=text or "") for name, text in described]
    return pb.AdHoc(type=type, instructions=instructions, options=listed)


@dataclass(frozen=True, slots=True)
class Ask:
    """A question, with what it is about where it takes a subject."""

    question: str | AdHoc
    subject: str | None = field(default=None, repr=False)
    claimed_confidence: float | None = None
    numbers: Mapping[str, float] | None = field(default=None, kw_only=True, repr=False)

    @property
    def default_key(self) -> str:
        """The question's name, or an ad hoc question's type: "choice", "noul" or "score"."""
        named = self.question
        return named if isinstance(named, str) else type(named).__name__.lower()


Asks: TypeAlias = str | AdHoc | Ask | Sequence[str | AdHoc | Ask] | Mapping[str, str | AdHoc | Ask]


def keyed(ask: Asks) -> dict[str, Ask]:
    """Each question under the key that its answer will have."""
    items = ask.values() if isinstance(ask, Mapping) else ask
    listed = list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]
    asks = [item if isinstance(item, Ask) else Ask(item) for item in listed]
    if not asks or not all(isinstance(a.question, str | AdHoc) and a.question for a in asks):
        raise InvalidRequestError(
            'ask must name at least one question: "specialty", an Ask, a Choice, Noul or Score, '
            "or a list or dict of those."
        )
    keys = ask if isinstance(ask, Mapping) else [item.default_key for item in asks]
    by_key = dict(zip(keys, asks, strict=True))
    if len(by_key) < len(asks):
        raise InvalidRequestError("ask repeats a question. Pass a dict, with a key for each.")
    if not all(isinstance(key, str) and key for key in by_key):
        raise InvalidRequestError("The keys of ask must be strings, and not empty.")
    return by_key
