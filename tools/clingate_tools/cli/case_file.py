"""Reads JSON Lines with a case on each line: text, facts or chat messages."""

import json
from pathlib import Path
from typing import Any

from clingate_tools.replay import Case

# In characters, and far past what a gate takes.
_LONGEST = 1 << 26
_FIELDS = ("messages", "facts", "text")
_FORM = 'Put one case on each line, as {"messages": [...]}, {"facts": [...]} or {"text": "..."}.'


def read_cases(file: Path) -> list[Case]:
    """All of them, so that a bad line is found before any work is done."""
    try:
        with file.open(encoding="utf-8-sig") as stream:
            lines = enumerate(iter(lambda: stream.readline(_LONGEST), ""), 1)
            cases = [_case(line, number, file) for number, line in lines if line.strip()]
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    if not cases:
        raise ValueError(f"{file} is empty. {_FORM}")
    return cases


def _case(line: str, number: int, file: Path) -> Case:
    if len(line) == _LONGEST:
        raise ValueError(f"{file}, line {number} is too long to be one case. {_FORM}")
    try:
        record = json.loads(line.strip())
    except json.JSONDecodeError as error:
        where = f"{file}, line {number}, column {error.colno}"
        raise ValueError(f"{where} is not valid JSON: {error.msg}. {_FORM}") from None
    fields = record if isinstance(record, dict) else {"text": record}
    states = [fields[name] for name in _FIELDS if fields.get(name)]
    if len(states) != 1 or not _is_state(states[0]):
        raise ValueError(
            f"{file}, line {number} does not hold one case. {_FORM} A message needs a role."
        )
    return Case(str(fields.get("id", f"line {number}")), states[0])


def _is_state(state: Any) -> bool:
    if not isinstance(state, list):
        return isinstance(state, str)
    return all(isinstance(fact, str) for fact in state) or all(
        isinstance(message, dict) and isinstance(message.get("role") or message.get("type"), str)
        for message in state
    )
