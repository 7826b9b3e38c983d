"""Reads a labelled CSV or JSONL file. An error names the row and the cause, and quotes no cell."""

import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clingate import GateError, _table
from clingate._rpc.request import build
from clingate.v1 import gate_pb2 as pb
from clingate_server.encoder.encoder import Encoder
from clingate_server.engine.errors import Invalid, TooLarge
from clingate_server.engine.limits import Limits
from clingate_tools.evaluation.cases import State
from clingate_tools.evaluation.turns import state_of

_LIMITS = Limits()
_OPTIONAL = ("case", "subject", "claimed_confidence", "llm_answer", "llm_confidence", "llm_tokens")
YES_NO = {"true": "yes", "1": "yes", "false": "no", "0": "no"}
_PROBABILITY = re.compile(r"(\d*[.,]?\d+(?:e[-+]?\d+)?) ?(%?)", re.IGNORECASE)
_WHOLE = re.compile(r"^(-?\d+)\.0$")

Record = tuple[int, list[tuple[str, Any]]]


@dataclass(frozen=True, kw_only=True)
class Row:
    """`number` is the row in a spreadsheet, or the line of a JSONL file."""

    number: int
    # As the file gave it, and as the sidecar reads it, without a label.
    recorded: pb.State = field(repr=False)
    state: State = field(repr=False)
    label: str
    # A row that names no case is a case of its own.
    case: str = field(repr=False)
    subject: str = field(repr=False)
    claimed_confidence: float | None
    llm_answer: str = field(repr=False)
    llm_confidence: float | None
    llm_tokens: int | None


def read(
    path: Path,
    encoder: Encoder,
    options: Sequence[str] = (),
    *,
    text_column: str = "text",
    label_column: str = "label",
    needs_subject: bool = False,
    empty: list[int] | None = None,
) -> list[Row]:
    """The file's rows. Labels are spelled as in `options`, or without any, as they mostly are.

    A row with no state is an error, unless `empty` is given to collect the numbers of such rows.
    """
    try:
        content = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        content = "\0"
    if "\0" in content:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or as JSONL.")
    if not content.strip():
        raise ValueError(f"{path} is empty.")
    text_column, label_column = key(text_column), key(label_column)
    jsonl = path.suffix.lower() in (".jsonl", ".ndjson", ".json") or content.lstrip()[:1] == "{"
    states = (text_column, "facts", "messages") if jsonl else (text_column,)
    spellings, rows = spelling(options), []
    try:
        for number, cells in _lines(content) if jsonl else _cells(content, *states, label_column):
            try:
                record = _once(cells, (*states, label_column, *_OPTIONAL))
                record = _answered(record, label_column)
                recorded, state = _state(record, states, encoder)
                if not state.facts and empty is not None:
                    empty.append(number)
                    continue
                if not state.facts:
                    names = "` or `".join(states)
                    raise ValueError(f"nothing in `{names}`. Fill it in, or remove the row.")
                label = _text(record, label_column)
                if not label:
                    raise ValueError(f"`{label_column}` is empty. Label the row, or remove it.")
                if options and key(label) not in spellings:
                    raise ValueError(f"`{label_column}` must be one of: {', '.join(options)}.")
                subject, answer = _text(record, "subject"), _text(record, "llm_answer")
                if needs_subject and not any(map(str.isalnum, subject)):
                    raise ValueError("`subject` has no words, and this question takes a subject.")
                row = Row(
                    number=number,
                    recorded=recorded,
                    state=state,
                    label=spellings.get(key(label), label),
                    case=_text(record, "case") or f"\0{number}",
                    subject=subject,
                    claimed_confidence=_probability(record, "claimed_confidence"),
                    llm_answer=spellings.get(key(answer), answer),
                    llm_confidence=_probability(record, "llm_confidence"),
                    llm_tokens=_count(record, "llm_tokens"),
                )
            except (ValueError, GateError) as error:
                raise ValueError(f"row {number}: {error}") from None
            rows.append(row)
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None
    if not rows:
        raise ValueError(f"{path} has no labelled rows.")
    if options:
        return rows
    spellings = spelling(commonest(row.label for row in rows))
    return [replace(row, label=spellings[key(row.label)]) for row in rows]


