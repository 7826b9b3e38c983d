"""Reads a labelled file. An error names the row and the cause, and quotes no cell."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clingate import GateError
from clingate._recording.labels import Options
from clingate._rpc.request import build
from clingate.v1 import gate_pb2 as pb
from clingate_server.encoder.encoder import Encoder
from clingate_server.engine.errors import Invalid, TooLarge
from clingate_server.engine.limits import Limits
from clingate_text.rows import Row
from clingate_tools import transcripts
from clingate_tools.evaluation.cases import State
from clingate_tools.evaluation.turns import state_of
from clingate_tools.transcripts import Entry, replies

_LIMITS = Limits()
COLUMNS = (
    *("case", "subject", "as_of", "claimed_confidence"),
    *("llm_answer", "llm_confidence", "llm_tokens"),
)
YES_NO = {"true": "yes", "1": "yes", "false": "no", "0": "no"}
_PROBABILITY = re.compile(r"(\d*[.,]?\d+(?:e[-+]?\d+)?) ?(%?)", re.IGNORECASE)
_WHOLE = re.compile(r"^(-?\d+)\.0$")


@dataclass(frozen=True, kw_only=True)
class Labelled:
    """One row of a file, or one recorded call."""

    id: str = field(repr=False)
    # The file, and the row or the line.
    where: str
    # As the file gave it, and as the sidecar reads it, without a label.
    recorded: pb.State = field(repr=False)
    state: State = field(repr=False)
    # Empty where an LLM named no option.
    label: str
    # A row that names no case is a case of its own.
    case: str = field(repr=False)
    subject: str = field(repr=False)
    # False if it is no fair sample of today's calls, and so may only train.
    fair: bool = True
    claimed_confidence: float | None = None
    llm_answer: str = field(default="", repr=False)
    llm_confidence: float | None = None
    llm_tokens: int | None = None


class Spelling:
    """Finds the option that a label or a reply stands for. It is empty if there is none."""

    def __init__(self, options: Sequence[str]) -> None:
        self._keys, self._options = spelling(options), Options(options, None)

    def of(self, label: str) -> str:
        return label if label in self._options.names else self._keys.get(key(label), "")

    def of_reply(self, reply: str) -> str:
        """As the recorder reads one: "It is one for skin." names an option too."""
        return self.of(reply) or (self._keys and self._options.named_in(reply)) or ""


def read(path: Path, encoder: Encoder, options: Sequence[str] = (), **how: Any) -> list[Labelled]:
    """The rows of one labelled table. `how` is as for `rows_of`."""
    names = {name: how[name] for name in ("text_column", "label_column") if name in how}
    entries = transcripts.read([path], columns=COLUMNS, labelled=True, **names)
    if not isinstance(entries, list):
        raise ValueError(f"{path} holds recorded calls. Give a table of labelled cases.")
    return rows_of(entries, encoder, options, **how)


def rows_of(
    entries: Sequence[Entry],
    encoder: Encoder,
    options: Sequence[str] | None = (),
    needs_subject: bool = False,
    *,
    text_column: str = "text",
    label_column: str = "label",
    empty: list[int] | None = None,
) -> list[Labelled]:
    """Labels are spelled as in `options`, or without any, as they mostly are. None reads no label.

    A row with no state is an error, unless `empty` is given to collect the numbers of such rows.
    """
    spelled, rows, said = Spelling(options or ()), [], []
    for row, given in entries:
        label = reply = ""
        if options is None or label_column not in row.cells:
            # As in a file for fine-tuning, the assistant's last turn is the label.
            given, reply = replies.split(given)
        recorded, state = _state(row, given, encoder)
        if not state.facts and empty is not None:
            empty.append(row.number)
            continue
        if not state.facts:
            raise row.error(f"nothing in `{text_column}`. Fill it in, or remove the row.")
        if options is not None:
            said.append(label := replies.answer_in(reply or row.text(label_column), label_column))
            if not label.strip():
                raise row.error(
                    f"`{label_column}` is empty. Label the row, or remove it. For a file with no "
                    "labels, see `fit --ask-llm`."
                )
        if options and not (label := (spelled.of_reply if reply else spelled.of)(label)):
            raise row.error(f"`{label_column}` must be one of: {', '.join(options)}.")
        subject, answer = row.text("subject"), row.text("llm_answer")
        if needs_subject and not any(map(str.isalnum, subject)):
            raise row.error("`subject` has no words, and this question takes a subject.")
        where = f"{row.path}, row {row.number}"
        rows.append(
            Labelled(
                id=row.text("id") or row.text("case") or f"row {row.number}",
                where=where,
                recorded=recorded,
                state=state._replace(as_of=row.date("as_of")),
                label=label,
                case=row.text("case") or f"\0{row.number}{row.path}",
                subject=subject,
                claimed_confidence=_probability(row, "claimed_confidence"),
                llm_answer=spelled.of(answer) or answer,
                llm_confidence=_probability(row, "llm_confidence"),
                llm_tokens=_count(row, "llm_tokens"),
            )
        )
    if not rows:
        raise ValueError(f"{entries[0].row.path} has no rows with text in `{text_column}`.")
    if options or options is None:
        return rows
    replies.check_plain(said)
    spellings = spelling(commonest(said))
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


def _state(row: Row, given: Any, encoder: Encoder) -> tuple[pb.State, State]:
    try:
        recorded = build(given, {}, None).state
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
