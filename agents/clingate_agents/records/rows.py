"""Reads text, JSON, and the rows of a CSV or JSONL file."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any

from clingate import _table
from clingate_agents.records.record import RecordError

_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d)\2(\d\d)(?:[T ].*)?")


@dataclass(frozen=True)
class Row:
    """`cells` are under the caller's names. `number` is a spreadsheet's row, or a line."""

    path: Path
    number: int
    cells: dict[str, Any] = field(repr=False)

    def error(self, problem: str) -> RecordError:
        return RecordError(f"{self.path}, row {self.number}: {problem}")

    def text(self, name: str, *, required: bool = False) -> str:
        value = self.cells.get(name)
        if isinstance(value, list | dict):
            raise self.error(f"`{name}` must be a single value.")
        text = "" if value is None else str(value).strip()
        if required and not text:
            raise self.error(f"`{name}` is missing or empty. Fill it in, or remove the row.")
        return whole(text)

    def date(self, name: str, form: str | None = None, cure: str = "") -> date | None:
        """Year first, or as `form` says: any other order of day and month would be a guess."""
        if not (text := self.text(name)):
            return None
        try:
            if form:
                return datetime.strptime(text, form).date()
            if parts := _YEAR_FIRST.fullmatch(text):
                return date(int(parts[1]), int(parts[3]), int(parts[4]))
        except ValueError:
            pass
        raise self.error(f"`{name}` must be a date, written as {form or 'YYYY-MM-DD'}.{cure}")


def whole(text: str) -> str:
    """JSON can spell half a character, which no file or request can carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise RecordError(f"{path} cannot be read: {error.strerror}.") from None
    if "\0" in text:
        form = 'UTF-8 (in Excel, "CSV UTF-8")' if path.suffix.lower() == ".csv" else "UTF-8"
        raise RecordError(f"{path} is not UTF-8 text, or holds a NUL. Save it as {form}.")
    if not text.strip():
        raise RecordError(f"{path} is empty. Fill it in, or remove it.")
    return text


def read_objects(path: Path) -> list[tuple[int, dict[str, Any]]]:
    """The numbered objects of a file of JSON Lines, of one JSON object, or of a list of them."""
    text, decoder, space = read_text(path), json.JSONDecoder(), re.compile(r"\s*")
    values: list[tuple[int, Any]] = []
    line, counted, end = 1, 0, 0
    while (start := space.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            where, cause = getattr(error, "lineno", line), getattr(error, "msg", "too large")
            raise RecordError(f"{path}, line {where}: not valid JSON ({cause}).") from None
        values.append((line, value))
    if len(values) == 1 and isinstance(values[0][1], list):
        values = list(enumerate(values[0][1], 1))
    for number, value in values:
        if not isinstance(value, dict):
            raise RecordError(f"{path}, row {number}: not a JSON object. Give one for each row.")
    return values


def read_rows(
    path: Path,
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    objects: Sequence[tuple[int, dict[str, Any]]] | None = None,
) -> list[Row]:
    """A table's rows. `columns` gives the headers that each name may go by, the best first.

    Case, spaces and underscores in a header do not count. `objects` saves reading JSON twice.
    """
    known = {name: list(map(_key, headers)) for name, headers in columns.items()}
    if is_json(path):
        table = (
            (number, list(map(_key, cells)), list(cells.values()))
            for number, cells in objects or read_objects(path)
        )
        rows = [_row(path, known, *row) for row in table]
    else:
        wanted = {columns[name][0]: known[name] for name in required}
        rows = [_row(path, known, *row) for row in _csv(path, wanted)]
    if not rows:
        raise RecordError(f"{path} has no rows.")
    return rows


def is_json(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".jsonl", ".ndjson")


def _key(header: str) -> str:
    return re.sub(r"[\s_\"-]", "", header).casefold()


def _row(
    path: Path, known: Mapping[str, list[str]], number: int, header: list[str], values: list[Any]
) -> Row:
    row, cells = Row(path, number, {}), dict(zip(header, values, strict=False))
    for name, keys in known.items():
        if key := next((key for key in keys if key in header), None):
            if header.count(key) > 1:
                raise row.error(f"two columns are named `{key}`. Rename one.")
            row.cells[name] = cells.get(key)
    return row


def _csv(
    path: Path, required: Mapping[str, list[str]]
) -> Iterator[tuple[int, list[str], list[str]]]:
    def suffices(names: set[str]) -> bool:
        return all(names.intersection(keys) for keys in required.values())

    text = read_text(path)
    try:
        yield from _table.rows(text, _key, suffices, len(text))
    except _table.NoHeaderError:
        columns = ", ".join(required)
        raise RecordError(f"{path} needs a header with the columns: {columns}.") from None
    except ValueError as error:
        raise RecordError(f"{path}, {error}") from None
