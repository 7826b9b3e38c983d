"""What the model is asked and what it gives back, before any verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clingate_server.question import Definition, Question
from clingate_text import Fact

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Tensors = Mapping[str, NDArray[Any]]
# The roles whose turns an answer may rest on.
EVIDENCE = ("user", "tool")


class OtherTurn(NamedTuple):
    """A turn that is not evidence, and is read only for a danger."""

    key: bytes
    facts: Sequence[Fact]


class Raw(NamedTuple):
    """A state before it is split. `messages` are (role, content) pairs."""

    text: str = ""
    facts: Sequence[str] = ()
    messages: Sequence[tuple[str, str]] = ()


class Posted(NamedTuple):
    """What a state that came as JSON says, beyond the words that were made of it."""

    # A format-1 bundle puts it into words in its own way.
    state: Any
    # A turn has an unknown role, or is no evidence and not text. No answer may then act.
    unread_turn: bool


class Given(NamedTuple):
    """A state as the caller gave it, split into facts."""

    facts: Sequence[Fact]
    # How many messages, or entries of a list, they came in.
    turns: int = 1
    as_of: date | None = None
    # The texts of the turns that are not evidence.
    other_turns: Sequence[str] = ()
    # A format-1 bundle splits the state in its own way.
    raw: Raw | None = None

    @property
    def longest_turn(self) -> int:
        """The most words that were sent at once, or the mean where the turns are not known."""
        if self.raw is None:
            return sum([fact.text.count(" ") + 1 for fact in self.facts]) // self.turns
        text, facts, messages = self.raw
        said = [text, *facts, *(content for role, content in messages if role in EVIDENCE)]
        return max([each.count(" ") + each.count("\n") + 1 for each in said])


class Encoded(NamedTuple):
    """A fact or a subject as the heads read it. It depends on that text alone, so it is cached."""

    vector: Floats
    terms: Ints
    tokens: int


@dataclass(slots=True)
class Notes:
    """What has been made of one fact alone so far. It holds no text, and is cached beside the
    fact's vectors."""

    finding: int | None = None
    misread: bool | None = None
    # The start and length of each clause that follows a denial.
    affirmed: Sequence[tuple[int, int]] | None = None
    # Whether the network would flag it as a whole message.
    flagged: bool | None = None
    # Whether it is about somebody else or another time, and how.
    subject: int | None = None
    # The parts of a history that it covers.
    covered: Sequence[str] | None = None


class Query(NamedTuple):
    question: Question
    subject: str = ""
    claimed_confidence: float | None = None
    numbers: Mapping[str, float] = {}
    # Set for an ad hoc question that no bundle has been fitted to.
    definition: Definition | None = None
    # What its head's `texts` named for this query, encoded.
    encoded: Sequence[Encoded] = ()


class Plan(NamedTuple):
    """A state and its queries, with all that must be encoded before they can be read."""

    given: Given
    queries: Sequence[Query]
    # For each query: its subject, or the parts of an ad hoc question.
    asked: Sequence[Sequence[Fact]]
    # False if every question is retrospective, so that no patient is waiting.
    checked: bool = False
    # What only the vetoes read: facts without their heading or denial, and the other turns.
    bare: Sequence[Fact] = ()
    other_turns: Sequence[OtherTurn] = ()
    # One for each of the state's facts, if it is checked.
    notes: Sequence[Notes] = ()

    @property
    def counted(self) -> list[Fact]:
        """What the answers are made from."""
        return [*self.given.facts, *chain(*self.asked)]

    @property
    def texts(self) -> list[Fact]:
        return [*self.counted, *self.bare, *chain(*(turn.facts for turn in self.other_turns))]


class Estimate(NamedTuple):
    probabilities: list[float]
    p_act: float
    # None when the state is unlike every population that the question knows.
    population: str | None
    # The odds of p_act must be this many times the certified threshold's. Never below 1.
    caution: float = 1.0
    # Indexes of the facts that bear on the subject, most relevant first.
    supporting: Sequence[int] = ()
    # A veto of this answer's own, beside the emergency check: a format-1 bundle keeps its old ones.
    vetoed: Literal["EMERGENCY", "OUT_OF_DOMAIN"] | None = None

    @property
    def score(self) -> float:
        """What certified thresholds are compared with: p_act, less the caution."""
        return _times_odds(self.p_act, 1 / self.caution)

    def needed(self, threshold: float) -> float:
        """The p_act at which `score` reaches a threshold."""
        return _times_odds(threshold, self.caution)


def _times_odds(p: float, factor: float) -> float:
    return p if factor == 1 else p * factor / (p * factor + 1 - p)


class Emergency(NamedTuple):
    # True if flagged, False if cleared, and None if the check is unsure or did not run.
    flagged: bool | None = None
    risk: float = 0.0
    # Of a flag: indexes of the facts behind it, and whether it is for self-harm.
    reasons: Sequence[int] = ()
    self_harm: bool = False


class Reading(NamedTuple):
    emergency: Emergency
    estimates: list[Estimate]
