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
_TITLE_LINES = 20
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
    """`cells` are under the caller's names. `number` is a spreadsheet's row, a line or an item."""

    path: Path
    number: int
    cells: dict[str, Any] = field(repr=False)
    raises: type[ValueError] = ValueError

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


@dataclass(frozen=True)
class Reader:
    """`raises` is the class of its errors, and of its rows'."""

    raises: type[ValueError] = ValueError

    def text(self, path: Path) -> str:
        try:
            size = path.stat().st_size
            with path.open("rb") as file:
                # A pipe has no size.
                data = b"" if size > MAX_BYTES else file.read(-1 if size else MAX_BYTES + 1)
        except OSError as error:
            raise self.raises(f"{path} cannot be read: {error.strerror}.") from None
        if max(size, len(data)) > MAX_BYTES:
            raise self.raises(f"{path} is over the limit of {MAX_BYTES:,} bytes. Split it.")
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
        values = self.values(path, text or self.text(path))
        if len(values) == 1 and isinstance(values[0][1], list):
            values = list(enumerate(values[0][1], 1))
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
                (number, list(map(_key, cells)), list(cells.values()))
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
        self, path: Path, known: Columns, number: int, header: list[str], values: list[Any]
    ) -> Row:
        row, cells = Row(path, number, {}, self.raises), dict(zip(header, values, strict=False))
        for name, keys in known.items():
            if key := next((key for key in keys if key in header), None):
                if header.count(key) > 1:
                    raise row.error(f"two columns are named `{key}`. Rename one.")
                row.cells[name] = cells.get(key)
        return row

    def _csv(
        self, path: Path, lines: list[str], number: int, delimiter: str
    ) -> Iterator[tuple[int, list[str], list[str]]]:
        """Each filled row's number in a spreadsheet, the header's keys, and the row's cells."""
        csv.field_size_limit(max(MAX_BYTES, csv.field_size_limit()))  # it is the whole process's
        table = csv.reader(lines[number:], delimiter=delimiter, skipinitialspace=True, strict=True)
        header: list[str] = []
        try:
            for cells in table:
                number += 1
                if not header:
                    header = list(map(_key, cells))
                elif "".join(cells[len(header) :]).strip():
                    raise Row(path, number, {}, self.raises).error(
                        "more cells than the header has. "
                        f"Put quotes around text that holds {delimiter!r}."
                    )
                elif "".join(cells).strip() and not _repeats(header, cells):
                    yield number, header, cells
        except csv.Error as error:
            row = Row(path, number + 1, {}, self.raises)
            raise row.error(f"not valid CSV ({error}). Check its quotes.") from None


def is_json(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".jsonl", ".ndjson")


def is_csv(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def whole(text: str) -> str:
    """JSON can spell half a character, which no file or request can carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()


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