def spelling(options: Sequence[str]) -> dict[str, str]:
    """From each `key` that names an option, to that option."""
    spellings = {key(option): option for option in options}
    if set(spellings) == {"no", "yes"}:
        spellings |= {word: spellings[option] for word, option in YES_NO.items()}
    return spellings


def commonest(labels: Iterable[str]) -> list[str]:
    """The distinct labels, each in its commonest spelling."""
    found: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        found.setdefault(key(label), " ".join(label.split()))
    return list(found.values())


def key(name: str) -> str:
    """The same for names that differ only in case, spacing, a last full stop, or as 1 and 1.0."""
    words = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split()
    return _WHOLE.sub(r"\1", "_".join(words).removesuffix("."))


def _lines(content: str) -> Iterator[Record]:
    for number, line in enumerate(io.StringIO(content, newline=None), 1):
        if line.strip():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise ValueError(f"row {number}: not a JSON object. Put one object on each line.")
            yield number, [(key(name), value) for name, value in record.items()]


def _cells(content: str, *required: str) -> Iterator[Record]:
    try:
        table = _table.rows(content, key, set(required).issubset, _LIMITS.max_request_bytes)
        for number, header, cells in table:
            yield number, list(zip(header, cells, strict=False))
    except _table.NoHeaderError:
        raise ValueError(
            f"header: no line names the columns `{'` and `'.join(required)}`. "
            "Add a header, or give --text-column and --label-column."
        ) from None


def _once(cells: Sequence[tuple[str, Any]], names: Sequence[str]) -> dict[str, Any]:
    for name in names:
        if sum(name == column for column, _ in cells) > 1:
            raise ValueError(f"two columns are named `{name}`. Rename one.")
    return dict(cells)


def _answered(record: dict[str, Any], label_column: str) -> dict[str, Any]:
    """A chat with no label, as in a file for fine-tuning, has the assistant's last turn for one."""
    match record.get("messages"):
        case [*earlier, {"role": "assistant", "content": str(reply)}] if label_column not in record:
            return record | {"messages": earlier, label_column: reply}
    return record


def _state(
    record: dict[str, Any], names: Sequence[str], encoder: Encoder
) -> tuple[pb.State, State]:
    given = [record[name] for name in dict.fromkeys(names) if record.get(name)]
    if len(given) > 1:
        raise ValueError(f"give only one of `{'`, `'.join(names)}`.")
    recorded = build(given[0] if given else "", {}, None).state
    try:
        return recorded, state_of(recorded, encoder)
    except TooLarge:
        raise ValueError(f"more than {_LIMITS.max_facts:,} facts. Remove the row.") from None
    except Invalid as error:
        raise ValueError(str(error)) from None


def _text(record: dict[str, Any], name: str) -> str:
    value = record.get(name)
    if isinstance(value, list | dict):
        raise ValueError(f"`{name}` must be a single value.")
    # JSON can escape half of a character, which no file or request could hold.
    return "" if value is None else str(value).encode(errors="replace").decode().strip()


def _probability(record: dict[str, Any], name: str) -> float | None:
    if not (text := _text(record, name)):
        return None
    if match := _PROBABILITY.fullmatch(text):
        value = float(match[1].replace(",", ".")) / (100 if match[2] else 1)
        if value <= 1:
            return value
    raise ValueError(f"`{name}` must be from 0 to 1, or a percentage such as 80%.")


def _count(record: dict[str, Any], name: str) -> int | None:
    # pandas writes whole numbers as 120.0 once a column has a gap.
    text = _text(record, name).removesuffix(".0")
    if text and not text.isdecimal():
        raise ValueError(f"`{name}` must be a whole number, without separators.")
    return int(text) if text else None
