"""The one reader of users' files: text, and rows of CSV, JSON Lines or a JSON array.

An error names the file, the row and the cause, and never quotes a cell.
"""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import product
from pathlib import Path
from typing import Any

MAX_BYTES = 1 << 30
# A table that was pasted from a chat ends in a fence.
_NO_ROW = ("", "```")
_TITLE_LINES = 20
_NO_OBJECT = "not valid JSON, or not an object."
_DELIMITERS = ",;\t|"
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d)\2(\d\d)(?:[T ].*)?")
_OPENS_AS_JSON = re.compile(r"\s*(?:\[\s*)?\{")
# Files that were joined end to end have a byte order mark at each joint.
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")

# From each name that a caller uses to the headers that it may go by, the best first.
Columns = Mapping[str, Sequence[str]]
Objects = Sequence[tuple[int, dict[str, Any]]]


@dataclass(frozen=True)
class Row:
    """`cells` are under the caller's names. `number` is a spreadsheet's row, a line or an item.

    `problem` says what is wrong with a bad row, which has only the cells that can be trusted.
    """

    path: Path
    number: int
    cells: dict[str, Any] = field(repr=False)
    raises: type[ValueError] = ValueError
    problem: str = ""

    def error(self, problem: str) -> ValueError:
        return self.raises(f"{self.path}, row {self.number}: {problem}")

    def text(self, name: str, *, required: bool = False) -> str:
        value = self.cells.get(name)
        if isinstance(value, list | dict):
            raise self.error(f"`{name}` must be a single value.")
        # A data frame writes a missing value as NaN.
        text = "" if value is None or value != value else str(value).strip()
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


class _Bad(dict[str, Any]):
    """Stands in for a line that is not a JSON object."""


