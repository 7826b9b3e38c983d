"""Reads a file with a case on each row: text, facts or chat messages."""

from pathlib import Path
from typing import Any

from clingate_text.rows import Reader, Row, is_csv
from clingate_tools.replay import Case

_FIELDS = ("messages", "facts", "text")
_COLUMNS = {name: (name,) for name in ("id", *_FIELDS)}
_FORM = 'Give each as {"messages": [...]}, {"facts": [...]} or {"text": "..."}.'


def read_cases(file: Path) -> list[Case]:
    """All of them, so that a bad row is found before any work is done."""
    reader, objects = Reader(), None
    if not is_csv(file):
        values = reader.values(file, reader.text(file))
        if len(values) == 1 and _holds_cases(values[0][1]):
            values = list(enumerate(values[0][1], 1))
        objects = [(n, each if isinstance(each, dict) else {"text": each}) for n, each in values]
    return list(map(_case, reader.rows(file, _COLUMNS, ["text"], objects)))


def _holds_cases(value: Any) -> bool:
    """A file's only array may also be one case's facts or messages."""
    return isinstance(value, list) and any(
        isinstance(item, list)
        or (isinstance(item, dict) and "role" not in item and item.keys() & _FIELDS)
        for item in value
    )


def _case(row: Row) -> Case:
    states = [row.cells[name] for name in _FIELDS if row.cells.get(name)]
    if not states and "text" in row.cells:
        raise row.error("`text` is empty. Fill it in, or remove the row.")
    if len(states) != 1 or not _is_state(states[0]):
        raise row.error(f"it does not hold one case. {_FORM} A message needs a role.")
    return Case(row.text("id") or f"line {row.number}", states[0])


def _is_state(state: Any) -> bool:
    if not isinstance(state, list):
        return isinstance(state, str)
    return all(isinstance(fact, str) for fact in state) or all(
        isinstance(message, dict) and isinstance(message.get("role") or message.get("type"), str)
        for message in state
    )
