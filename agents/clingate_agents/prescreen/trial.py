"""A trial and its criteria."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from clingate import GateError

Kind: TypeAlias = Literal["inclusion", "exclusion"]
Sex: TypeAlias = Literal["female", "male"]


class TrialError(GateError, ValueError):
    """The trial's criteria cannot be read."""


@dataclass(frozen=True)
class Criterion:
    """`id` is I1, I2, E1 and so on, or Age or Sex for a study's structured limits.

    With a `sex` or `cohorts`, it counts only for those patients.
    """

    id: str
    kind: Kind
    text: str = field(repr=False)
    sex: Sex | None = None
    cohorts: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Trial:
    """`notes` are the places where reading the criteria took a guess."""

    criteria: tuple[Criterion, ...]
    id: str = ""
    title: str = ""
    notes: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if not self.criteria or len({each.id for each in self.criteria}) < len(self.criteria):
            raise TrialError("A trial needs at least one criterion, each with its own id.")
        for each in self.criteria:
            if each.kind not in ("inclusion", "exclusion") or not any(map(str.isalnum, each.text)):
                raise TrialError(f"Criterion {each.id} needs words, and inclusion or exclusion.")

    @property
    def cohorts(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.criteria for name in each.cohorts))