@dataclass(frozen=True)
class Reader:
    """`raises` is the class of its errors, and of its rows'.

    With `keeps_bad_rows`, a bad row that leaves the others in no doubt is given with its `problem`.
    """

    raises: type[ValueError] = ValueError
    keeps_bad_rows: bool = False

    def data(self, path: Path, limit: int = MAX_BYTES) -> bytes:
        try:
            size = path.stat().st_size
            with path.open("rb") as file:
                # A pipe has no size.
                data = b"" if size > limit else file.read(-1 if size else limit + 1)
        except OSError as error:
            raise self.raises(f"{path} cannot be read: {error.strerror}.") from None
        if max(size, len(data)) > limit:
            raise self.raises(f"{path} is over the limit of {limit:,} bytes. Split it.")
        return data

    def text(self, path: Path) -> str:
        data = self.data(path, MAX_BYTES)
        try:
            text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            form = 'UTF-8 (in Excel, "CSV UTF-8")' if path.suffix.lower() == ".csv" else "UTF-8"
            raise self.raises(f"{path} is not UTF-8 text, or holds a NUL. Save it as {form}.")
        if not text.strip():
            raise self.raises(f"{path} is empty. Fill it in, or remove it.")
        return text

    def values(self, path: Path, text: str) -> list[tuple[int, Any]]:
        """Each JSON value in a file's text, with the line on which it starts."""
        decoder, values = json.JSONDecoder(), []
        line, counted, end = 1, 0, 0
        while (start := _BETWEEN_VALUES.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            line, counted = line + text.count("\n", counted, start), start
            try:
                value, end = decoder.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                where, cause = getattr(error, "lineno", line), "too large"
                if isinstance(error, json.JSONDecodeError):
                    cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
                raise self.raises(f"{path}, line {where}: not valid JSON ({cause}).") from None
            values.append((line, value))
        return values

    def objects(self, path: Path, text: str | None = None) -> list[tuple[int, dict[str, Any]]]:
        """The numbered objects of JSON Lines, of one JSON object, or of an array of them."""
        text = text or self.text(path)
        try:
            values = self.values(path, text)
        except self.raises:
            if not (values := _by_line(text) if self.keeps_bad_rows else []):
                raise
        if len(values) == 1 and isinstance(values[0][1], list):
            values = list(enumerate(values[0][1], 1))
        if self.keeps_bad_rows and any(isinstance(value, dict) for _, value in values):
            return [(n, value if isinstance(value, dict) else _Bad()) for n, value in values]
        for number, value in values:
            if not isinstance(value, dict):
                row = Row(path, number, {}, self.raises)
                raise row.error("not a JSON object. Give one for each row.")
        return values

    def rows(
        self,
        path: Path,
        columns: Columns,
        required: Sequence[str],
        objects: Objects | None = None,
        *,
        text: str = "",
        cure: str = "",
    ) -> list[Row]:
        """A table's rows. Case, spaces, hyphens and underscores in a header do not count.

        Args:
            required: The columns that a CSV's header must have. `cure` is said if it lacks one.
            objects: The file's objects, if they have been read already.
            text: Its text, if that has. A pipe can be read only once.
        """
        known = {name: list(map(_key, headers)) for name, headers in columns.items()}
        text = "" if objects else text or self.text(path)
        if objects or is_json(path) or _OPENS_AS_JSON.match(text):
            table = (
                (
                    number,
                    list(map(_key, cells)),
                    list(cells.values()),
                    _NO_OBJECT * isinstance(cells, _Bad),
                )
                for number, cells in objects or self.objects(path, text)
            )
            rows = [self._row(path, known, *row) for row in table]
        else:
            lines = list(io.StringIO(text))
            if not (found := _header(lines, [known[name] for name in required])):
                names = ", ".join(columns[name][0] for name in required)
                raise self.raises(f"{path} needs a header with the columns: {names}.{cure}")
            rows = [self._row(path, known, *row) for row in self._csv(path, lines, *found)]
        if not rows:
            raise self.raises(f"{path} has no rows.")
        return rows

    def _row(
        self,
        path: Path,
        known: Columns,
        number: int,
        header: list[str],
        values: list[Any],
        problem: str,
    ) -> Row:
        row = Row(path, number, {}, self.raises, problem)
        cells = dict(zip(header, values, strict=False))
        if problem and not self.keeps_bad_rows:
            raise row.error(problem)
        for name, keys in known.items():
            if key := next((key for key in keys if key in header), None):
                if header.count(key) > 1:
                    raise row.error(f"two columns are named `{key}`. Rename one.")
                row.cells[name] = cells.get(key)
        return row

    def _csv(
        self, path: Path, lines: list[str], number: int, delimiter: str
    ) -> Iterator[tuple[int, list[str], list[str], str]]:
        """Each filled row's number in a spreadsheet, the header's keys, its cells and its fault."""
        csv.field_size_limit(max(MAX_BYTES, csv.field_size_limit()))  # it is the whole process's
        lines = lines[number:]
        table = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        header: list[str] = []
        while (start := table.line_num) < len(lines):
            number += 1
            try:
                cells = next(table)
            except csv.Error as error:
                problem = f"not valid CSV ({error}). Check its quotes."
                # Otherwise, where the next row starts cannot be told.
                whole_row = table.line_num == start + 1 and lines[start].count('"') % 2 == 0
                if not (header and whole_row):
                    raise Row(path, number, {}, self.raises).error(problem) from None
                first = lines[start].partition(delimiter)[0]
                yield number, header, [first] * ('"' not in first), problem
                continue
            if not header:
                header = list(map(_key, cells))
            elif "".join(cells[len(header) :]).strip():
                cure = f"Put quotes around text that holds {delimiter!r}."
                yield number, header, cells[:1], f"more cells than the header has. {cure}"
            elif "".join(cells).strip() not in _NO_ROW and not _repeats(header, cells):
                yield number, header, cells, ""


def is_json(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".jsonl", ".ndjson")


def is_csv(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def whole(text: str) -> str:
    """JSON can spell half a character, which no file or request can carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _by_line(text: str) -> list[tuple[int, Any]]:
    """JSON Lines with some bad ones. Nothing, if most lines are not objects."""
    values: list[tuple[int, Any]] = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            values += [(number, json.loads(line.lstrip("\ufeff")))] if line.strip() else []
        except (ValueError, RecursionError):
            values.append((number, None))
    return values if 2 * sum(isinstance(v, dict) for _, v in values) >= len(values) else []


def _key(header: str) -> str:
    plain = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r'[\s\ufeff_"-]', "", plain).removesuffix(".")


def _header(lines: list[str], required: list[list[str]]) -> tuple[int, str] | None:
    """The first line that names the required columns, and the delimiter with which it does."""
    for (number, line), delimiter in product(enumerate(lines[:_TITLE_LINES]), _DELIMITERS):
        names = set(map(_key, line.split(delimiter)))
        if all(names.intersection(keys) for keys in required):
            return number, delimiter
    return None


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Files that were joined end to end repeat their header."""
    return all(_key(cell) == name for cell, name in zip(cells, header, strict=False))
