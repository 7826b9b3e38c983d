"""Reads CSV as people save it, for the server's commands and the agents alike."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import product

_TITLE_LINES = 20
_DELIMITERS = ",;\t|"


class NoHeaderError(LookupError):
    """No line near the top names the columns that are needed."""


def rows(
    text: str, key: Callable[[str], str], suffices: Callable[[set[str]], bool], longest: int
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each filled row's number in a spreadsheet, the header's keys, and the row's cells.

    The header is the first line whose keys suffice, and it settles the delimiter. Cells of up to
    `longest` characters are read. A bad row raises a ValueError that names it and quotes nothing.
    """
    lines = list(io.StringIO(text, newline=""))
    for (number, line), delimiter in product(enumerate(lines[:_TITLE_LINES]), _DELIMITERS):  # noqa: B007
        if suffices({key(name.strip().strip('"')) for name in line.split(delimiter)}):
            break
    else:
        raise NoHeaderError
    csv.field_size_limit(max(longest, csv.field_size_limit()))  # it is the whole process's
    header: list[str] = []
    try:
        for cells in csv.reader(
            lines[number:], delimiter=delimiter, skipinitialspace=True, strict=True
        ):
            number += 1
            if not header:
                header = list(map(key, cells))
            elif "".join(cells[len(header) :]).strip():
                raise ValueError(
                    f"row {number}: more cells than the header has. "
                    f"Put quotes around text that holds {delimiter!r}."
                )
            elif "".join(cells).strip():
                # Files that were joined end to end repeat their header.
                pairs = zip(cells, header, strict=False)
                if any(key(cell.lstrip("\ufeff")) != name for cell, name in pairs):
                    yield number, header, cells
    except csv.Error as error:
        raise ValueError(f"row {number + 1}: not valid CSV ({error}). Check its quotes.") from None
