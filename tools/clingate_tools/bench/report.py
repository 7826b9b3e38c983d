"""What a run found."""

from dataclasses import asdict, dataclass, field
from typing import Any

from clingate_tools.evaluation.intervals import Interval


@dataclass(frozen=True)
class Figure:
    section: str
    name: str
    unit: str
    estimate: Interval
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return self.estimate.value >= self.at_least
        return None if self.at_most is None else self.estimate.value <= self.at_most


@dataclass
class Report:
    setup: dict[str, str | int] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        figures = []
        for figure in self.figures:
            row = asdict(figure)
            estimate = row.pop("estimate")
            interval = {key: estimate[key] for key in ("value", "low", "high")}
            figures.append({**row, **interval, "met": figure.met})
        return {"setup": self.setup, "figures": figures, "notes": self.notes}
