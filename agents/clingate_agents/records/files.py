"""Finds the records in files and folders."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import NoReturn

from clingate_agents.records.fhir import Resources, records_of
from clingate_agents.records.limits import check_size, limit_for
from clingate_agents.records.notes import MEDIA_TYPES, NoteError, read_note
from clingate_agents.records.person import Person
from clingate_agents.records.record import Document, NoPatientError, Record, RecordError, merged
from clingate_agents.records.tables import COLUMNS, Tables
from clingate_text.rows import Reader, is_csv, is_json

# What lies beside records and is not one: a folder's own papers, and a bulk export's.
_PAPERS = re.compile(
    r"[.~].*|__MACOSX|thumbs\.db|desktop\.ini|(readme|licen[cs]e)(\.\w+)?"
    r"|source\.md|manifest\.json|log\.ndjson",
    re.IGNORECASE,
)
_DATE = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")
_FILES = Reader(RecordError, keeps_bad_rows=True)


def _stop(error: RecordError) -> NoReturn:
    raise error from None


def read_records(
    *paths: Path | str,
    folder_is_one_record: bool = False,
    as_of: date | None = None,
    id_column: str | None = None,
    text_column: str | None = None,
    date_column: str | None = None,
    date_format: str | None = None,
    on_error: Callable[[RecordError], object] = _stop,
) -> list[Record]:
    """Every record in these files and folders, or a RecordError that names what is wrong.

    A note is one record, and so is each subfolder of a folder. In CSV and JSONL, rows that
    share an id are one record. FHIR gives one for each Patient.

    Args:
        folder_is_one_record: The notes in a folder are one patient's documents.
        as_of: Later events and notes are left out, and ages are counted on this day.
        id_column: A table's header for the patient, if it is not a usual one. So too the others.
        date_format: For a table's dates that do not start with the year, such as %m/%d/%Y.
        on_error: Is given each bad row, note or resource, and the rest are read. Its patient,
            if that is known, has it in `unread`. By default the first one is raised.
    """
    chosen = {"id": id_column, "text": text_column, "date": date_column}
    columns = COLUMNS | {name: (header,) for name, header in chosen.items() if header}
    required = ["id", "text", *(["date"] if date_column else [])]
    reader = _Reader(Tables(columns, required, date_format, on_error), as_of, on_error)
    for path in map(Path, paths):
        for file in _walk(path) if path.is_dir() else [path]:
            check_size(file, limit_for(file))
    files: list[Path] = []
    found: list[tuple[Path, Record]] = []
    for path in map(Path, paths):
        if not path.is_dir():
            files.append(path)
            continue
        entries = _entries(path)
        if folder_is_one_record and any(map(_is_note, entries)):
            found.append((path, reader.folder(path)))
        else:
            files += [entry for entry in entries if not entry.is_dir()]
            found += [(entry, reader.folder(entry)) for entry in entries if entry.is_dir()]
    found += reader.files(files)
    if not found:
        raise NoPatientError(f"No patient is in {', '.join(map(str, paths)) or 'an empty list'}.")
    sources: dict[str, Path] = {}
    for source, record in found:
        if record.id in sources:
            raise RecordError(
                f"{sources[record.id]} and {source} use the same patient id. If it is one "
                "patient, put the documents in one table or one subfolder; if not, rename one."
            )
        sources[record.id] = source
    return [_until(record, as_of) for _, record in found]


@dataclass(frozen=True)
class _Reader:
    tables: Tables
    as_of: date | None
    report: Callable[[RecordError], object]
    # Whom each C-CDA document is about.
    people: dict[Path, Person] = field(default_factory=dict)

    def files(
        self, paths: Iterable[Path], lost: list[str] | None = None
    ) -> Iterator[tuple[Path, Record]]:
        """`lost` is for one patient's files. It is told of each that cannot be read."""
        # A bulk export has a file for each type of resource, so FHIR files are read together.
        resources = Resources(self.report)
        for path in paths:
            try:
                yield from ((path, record) for record in self._file(path, resources))
            except RecordError as error:
                # A table that cannot be read may be the whole cohort.
                if lost is None and (is_csv(path) or path.suffix.lower() in (".jsonl", ".ndjson")):
                    raise
                self.report(error)
                gap = f"{path.name}, which cannot be read"
                if lost is not None:
                    lost.append(gap)
                elif _is_note(path):
                    yield path, Record(path.stem, (), (gap,))
        yield from records_of(resources, self.as_of)

    def folder(self, folder: Path) -> Record:
        lost: list[str] = []
        found = list(self.files(_walk(folder), lost))
        people = [self.people[path] for path, _ in found if path in self.people]
        if len({record.id for path, record in found if not _is_note(path)}) > 1 or any(
            person.differs(people[0]) for person in people
        ):
            raise RecordError(
                f"{folder} stands for one patient, but holds several. Name its files instead."
            )
        if not (found or lost):
            self.report(RecordError(f"{folder} holds no document. Add one, or remove the folder."))
        name = folder.resolve().name if folder.name in ("", "..") else folder.name
        return merged(name, [*(record for _, record in found), Record(name, (), tuple(lost))])

    def _file(self, path: Path, resources: Resources) -> list[Record]:
        if _is_note(path):
            return [self._note(path)]
        if is_csv(path):
            return self.tables.read(path, None)
        if not is_json(path):
            raise RecordError(
                f"{path} is not a .txt, .md, .pdf, .docx, C-CDA .xml, .csv, .tsv, .json, .jsonl or "
                ".ndjson file. Save it as one of those, or move it away."
            )
        # A bulk export has an empty file for each type that it found none of.
        if path.suffix.lower() == ".ndjson" and is_blank(path):
            return []
        objects = _FILES.objects(path)
        if not any("resourceType" in each for _, each in objects[:2]):
            return self.tables.read(path, objects)
        resources.add(path, objects)
        return []

    def _note(self, path: Path) -> Record:
        media_type = MEDIA_TYPES[path.suffix.lower()]
        plain = media_type == "text/plain"
        data = _FILES.text(path).encode() if plain else _FILES.data(path, limit_for(path))
        try:
            note = read_note(data, media_type)
        except NoteError as error:
            raise RecordError(f"{path} {error}") from None
        if not (note.text.strip() or note.unread):
            raise RecordError(f"{path} is empty. Fill it in, or remove it.")
        documents = [Document(path.name, note.text, note.date or _date_in(path))] * bool(note.text)
        if person := note.person:
            self.people[path] = person
            if about := "\n".join(
                person.sentences(self.as_of or (None if person.died else note.date))
            ):
                documents.insert(0, Document(f"{path.name}, header", about))
        unread = tuple(f"{path.name}: {gap}" for gap in note.unread)
        return Record(
            path.stem, tuple(documents), unread, bool(person and person.is_deceased(self.as_of))
        )


def is_blank(path: Path) -> bool:
    small = path.is_file() and path.stat().st_size < 4096
    return small and not path.read_bytes().decode("utf-8-sig", "replace").strip()


def _until(record: Record, as_of: date | None) -> Record:
    kept = tuple(d for d in record.documents if not (as_of and d.date and d.date > as_of))
    if not (later := len(record.documents) - len(kept)):
        return record
    return replace(
        record, documents=kept, left_out=(*record.left_out, f"notes dated after {as_of} ({later})")
    )


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not _PAPERS.fullmatch(entry.name))


def _walk(folder: Path) -> Iterator[Path]:
    for entry in _entries(folder):
        yield from _walk(entry) if entry.is_dir() else [entry]


def _is_note(path: Path) -> bool:
    return path.suffix.lower() in MEDIA_TYPES and not path.is_dir()


def _date_in(path: Path) -> date | None:
    try:
        return date.fromisoformat(named[0]) if (named := _DATE.search(path.stem)) else None
    except ValueError:
        return None
