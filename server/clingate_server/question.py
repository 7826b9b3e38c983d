"""Questions and their certificates, as a bundle stores them or a request defines them."""

import hashlib
import json
from typing import Annotated, Literal, NamedTuple

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

MAX_ERROR_GRID = (0.02, 0.05, 0.10, 0.15, 0.20, 0.25, 0.30)
DEFAULT_MAX_ERROR = 0.10
MAX_OPTIONS = 255
# The name of every question that no bundle has been fitted to.
AD_HOC = "ad_hoc"
NO_YES = ("no", "yes")

QuestionType = Literal["choice", "noul", "score"]
Probability = Annotated[float, Field(ge=0, le=1)]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Threshold(Stored):
    p_act: Probability
    coverage: Probability


class Certificate(Stored):
    """Thresholds by max_error, for one population and, of a yes/no question, one option."""

    population: str
    option: str = ""
    thresholds: dict[float, Threshold]
    confidence_level: Probability
    data: str
    cases: int
    labelled_by: str
    approximate: bool = False
    # If the labels are an LLM's answers, its names. One is empty if it was not recorded.
    llms: tuple[str, ...] = ()
    # When the first and last of the recorded calls behind it were made.
    period: tuple[AwareDatetime, AwareDatetime] | None = None


class Question(Stored):
    name: str
    type: QuestionType
    description: str
    options: tuple[str, ...] = Field(min_length=2, max_length=MAX_OPTIONS)
    never_acts: tuple[str, ...] = ()
    takes_subject: bool = False
    retrospective: bool = False
    # Where a certified "no" is an objection, the reason that the decision gives.
    objection: Literal["INSUFFICIENT_EVIDENCE", "DRAFT_REJECTED"] | None = None
    certificates: tuple[Certificate, ...] = ()
    # The publisher's own threshold. It carries no certificate, so it is used only on request.
    uncertified_threshold: Probability | None = None
    # Of the ad hoc question that this one was fitted to, which is then answered as this one.
    fingerprint: str = ""
    # The answer to a state with no facts, where one option says just that.
    when_empty: str = ""
    # Whether English that is about no patient is in its domain.
    takes_off_topic: bool = False

    def threshold(self, population: str, choice: str, max_error: float) -> float | None:
        """The certified p_act for this answer, if there is one."""
        for certificate in self.certificates:
            if certificate.population == population and certificate.option in ("", choice):
                found = certificate.thresholds.get(max_error)
                return found.p_act if found else None
        return None


class Definition(NamedTuple):
    """An ad hoc question."""

    type: QuestionType
    instructions: str
    # From name to description, in the caller's order.
    options: dict[str, str]
    takes_subject: bool = False

    @property
    def fingerprint(self) -> str:
        """Changes with any word of the question, but not with the order of a choice's options."""
        options: list[object] = [*sorted(self.options.items())]
        if self.type == "score":
            # Over HTTP a level is one string, and it must be the same question there.
            options = [f"{name}: {text}" if text else name for name, text in self.options.items()]
        parts = [self.type, self.instructions, options, self.takes_subject]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    def unfitted(self) -> Question:
        # Not validated, because a caller may ask with a single option.
        return Question.model_construct(
            name=AD_HOC,
            type=self.type,
            description="",
            options=tuple(self.options),
            takes_subject=self.takes_subject,
        )
