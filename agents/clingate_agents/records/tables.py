"""A table's rows, as one record for each patient."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from clingate_agents.records.limits import TEXT_BYTES
from clingate_agents.records.notes.forms import spell_out
from clingate_agents.records.record import Document, Record, RecordError, merged
from clingate_text.rows import Objects, Reader, Row

COLUMNS = {
    # Beside a patient's id, a plain `id` is the note's.
    "id": ("patient_id", "patient", "subject_id", "mrn", "id", "record_id"),
    "text": ("text", "note", "note_text", "notes"),
    "date": ("date", "note_date", "chart_date"),
    "Age": ("age", "age_years"),
    "Sex": ("sex", "gender"),
}
_OTHER_ORDER = " For another order, give --date-format, such as %m/%d/%Y."
_OTHER_NAMES = " If they have other names, give --id-column and --text-column."


@dataclass(frozen=True)
class Tables:
    """`report` is told of each bad row."""

    columns: Mapping[str, Sequence[str]]
    required: list[str]
    date_format: str | None
    report: Callable[[RecordError], object]

    def read(self, path: Path, objects: Objects | None) -> list[Record]:
        reader = Reader(RecordError, keeps_bad_rows=True)
        rows = reader.rows(path, self.columns, self.required, objects, cure=_OTHER_NAMES)
        for name in self.required:
            if not any(name in row.cells or row.problem for row in rows):
                header = self.columns[name][0]
                raise RecordError(f"{path} has no field `{header}`.{_OTHER_NAMES}")
        self._check_dates(rows)
        parts: defaultdict[str, list[Record]] = defaultdict(list)
        for row in rows:
            patient, name = "", f"{path.name}, row {row.number}"
            try:
                patient = row.text("id", required=not row.problem)
                part = Record(patient, (self._document(name, row),))
            except RecordError as error:
                self.report(error)
                empty = not str(row.problem or row.cells.get("text") or "").strip()
                part = Record(
                    patient, (), (f"{name}, which {'has no note' if empty else 'cannot be read'}",)
                )
            if patient:
                parts[patient].append(part)
        return [merged(patient, each) for patient, each in parts.items()]

    def _document(self, name: str, row: Row) -> Document:
        if row.problem:
            raise row.error(row.problem)
        if len(text := row.text("text", required=True)) > TEXT_BYTES:
            raise row.error(f"the note has more than {TEXT_BYTES:,} characters. Split it.")
        person = (f"{key}: {cell}\n" for key in ("Age", "Sex") if (cell := row.text(key)))
        day = row.date("date", self.date_format, _OTHER_ORDER)
        return Document(name, "".join(person) + spell_out(text), day)

    def _check_dates(self, rows: list[Row]) -> None:
        """If many do not fit the format, those that do may have day and month the wrong way."""
        dated, errors = [row for row in rows if row.cells.get("date")], []
        for row in dated:
            try:
                row.date("date", self.date_format, _OTHER_ORDER)
            except RecordError as error:
                errors.append(error)
        if errors and (len(errors) == len(dated) or len(errors) > max(1, len(dated) / 10)):
            raise errors[0]
