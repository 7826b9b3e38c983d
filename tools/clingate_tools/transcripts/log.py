"""Reads the decision logs that `wrap(record=...)` writes. An error quotes nothing from them."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from clingate_text.rows import MAX_BYTES
from clingate_tools.transcripts.calls import Call, Record

VERSION = 1

# Each line's number and object, or None where a crash tore it.
Lines = Iterable[tuple[int, dict[str, Any] | None]]


class Outcome(Record):
    id: str
    label: str


def is_log(lines: Lines) -> bool:
    objects = (fields for _, fields in islice(lines, 20) if fields)
    return any("version" in each and each.get("kind") in ("call", "outcome") for each in objects)


def lines_of(path: Path) -> Iterator[tuple[int, dict[str, Any] | None]]:
    with path.open("rb") as stream:
        for number, line in enumerate(iter(partial(stream.readline, MAX_BYTES), b""), 1):
            if len(line) == MAX_BYTES:
                raise ValueError(f"{path}, line {number} is over the limit of {MAX_BYTES:,} bytes.")
            try:
                fields = json.loads(line.decode("utf-8-sig"))
            except (ValueError, RecursionError):
                fields = None
            if line.strip():
                yield number, fields if isinstance(fields, dict) else None


def parse(fields: dict[str, Any], where: str) -> Call | Outcome:
    if (version := fields.get("version")) != VERSION:
        if isinstance(version, int) and version > VERSION:
            raise ValueError(
                f"{where} has version {version}, and this release reads {VERSION}. "
                "Upgrade clingate."
            )
        raise ValueError(f"{where} is not a decision log's record. Remove it.")
    name: object = "kind"
    try:
        if fields.get("kind") == "call":
            return Call.model_validate(fields | {"where": where})
        if fields.get("kind") == "outcome":
            return Outcome.model_validate(fields)
    except ValidationError as error:
        # Deeper parts of the location could be the user's own keys.
        name = (*error.errors()[0]["loc"], name)[0]
    raise ValueError(f"{where}: `{name}` is missing or not valid. Mend the line, or remove it.")
