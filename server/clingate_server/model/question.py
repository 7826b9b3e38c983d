"""Questions and their certificates, as a bundle stores them."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_ERROR_GRID = (0.02, 0.05, 0.10, 0.15, 0.20, 0.25, 0.30)
DEFAULT_MAX_ERROR = 0.10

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


class Question(Stored):
    name: str
    type: Literal["choice", "noul", "score"]
    description: str
    options: tuple[str, ...] = Field(min_length=2, max_length=255)
    never_acts: tuple[str, ...] = ()
    takes_subject: bool = False
    retrospective: bool = False
    # Where a certified "no" is an objection, the reason that the decision gives.
    objection: Literal["INSUFFICIENT_EVIDENCE", "DRAFT_REJECTED"] | None = None
    certificates: tuple[Certificate, ...] = ()
    # The publisher's own threshold. It carries no certificate, so it is used only on request.
    uncertified_threshold: Probability | None = None

    def threshold(self, population: str, choice: str, max_error: float) -> float | None:
        """The certified p_act for this answer, if there is one."""
        for certificate in self.certificates:
            if certificate.population == population and certificate.option in ("", choice):
                found = certificate.thresholds.get(max_error)
                return found.p_act if found else None
        return None
