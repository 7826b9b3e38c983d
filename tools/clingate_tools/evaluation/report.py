"""What an evaluation found: sections of tables, and the points of their plots. No patient text."""

from dataclasses import asdict, dataclass, field
from typing import Any

from clingate_tools.evaluation.intervals import Interval

Cell = Interval | int | str | None
# Cells by row, then by column. None is a figure that these cases do not define.
Table = dict[str, dict[str, Cell]]
Curves = dict[str, list[tuple[float, float]]]


@dataclass(frozen=True)
class Plots:
    # (mean probability, observed share, rows) of each bin.
    reliability: dict[str, list[tuple[float, float, int]]]
    # (coverage, error) before vetoes, most confident first.
    risk_coverage: Curves
    # (coverage, error) of the served policy at each max_error that acts.
    served: list[tuple[float, float]]
    options: list[str]
    # A row for each label, and a column for each choice.
    confusion: list[list[int]]


@dataclass(frozen=True)
class Opening:
    """What most readers came for. Each table has a row for each max_error."""

    text: str
    tables: dict[str, Table]
    warning: str = ""


@dataclass(frozen=True, kw_only=True)
class Mistake:
    id: str
    where: str
    # Empty where an LLM named no option.
    label: str
    choice: str
    p_act: float
    # The strictest max_error at which it skips the LLM, if it ever does.
    acts_from: float | None


@dataclass
class Section:
    about: str
    tables: dict[str, Table]
    notes: list[str] = field(default_factory=list)
    plots: Plots | None = None
    opening: Opening | None = None
    mistakes: list[Mistake] | None = None


@dataclass
class Report:
    """The first section is the summary."""

    setup: dict[str, str]
    sections: dict[str, Section]

    def as_json(self) -> dict[str, Any]:
        return asdict(self, dict_factory=lambda items: {k: v for k, v in items if v is not None})


def columns(table: Table) -> list[str]:
    return list(dict.fromkeys(column for row in table.values() for column in row))


def idle(title: str, table: Table) -> bool:
    """Whether this is a table of acts that has none, and so is not worth its room."""
    cells = (cell for row in table.values() for cell in row.values())
    return title.startswith("Acts") and not any(isinstance(c, Interval) and c.count for c in cells)


def shown(cell: Cell) -> tuple[str, str]:
    """A cell's value and its interval, as text."""
    if not isinstance(cell, Interval):
        return "–" if cell is None else str(cell), ""
    digits = 0 if abs(cell.value) >= 100 else 3
    span = "" if cell.low is None else f"{cell.low:,.{digits}f} to {cell.high:,.{digits}f}"
    return f"{'▲ ' if cell.above_bound else ''}{cell.value:,.{digits}f}", span


def plainly(cell: Cell, *, counts: bool = True) -> tuple[str, str]:
    """As `shown`, for an opening: a share with its count, or a change in points."""
    if not isinstance(cell, Interval):
        return shown(cell)
    if cell.of is None:
        span = "" if cell.low is None else f"{cell.low:+.0%} to {cell.high:+.0%}".replace("%", "")
        return f"{cell.value * 100:+.0f} points", span
    value = f"{cell.value:.1%}" + f" ({cell.count:,} of {cell.of:,})" * counts
    return f"{'▲ ' if cell.above_bound else ''}{value}", f"{cell.low:.1%} to {cell.high:.1%}"


def alarming(cell: Cell) -> bool:
    return bool(cell.above_bound) if isinstance(cell, Interval) else cell in ("MISSED", "No")
