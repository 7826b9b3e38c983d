"""Reads a labelled file. An error names the row and the cause, and quotes no cell."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from clingate import GateError
from clingate._rpc.request import build
from clingate.v1 import gate_pb2 as pb
from clingate_server.encoder.encoder import Encoder
from clingate_server.engine.errors import Invalid, TooLarge
from clingate_server.engine.limits import Limits
from clingate_text.rows import Reader, Row, is_csv
from clingate_tools.evaluation.cases import State
from clingate_tools.evaluation.turns import state_of

_LIMITS = Limits()
_OPTIONAL = ("case", "subject", "claimed_confidence", "llm_answer", "llm_confidence", "llm_tokens")
YES_NO = {"true": "yes", "1": "yes", "false": "no", "0": "no"}
_PROBABILITY = re.compile(r"(\d*[.,]?\d+(?:e[-+]?\d+)?) ?(%?)", re.IGNORECASE)
_WHOLE = re.compile(r"^(-?\d+)\.0$")


@dataclass(frozen=True, kw_only=True)
class Labelled:
    """One row of the file."""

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
) -> list[Labelled]:
    """The file's rows. Labels are spelled as in `options`, or without any, as they mostly are.

    A row with no state is an error, unless `empty` is given to collect the numbers of such rows.
    """
    states = tuple(dict.fromkeys((text_column, "facts", "messages")))
    columns = {name: (name,) for name in (*states, label_column, *_OPTIONAL)}
    cure = " Add one, or give --text-column and --label-column."
    spellings, rows = spelling(options), []
    for row in Reader().rows(path, columns, (text_column, label_column), cure=cure):
        row = _answered(row, label_column)
        recorded, state = _state(row, states, encoder)
        if not state.facts and empty is not None:
            empty.append(row.number)
            continue
        if not state.facts:
            raise row.error(f"nothing in `{text_column}`. Fill it in, or remove the row.")
        if not (label := row.text(label_column)):
            raise row.error(f"`{label_column}` is empty. Label the row, or remove it.")
        if options and key(label) not in spellings:
            raise row.error(f"`{label_column}` must be one of: {', '.join(options)}.")
        subject, answer = row.text("subject"), row.text("llm_answer")
        if needs_subject and not any(map(str.isalnum, subject)):
            raise row.error("`subject` has no words, and this question takes a subject.")
        rows.append(
            Labelled(
                number=row.number,
                recorded=recorded,
                state=state,
                label=spellings.get(key(label), label),
                case=row.text("case") or f"\0{row.number}",
                subject=subject,
                claimed_confidence=_probability(row, "claimed_confidence"),
                llm_answer=spellings.get(key(answer), answer),
                llm_confidence=_probability(row, "llm_confidence"),
                llm_tokens=_count(row, "llm_tokens"),
            )
        )
    if not rows:
        raise ValueError(f"{path} has no labelled rows.")
    if options:
        return rows
    spellings = spelling(commonest(row.label for row in rows))
    return [replace(each, label=spellings[key(each.label)]) for each in rows]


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


def _answered(row: Row, label_column: str) -> Row:
    """A chat with no label, as in a file for fine-tuning, has the assistant's last turn for one."""
    match row.cells.get("messages"):
        case [*earlier, {"role": "assistant", "content": str(reply)}] if (
            label_column not in row.cells
        ):
            return replace(row, cells=row.cells | {"messages": earlier, label_column: reply})
    return row


def _state(row: Row, names: Sequence[str], encoder: Encoder) -> tuple[pb.State, State]:
    text, *others = map(row.cells.get, names)
    # A spreadsheet's own column `messages` or `facts` holds no list, and is not a state.
    others = [each for each in others if isinstance(each, list) or not is_csv(row.path)]
    if len(given := list(filter(None, (text, *others)))) > 1:
        raise row.error(f"give only one of `{'`, `'.join(names)}`.")
    try:
        recorded = build(given[0] if given else "", {}, None).state
        if recorded.ByteSize() > _LIMITS.max_request_bytes:
            raise ValueError(f"more than {_LIMITS.max_request_bytes:,} bytes. Remove the row.")
        return recorded, state_of(recorded, encoder)
    except TooLarge:
        raise row.error(f"more than {_LIMITS.max_facts:,} facts. Remove the row.") from None
    except (Invalid, GateError, ValueError) as error:
        raise row.error(str(error)) from None


def _probability(row: Row, name: str) -> float | None:
    if not (text := row.text(name)):
        return None
    if match := _PROBABILITY.fullmatch(text):
        value = float(match[1].replace(",", ".")) / (100 if match[2] else 1)
        if value <= 1:
            return value
    raise row.error(f"`{name}` must be from 0 to 1, or a percentage such as 80%.")


def _count(row: Row, name: str) -> int | None:
    # pandas writes whole numbers as 120.0 once a column has a gap.
    text = row.text(name).removesuffix(".0")
    if text and not text.isdecimal():
        raise row.error(f"`{name}` must be a whole number, without separators.")
    return int(text) if text else None
