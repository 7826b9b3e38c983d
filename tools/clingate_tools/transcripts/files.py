"""Tells what kind of file each is, and reads it as recorded calls or as a table of cases."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from clingate_text.rows import Objects, Reader, Row, is_csv, is_json
from clingate_tools.transcripts import chats, exports, log, replies
from clingate_tools.transcripts.calls import Call, Calls, Filter, dates, order
from clingate_tools.transcripts.chats import Json

_STATES = ("facts", *chats.LISTS)
_OPENS_AS_OBJECTS = re.compile(r"\s*(?:\[\s*)?\{")
_OPENS_AS_VALUES = re.compile(r'\s*(?:\[\s*["\[]|"(?!text")(?:[^"\\\n]|\\.)*+" *$)', re.I | re.M)
# With any number or date that rotation has added.
_IN_A_FOLDER = re.compile(r"[^.].*\.(jsonl?|ndjson|csv|tsv)([.-].*)?", re.I)
_PACKED = (".gz", ".zip", ".zst", ".bz2", ".xz", ".parquet", ".xlsx")
# A header may come after a title.
_HEAD, _TITLE_LINES = 1 << 16, 20
_EVERYTHING = Filter()


class Entry(NamedTuple):
    """A row of a table, and its state as a caller would pass it: empty if the row has none."""

    row: Row
    state: Any


def read(
    paths: Sequence[Path],
    wanted: Filter = _EVERYTHING,
    *,
    text_column: str = "text",
    label_column: str = "label",
    columns: Sequence[str] = (),
    labelled: bool = False,
) -> Calls | list[Entry]:
    """Files, or folders of them, all of one of the two kinds.

    Args:
        columns: What else to read of a table.
        labelled: Whether a CSV must have `label_column`.
    """
    found = _Found(text_column, label_column, columns, labelled)
    for path in _files(paths):
        found.add(path)
    if not (found.calls or found.outcomes or found.exported):
        if wanted:
            raise ValueError("--since, --until and --prompt are for decision logs and exports.")
        if not found.entries:
            raise ValueError("Every one of the files is empty.")
        return found.entries
    if found.entries:
        raise ValueError(
            f"{found.entries[0].row.path} is a table of cases, and others hold recorded calls. "
            "Give files of one kind."
        )
    calls = found.recorded()
    chosen = calls.only(wanted.keeps, "Calls that --since, --until or --prompt left out")
    if undated := (wanted.since or wanted.until) and [c for c in calls.calls if not c.when]:
        raise ValueError(
            f"{undated[0].where}: the time is missing, or is not written as 2026-03-01T09:00Z. "
            "Mend it, or give no --since or --until."
        )
    if not chosen.calls:
        raise ValueError(
            f"--since, --until and --prompt leave none of the {len(calls.calls):,} calls"
            f"{dates(calls.calls)}. {calls.mixture()}".rstrip()
        )
    return chosen


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        files = [path]
        if path.is_dir():
            named = (each for each in path.rglob("*") if _IN_A_FOLDER.fullmatch(each.name))
            files = sorted(each for each in named if each.is_file() and each.stat().st_size)
        if not files:
            raise ValueError(f"{path} holds no JSON, JSON Lines or CSV file.")
        for file in files:
            if len(paths) > 1 and file.is_file() and not file.stat().st_size:
                continue  # a log that has just been rotated
            if file.suffix.lower() in _PACKED:
                raise ValueError(
                    f"{file} is not a text file. Unpack it, or save it as CSV or JSON."
                )
            yield file


class _Found:
    def __init__(self, text: str, label: str, columns: Sequence[str], labelled: bool) -> None:
        self._text, self._label = text, label
        self._labelled = labelled
        self._states = (text, *(name for name in _STATES if name != text))
        self._columns = {name: (name,) for name in ("id", *self._states, label, *columns)}
        self.entries: list[Entry] = []
        self.exported: list[Row] = []
        self.calls: list[Call] = []
        self.outcomes: dict[str, str] = {}
        self._torn = 0

    def add(self, path: Path) -> None:
        # A log is read line by line, since it may be large and a crash may have torn it.
        if path.is_file() and log.is_log(log.lines_of(path)):
            self._add_log(path, log.lines_of(path))
            return
        reader = Reader()
        text = reader.text(path)
        objects = self._objects(reader, path, text)
        if objects and log.is_log(objects):
            self._add_log(path, objects)
        elif self._is_export(objects, text):
            self.exported += reader.rows(
                path, exports.COLUMNS, exports.REQUIRED, objects, text=text
            )
        else:
            objects = objects and [(number, self._flat(each)) for number, each in objects]
            required, cure = [self._text], " Add one, or give --text-column."
            if self._labelled:
                required.append(self._label)
                cure = f"{cure[:-1]} and --label-column. With no labels, see `fit --ask-llm`."
            rows = reader.rows(path, self._columns, required, objects, text=text, cure=cure)
            self.entries += map(self._entry, rows)

    def recorded(self) -> Calls:
        found = Calls([])
        if self.exported:
            found = exports.calls_in(self.exported, self._text, self._label)
        # By id, so that a file given twice, or beside its own copy, counts once.
        calls = {
            (call.id, call.path, call.question.name): call for call in (*self.calls, *found.calls)
        }
        if not calls:
            raise ValueError(
                "The logs hold no calls. Give the file that wrap(record=...) writes too."
            )
        # Writers append as replies arrive, which need not be the order of the turns.
        return Calls(sorted(calls.values(), key=order), self.outcomes, found.notes).noting(
            self._torn and f"Torn lines, which were skipped: {self._torn:,}."
        )

    def _add_log(self, path: Path, lines: log.Lines) -> None:
        for number, fields in lines:
            if fields is None:
                self._torn += 1
            elif isinstance(record := log.parse(fields, f"{path}, line {number}"), Call):
                self.calls.append(record)
            else:
                self.outcomes[record.id] = record.label

    def _objects(self, reader: Reader, path: Path, text: str) -> Objects | None:
        """None for a CSV."""
        bare = not (is_csv(path) or self._labelled) and _OPENS_AS_VALUES.match(text)
        if not (is_json(path) or bare or _OPENS_AS_OBJECTS.match(text)):
            return None
        values = reader.values(path, text)
        if len(values) == 1 and isinstance(only := values[0][1], list) and not _is_one_case(only):
            values = list(enumerate(only, 1))
        if not values:
            raise ValueError(f"{path} has no rows.")
        objects = (
            (n, each if isinstance(each, dict) else {self._text: each}) for n, each in values
        )
        return [(number, run) for number, each in objects for run in exports.opened(each)]

    def _is_export(self, objects: Objects | None, text: str) -> bool:
        headers = [[*each] for _, each in objects or ()]
        if objects is None:
            lines = text[:_HEAD].splitlines()[:_TITLE_LINES]
            headers = [re.split(r"[,;\t|]", line) for line in lines]
        return any(
            exports.is_export(names) and self._text not in (name.strip('"') for name in names)
            for names in headers
        )

    def _flat(self, value: Json) -> Json:
        """A row for each way that a data set keeps a chat and its right reply."""
        match value:
            case _ if value.keys() & self._states:
                name = next((name for name in chats.LISTS if chats.is_chat(value.get(name))), None)
                return value | {name: chats.instructed(value, value[name])} if name else value
            case {"custom_id": id, "body": request}:
                value, reply = {"id": id} | value, None
            case (
                {"input": request, "preferred_output": reply}
                | {"input": request, "expectedOutput": reply}
                | {"input": request, "expected_output": reply}
                | {"inputs": request, "outputs": reply}
                | {"prompt": request, "completion": reply}
            ):
                pass
            case _:
                return value
        answer = replies.answer_in(replies.said_in(reply), self._label)
        return {self._label: answer} | value | {self._text: chats.state_in(request, self._text)}

    def _entry(self, row: Row) -> Entry:
        text, others = row.cells.get(self._text), []
        for name in self._states[1:]:
            # A table's own column `facts` or `conversation` may hold a count or an id.
            value = row.cells.get(name)
            meant = isinstance(value, list) or not is_csv(row.path)
            if chats.is_chat(value) or (meant and name in ("facts", "messages")):
                others.append(value)
        if len(given := list(filter(None, (text, *others)))) > 1:
            raise row.error(f"give only one of `{self._text}`, `facts` and `messages`.")
        state = given[0] if given else ""
        if chats.is_chat(chat := chats.decoded(state)):
            state = chats.messages(chat)
        return Entry(row, state)


def _is_one_case(items: list[Any]) -> bool:
    """A file's only array may be one case's facts or messages."""
    return chats.is_chat(items) or (bool(items) and all(isinstance(each, str) for each in items))
