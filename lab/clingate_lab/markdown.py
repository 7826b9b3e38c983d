"""Tables of figures, as Markdown."""

from collections.abc import Mapping

from clingate_tools.evaluation.intervals import Interval
from clingate_tools.evaluation.report import Cell


def markdown(corner: str, table: Mapping[str, Mapping[str, Cell]]) -> str:
    columns = list(dict.fromkeys(column for cells in table.values() for column in cells))
    rows = [[corner, *columns], ["---"] * (1 + len(columns))]
    rows += [[name, *(shown(cells.get(c)) for c in columns)] for name, cells in table.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def shown(cell: Cell, form: str = "") -> str:
    """A figure and its interval. One that is significantly above its max_error is bold."""
    if not isinstance(cell, Interval):
        return f"{cell:,}" if isinstance(cell, int) else cell or "–"
    form = form or (".1%" if cell.of else ".3f")
    text = format(cell.value, form)
    if cell.low is not None and cell.high is not None:
        text += f" ({cell.low:{form}} to {cell.high:{form}})".replace("%", "")
    return f"**{text}**" if cell.above_bound else text
