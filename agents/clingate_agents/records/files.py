"""Finds the records in files and folders."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from clingate_agents.records.fhir import Resources
from clingate_agents.records.limits import check_size, limit_for
from clingate_agents.records.record import Document, Record, RecordError
from clingate_agents.records.rows import read_objects, read_rows, read_text
from clingate_text.rows import is_csv, is_json

_TEXT = ("", ".txt", ".text", ".md", ".markdown")
# What lies beside records and is not one: a folder's own papers, and a bulk export's.
_PAPERS = re.compile(
    r"[.~].*|__MACOSX|thumbs\.db|desktop\.ini|(readme|licen[cs]e)(\.\w+)?"
    r"|source\.md|manifest\.json|log\.ndjson",
    re.IGNORECASE,
)
_DATE = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")
_COLUMNS = {
    # Beside a patient's id, a plain `id` is the note's.
    "id": ("patient_id", "patient", "subject_id", "mrn", "id", "record_id"),
    "text": ("text", "note", "note_text", "notes"),
    "date": ("date", "note_date", "chart_date"),
    "Age": ("age", "age_years"),
    "Sex": ("sex", "gender"),
}
_OTHER_ORDER = " For another order, give --date-format, such as %m/%d/%Y."


def read_records(
    *paths: Path | str,
    folder_is_one_record: bool = False,
    as_of: date | None = None,
    id_column: str | None = None,
    text_column: str | None = None,
    date_column: str | None = None,
    date_format: str | None = None,
) -> list[Record]:
    """Every record in these files and folders, or a RecordError that names what is wrong.

    A text file is one record, and so is each subfolder of a folder. In CSV and JSONL, rows that
    share an id are one record. FHIR gives one for each Patient.

    Args:
        folder_is_one_record: The text files of a folder are one patient's documents.
        as_of: The day on which a FHIR patient's age is computed. Defaults to today.
        id_column: A table's header for the patient, if it is not a usual one. So too the others.
        date_format: For a table's dates that do not start with the year, such as %m/%d/%Y.
    """
    chosen = {"id": id_column, "text": text_column, "date": date_column}
    columns = _COLUMNS | {name: (header,) for name, header in chosen.items() if header}
    required = ["id", "text", *(["date"] if date_column else [])]
    reader = _Reader(columns, required, as_of or date.today(), date_format)
    files: list[Path] = []
    found: list[tuple[Path, Record]] = []
    for path in map(Path, paths):
        for file in _walk(path) if path.is_dir() else [path]:
            check_size(file, limit_for(file))
    for path in map(Path, paths):
        if not path.is_dir():
            files.append(path)
            continue
        entries = _entries(path)
        if folder_is_one_record and any(map(_is_text, entries)):
            found.append((path, reader.folder(path)))
        else:
            files += [entry for entry in entries if not entry.is_dir()]
            found += [(entry, reader.folder(entry)) for entry in entries if entry.is_dir()]
    found += reader.files(files)
    if not found:
        raise RecordError(f"No patient is in {', '.join(map(str, paths)) or 'an empty list'}.")
    sources: dict[str, Path] = {}
    for source, record in found:
        if record.id in sources:
            raise RecordError(
                f"{sources[record.id]} and {source} use the same patient id. If it is one "
                "patient, put the documents in one table or one subfolder; if not, rename one."
            )
        sources[record.id] = source
    return [record for _, record in found]


@dataclass(frozen=True)
class _Reader:
    columns: Mapping[str, Sequence[str]]
    required: list[str]
    as_of: date
    date_format: str | None

    def files(self, paths: Iterable[Path]) -> Iterator[tuple[Path, Record]]:
        # A bulk export has a file for each type of resource, so FHIR files are read together.
        resources = Resources()
        for path in paths:
            objects = read_objects(path) if is_json(path) else None
            if objects and "resourceType" in objects[0][1]:
                resources.add(path, objects)
            elif is_json(path) or is_csv(path):
                yield from ((path, record) for record in self._table(path, objects))
            elif path.suffix.lower() in _TEXT:
                document = Document(path.name, read_text(path), _date_in(path))
                yield path, Record(path.stem, (document,))
            else:
                raise RecordError(
                    f"{path} is not a .txt, .md, .csv, .tsv, .json, .jsonl or .ndjson file. "
                    "Save it as one of those, or move it away."
                )
        yield from resources.records(self.as_of)

    def folder(self, folder: Path) -> Record:
        found = list(self.files(_walk(folder)))
        if len({record.id for path, record in found if not _is_text(path)}) > 1:
            raise RecordError(
                f"{folder} stands for one patient, but holds several. Name it directly, or its "
                "tables and FHIR files."
            )
        if not found:
            raise RecordError(f"{folder} holds no document. Add one, or remove the folder.")
        parts = [record for _, record in found]
        return Record(
            folder.resolve().name if folder.name in ("", "..") else folder.name,
            tuple(document for part in parts for document in part.documents),
            tuple(gap for part in parts for gap in part.unread),
            any(part.deceased for part in parts),
        )

    def _table(self, path: Path, objects: list[tuple[int, dict[str, Any]]] | None) -> list[Record]:
        documents = defaultdict(list)
        for row in read_rows(path, self.columns, self.required, objects):
            name, text = f"{path.name}, row {row.number}", row.text("text", required=True)
            person = (f"{key}: {cell}\n" for key in ("Age", "Sex") if (cell := row.text(key)))
            day = row.date("date", self.date_format, _OTHER_ORDER)
            document = Document(name, "".join(person) + text, day)
            documents[row.text("id", required=True)].append(document)
        return [Record(patient, tuple(each)) for patient, each in documents.items()]


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not _PAPERS.fullmatch(entry.name))


def _walk(folder: Path) -> Iterator[Path]:
    for entry in _entries(folder):
        yield from _walk(entry) if entry.is_dir() else [entry]


def _is_text(path: Path) -> bool:
    return path.suffix.lower() in _TEXT and not path.is_dir()


def _date_in(path: Path) -> date | None:
    try:
        return date.fromisoformat(named[0]) if (named := _DATE.search(path.stem)) else None
    except ValueError:
        return None
