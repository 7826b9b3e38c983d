"""`clingate prescreen`."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import Argument, BadParameter, Exit, Option

from clingate import GateError
from clingate_tools.cli.llm_options import (
    Journal,
    LlmMaxTokens,
    LlmModel,
    LlmTimeout,
    LlmUrl,
    Workers,
    check_outputs,
    journal_for,
    open_llm,
    progress,
)
from clingate_tools.cli.options import Address, Json, MaxError, Models
from clingate_tools.cli.record_options import (
    RECORDS_HELP,
    DateColumn,
    DateFormat,
    IdColumn,
    TextColumn,
    read_patients,
)
from clingate_tools.cli.review_options import ReviewFile, check_exportable, fit_command
from clingate_tools.cli.terminal import plain_console, printable
from clingate_tools.connect import open_gate

if TYPE_CHECKING:
    from clingate_agents.prescreen import Finding, Trial, Worksheet
    from clingate_agents.records import Record
    from clingate_agents.review import Review

_SHOWN = 20
_COMMONEST = 4
_STYLES = {"likely": "green", "possible": "cyan", "doubtful": "yellow", "unlikely": "red"}
_UNFINISHED = "as_of of an unfinished run"


def prescreen(
    trial: Annotated[
        Path,
        Option(
            dir_okay=False,
            help="A ClinicalTrials.gov study as JSON or XML, criteria as text, or a saved table.",
        ),
    ],
    records: Annotated[list[Path] | None, Argument(exists=True, help=RECORDS_HELP)] = None,
    study: Annotated[str | None, Option(help="The NCT number, if --trial holds several.")] = None,
    cohort: Annotated[
        str | None, Option(help="Screen for this cohort. Default: the one that fits each patient.")
    ] = None,
    save_criteria: Annotated[
        Path | None,
        Option(
            dir_okay=False,
            help="Write the criteria as they were split to a CSV, to correct and give to --trial.",
        ),
    ] = None,
    as_of: Annotated[
        datetime | None,
        Option(formats=["%Y-%m-%d"], help="The day of screening. Default: today."),
    ] = None,
    html: Annotated[Path | None, Option(dir_okay=False, help="Write the worksheet here.")] = None,
    csv: Annotated[Path | None, Option(dir_okay=False, help="Write a spreadsheet here.")] = None,
    json_file: Annotated[Path | None, Option(dir_okay=False, help="Write JSON here.")] = None,
    json: Json = False,
    review: ReviewFile = None,
    export: Annotated[
        Path | None,
        Option(file_okay=False, help="With --review, write files for `clingate fit` here."),
    ] = None,
    id_column: IdColumn = None,
    text_column: TextColumn = None,
    date_column: DateColumn = None,
    date_format: DateFormat = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_max_tokens: LlmMaxTokens = None,
    llm_timeout: LlmTimeout = 120,
    single: Annotated[
        bool, Option("--single", help="One LLM call for each criterion, not for each patient.")
    ] = False,
    journal: Journal = None,
    workers: Workers = 4,
    max_error: MaxError = 0.10,
    address: Address = None,
    model: Models = None,
) -> None:
    """Rank patients for a trial, criterion by criterion, with the LLM only for the hard ones."""
    from clingate_agents.prescreen import (
        LABELS,
        Prescreener,
        Worksheet,
        for_cohort,
        read_trial,
        save_trial,
    )
    from clingate_agents.review import read_review, write_page
    from clingate_server.telemetry.export import exporting

    records = records or []
    if not (records or save_criteria):
        raise BadParameter("give the patients' files or folders.")
    if save_criteria and (save_criteria.suffix.lower() != ".csv" or save_criteria.exists()):
        # One that exists may hold corrections.
        raise BadParameter("--save-criteria needs the name of a new .csv file.")
    if export and (not review or html or csv or json_file or json):
        raise BadParameter("--export needs --review, and writes no other output.")
    journal = journal_for(journal, html, csv, json_file) if llm_url and llm_model else None
    check_outputs(
        [html, csv, json_file, journal, export, save_criteria],
        [trial, *records, *filter(None, [review])],
    )
    if html:  # before the work, in case Jinja is missing
        import clingate_text.pages  # noqa: F401
    protocol, log = read_trial(trial, study), plain_console(stderr=True)
    if save_criteria:
        save_trial(protocol, save_criteria)
        for note in protocol.notes:
            log.print(printable(note), style="yellow")
        log.print(f"Wrote {save_criteria}. Correct it, then give it to --trial.")
        if not records:
            return
    protocol = for_cohort(protocol, cohort) if cohort else protocol
    with _screening_day(as_of, journal, log) as day:
        patients, skipped = read_patients(
            records,
            as_of=day,
            id_column=id_column,
            text_column=text_column,
            date_column=date_column,
            date_format=date_format,
        )
        answers = read_review(review, "prescreen", LABELS, patients) if review else None
        if answers and export:
            _export(patients, protocol, answers, day, export)
            return
        with (
            exporting("clingate-prescreen"),
            open_llm(llm_url, llm_model, llm_max_tokens, llm_timeout, journal) as llm,
            open_gate(address, model or ()) as gate,
            progress("Screening", len(patients)) as advance,
        ):
            screener = Prescreener(gate, llm, as_of=day, max_error=max_error)
            screener.criteria_per_call = 1 if single else screener.criteria_per_call
            sheet = screener.screen(patients, protocol, workers=workers, on_done=advance)
        sheet.skipped = skipped
        if answers:
            sheet = sheet.reviewed(answers)
        forms = ((html, Worksheet.to_html), (csv, Worksheet.to_csv), (json_file, Worksheet.to_json))
        for path, form in forms:
            if path:
                write_page(path, form(sheet))
        if json:
            sys.stdout.write(sheet.to_json())
        _show(sheet, log if json else plain_console(), [path for path, _ in forms if path])
        if unanswered := sheet.totals()["unanswered"]:
            again = " Run it again to retry only those." if journal else ""
            raise GateError(f"{unanswered:,} findings have no answer.{again}")


def _export(
    patients: Sequence["Record"], trial: "Trial", review: "Review", day: date, folder: Path
) -> None:
    from clingate_agents.prescreen.reviewed import export, verdicts_on

    found = (verdicts_on(patient, trial.criteria, review, day) for patient in patients)
    verdicts = [verdict for each in found for verdict in each.values()]
    check_exportable(review, verdicts)
    print(f"# {review.summary(verdicts)}")
    for kind, path in export(patients, trial, review, day, folder).items():
        print(fit_command(path, kind, folder / kind, "--calibrate-only", reviewed=True))


@contextmanager
def _screening_day(given: datetime | None, journal: Path | None, log: Console) -> Iterator[date]:
    """The day is part of each prompt, so a run that resumes after midnight keeps its first day."""
    from clingate_agents import private

    day = given.date() if given else date.today()
    if not journal:
        yield day
        return
    with closing(private.Journal(journal)) as kept:
        if not given and (begun := kept.get(_UNFINISHED)):
            day = date.fromisoformat(begun)
            log.print(f"Resuming the run as of {day}. --as-of chooses another day.")
        kept.put(_UNFINISHED, day.isoformat())
        try:
            yield day
        except KeyboardInterrupt:
            log.print(f"Stopped. Run it again to resume: {journal} keeps the LLM's replies.")
            raise Exit(130) from None
        kept.put(_UNFINISHED, None)


def _show(sheet: "Worksheet", console: Console, written: Sequence[Path]) -> None:
    trial, totals = sheet.trial, sheet.totals()
    kinds = Counter(criterion.kind for criterion in trial.criteria)
    console.print(Text(printable(trial.title or trial.id), "bold"))
    console.print(
        f"{kinds['inclusion']} inclusion and {kinds['exclusion']} exclusion criteria, "
        f"as of {sheet.as_of}\n"
    )
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for header in ("", "Patient", "Eligibility", "Score", "Against", "Gaps"):
        table.add_column(header, no_wrap=header not in ("Against", "Gaps"), max_width=36)
    for rank, patient in enumerate(sheet.patients[:_SHOWN], 1):
        status = Text(patient.status, _STYLES.get(patient.status, ""))
        ids = (_ids(patient.having("against")), _ids(patient.having("gap")))
        table.add_row(str(rank), printable(patient.record.id), status, f"{patient.score:.2f}", *ids)
    console.print(table)
    for effect, title in (("against", "Most often against"), ("gap", "Most often missing")):
        found = Counter(each.criterion for each in sheet.findings if each.effect == effect)
        if found:
            console.print(f"\n{title}:")
        for criterion, count in found.most_common(_COMMONEST):
            line = f"{count:>5,}  {criterion.id:<4}{printable(criterion.text)}"
            console.print(line, no_wrap=True, overflow="ellipsis")
    statuses = Counter(patient.status for patient in sheet.patients)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    cut = f" The first {_SHOWN} are above." if len(sheet.patients) > _SHOWN else ""
    console.print(f"\nPatients: {counts}.{cut}")
    said = {"gate": "by the gate", "llm": "by the LLM", "review": "for review", "failed": "failed"}
    said |= {"reviewer": "by reviewers", "code": "not asked"}
    counts = ", ".join(f"{totals[key]:,} {words}" for key, words in said.items() if totals[key])
    console.print(f"Findings: {counts}.")
    if sheet.review:
        console.print(sheet.review.summary([each.review for each in sheet.findings if each.review]))
    if sheet.llm:
        console.print(
            f"LLM calls: {totals['llm_calls']:,} made, {totals['resumed_calls']:,} resumed. "
            f"Tokens: {totals['input_tokens']:,} in, {totals['output_tokens']:,} out."
        )
    elif totals["review"]:
        console.print("Those for review are provisional. --llm-url sends them to an LLM.")
    if not totals["gate"] and any(each.reason == "UNCERTIFIED" for each in sheet.findings):
        console.print("The gate's answers are not certified at this --max-error. Try a higher one.")
    for warning in sheet.warnings():
        console.print(printable(warning), style="yellow")
    if trial.notes:
        console.print("--save-criteria FILE.csv writes the criteria for you to correct.")
    names = ", ".join(map(str, written))
    console.print(f"Wrote {names}." if names else "--html FILE writes the worksheet.")
    console.print("Research software. Verify every finding against the record.", style="dim")


def _ids(findings: Sequence["Finding"]) -> str:
    ids = " ".join(finding.criterion.id for finding in findings[:4])
    return f"{ids} +{len(findings) - 4}" if findings[4:] else ids
