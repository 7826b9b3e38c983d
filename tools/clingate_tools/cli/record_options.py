"""What the commands that read patient records share: their flags, and how bad rows are told."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from clingate_tools.cli.terminal import plain_console, printable

if TYPE_CHECKING:
    from clingate_agents.records import Record, RecordError

RECORDS_HELP = "Files or folders of notes (text, PDF, DOCX, C-CDA), CSV, JSONL or FHIR R4."
IdColumn = Annotated[str | None, Option(help="A table's column of patient ids.")]
TextColumn = Annotated[str | None, Option(help="A table's column of notes.")]
DateColumn = Annotated[str | None, Option(help="A table's column of note dates.")]
DateFormat = Annotated[
    str | None, Option(help="For a table's dates that are not YYYY-MM-DD, such as %m/%d/%Y.")
]

_SHOWN = 20


def read_patients(paths: Sequence[Path], **options: Any) -> tuple[list["Record"], list[str]]:
    """The records, and a message for each row or file that was skipped. Those are printed too."""
    from clingate_agents.records import read_records
    from clingate_agents.records.record import NoPatientError

    errors: list[RecordError] = []
    records: list[Record] = []
    try:
        records = read_records(*paths, on_error=errors.append, **options)
    except NoPatientError:
        if not errors:
            raise
    if errors and not any(record.documents for record in records):
        raise errors[0]
    log = plain_console(stderr=True)
    for error in errors[:_SHOWN]:
        log.print(f"Skipped: {printable(str(error))}", style="yellow", soft_wrap=True)
    if errors[_SHOWN:]:
        log.print(f"Skipped: {len(errors) - _SHOWN:,} more.", style="yellow")
    return records, list(map(str, errors))
