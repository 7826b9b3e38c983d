"""`clingate adjudicate`."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Exit, Option

from clingate import GateError
from clingate_tools.cli.adjudicate_view import show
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
from clingate_tools.cli.options import MaxError, Models
from clingate_tools.cli.record_options import (
    RECORDS_HELP,
    DateColumn,
    DateFormat,
    IdColumn,
    TextColumn,
    read_patients,
)
from clingate_tools.cli.review_options import ReviewFile, check_exportable, fit_command
from clingate_tools.cli.terminal import plain_console
from clingate_tools.connect import open_gate

if TYPE_CHECKING:
    from clingate_agents import LLM
    from clingate_agents.adjudication import Adjudicator
    from clingate_agents.records import Record


def _show_tree(wanted: bool) -> None:
    if wanted:
        from clingate_agents.adjudication.tree import shipped

        sys.stdout.write(shipped())
        raise Exit


def adjudicate(
    records: Annotated[
        list[Path],
        Argument(exists=True, help=RECORDS_HELP),
    ],
    json: Annotated[
        bool, Option("--json", help="Print JSON: one object for each patient, one to a line.")
    ] = False,
    json_file: Annotated[Path | None, Option(dir_okay=False, help="Write that JSON here.")] = None,
    html: Annotated[Path | None, Option(dir_okay=False, help="Write the report here.")] = None,
    patient_is: Annotated[
        Literal["folder", "file", "everything"],
        Option(help="What makes one patient: a folder of notes, each file, or all of them."),
    ] = "folder",
    id_column: IdColumn = None,
    text_column: TextColumn = None,
    date_column: DateColumn = None,
    date_format: DateFormat = None,
    date_order: Annotated[
        Literal["month-first", "day-first"] | None,
        Option(help="How to read 03/04/2024. Default: as other dates show, or else both ways."),
    ] = None,
    tree: Annotated[Path | None, Option(dir_okay=False, help="A trial's own tree.")] = None,
    show_tree: Annotated[
        bool,
        Option("--show-tree", callback=_show_tree, is_eager=True, help="Print the shipped tree."),
    ] = False,
    terms: Annotated[
        list[Path] | None,
        Option(dir_okay=False, help="More synonyms, such as SNOMED CT's: columns event and term."),
    ] = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_max_tokens: LlmMaxTokens = None,
    llm_timeout: LlmTimeout = 120,
    baseline: Annotated[
        bool, Option("--baseline", help="Summarize, then adjudicate, in place of the tree.")
    ] = False,
    local_extraction: Annotated[
        bool, Option("--local-extraction", help="Use the LLM for the nodes only.")
    ] = False,
    cleart: Annotated[bool, Option("--cleart", help="Have an LLM score the rationale.")] = False,
    judge_url: Annotated[
        str | None, Option(help="Another server for that. Key: CLINGATE_JUDGE_API_KEY.")
    ] = None,
    judge_model: Annotated[str | None, Option(help="Another model for that.")] = None,
    journal: Journal = None,
    workers: Workers = 4,
    concurrency: Annotated[
        int, Option(min=1, max=64, help="How many of one patient's LLM calls run at once.")
    ] = 9,
    labels: Annotated[
        Path | None, Option(dir_okay=False, help="The committee's causes: columns id and cause.")
    ] = None,
    review: ReviewFile = None,
    export: Annotated[
        Path | None,
        Option(file_okay=False, help="With --labels or --review, write files for `clingate fit`."),
    ] = None,
    max_error: MaxError = 0.10,
    address: Annotated[str | None, Option(help="A running gate that serves fitted nodes.")] = None,
    model: Models = None,
) -> None:
    """Propose a cause of death from a patient's documents, with a rationale to audit."""
    from clingate_agents.adjudication import Adjudicator, Tree, read_labels, to_html
    from clingate_agents.adjudication.reviewed import verdicts_on
    from clingate_agents.private import write_private
    from clingate_agents.records.limits import TEXT_BYTES, check_size
    from clingate_agents.review import read_review, write_page

    if (labels and not export) or (export and bool(labels) == bool(review)):
        raise BadParameter("--labels needs --export, and --export needs --labels or --review.")
    judged = cleart or judge_url or judge_model
    if judged and not ((judge_url or llm_url) and (judge_model or llm_model)):
        raise BadParameter("CLEART needs --judge-url and --judge-model, or the --llm- flags.")
    if baseline and not llm_url:
        raise BadParameter("--baseline needs --llm-url and --llm-model.")
    journal = journal_for(journal, html, json_file) if llm_url or judged else None
    inputs = [*records, *filter(None, [tree, labels, review]), *(terms or ())]
    check_outputs([html, json_file, journal, export], inputs)
    for path in filter(None, [tree, labels]):
        check_size(path, TEXT_BYTES)
    if html:  # before the work, in case Jinja is missing
        import clingate_text.pages  # noqa: F401
    patients, skipped = _read(
        records,
        patient_is,
        id_column=id_column,
        text_column=text_column,
        date_column=date_column,
        date_format=date_format,
    )
    log = plain_console(stderr=True)
    adjudicator = Adjudicator(
        tree=Tree.load(tree),
        terms=terms or (),
        llm_extraction=not local_extraction,
        date_order=date_order,
        max_error=max_error,
        concurrency=concurrency,
    )
    if labels and export:
        return _export(adjudicator, patients, read_labels(labels, adjudicator.tree), export)
    causes = adjudicator.tree.answers
    answers = read_review(review, "adjudicate", causes, patients) if review else None
    verdicts = verdicts_on(patients, answers) if answers else {}
    if answers and export:
        check_exportable(answers, [*verdicts.values()])
        print(f"# {answers.summary([*verdicts.values()])}")
        agreed = {record: verdict.label for record, verdict in verdicts.items() if verdict.label}
        named = {record.id: cause for record, cause in agreed.items()}
        return _export(adjudicator, [*agreed], named, export, reviewed=True)
    from clingate_server.telemetry.export import exporting

    with (
        exporting("clingate-adjudicate"),
        open_llm(llm_url, llm_model, llm_max_tokens, llm_timeout, journal) as llm,
        _open_judge(judge_url, judge_model, llm_url, llm_model, llm_timeout, journal)
        if judge_url or judge_model
        else nullcontext(llm if cleart else None) as judge,
        # The shipped bundle certifies no node, so a gate with nothing else is not started.
        open_gate(address, model or ()) if address or model else nullcontext() as gate,
        progress("Adjudicating", len(patients)) as advance,
    ):
        adjudicator.gate, adjudicator.llm, adjudicator.judge = gate, llm, judge
        adjudicator.method = "baseline" if baseline else "tree"
        try:
            results = adjudicator.adjudicate_all(patients, workers=workers, on_done=advance)
        except KeyboardInterrupt:
            log.print(f"Stopped. Run it again to resume from {journal}." if journal else "Stopped.")
            raise Exit(130) from None
    if answers:
        results = [replace(r, review=verdicts.get(r.case.extraction.record)) for r in results]
        log.print(answers.summary([*verdicts.values()]))
    lines = "".join(f"{dumps(each.to_dict())}\n" for each in results) if json or json_file else ""
    if json_file:
        write_private(json_file, lines)
    if html:
        write_page(html, to_html(results, answers, skipped=skipped))
    if json:
        sys.stdout.write(lines)
    else:
        show(results, plain_console(), [path for path in (html, json_file) if path])
    if failed := [result for result in results if result.error]:
        again = " Run it again to retry only the calls that failed." if journal else ""
        raise GateError(f"{len(failed):,} of {len(results):,} failed. {failed[0].error}{again}")
    return None


def _open_judge(
    url: str | None,
    model: str | None,
    llm_url: str | None,
    llm_model: str | None,
    timeout: float,
    journal: Path | None,
) -> "LLM":
    from clingate_agents import LLM

    # The adjudicator's key is for its own server.
    key = os.environ.get("CLINGATE_JUDGE_API_KEY") or (None if url in (None, llm_url) else "none")
    kept = journal and journal.with_name(f"{journal.name}.judge")
    url, model = url or llm_url or "", model or llm_model or ""
    return LLM(url, model, api_key=key, timeout=timeout, journal=kept)


def _read(
    paths: Sequence[Path], patient_is: str, **columns: str | None
) -> tuple[list["Record"], list[str]]:
    from clingate_agents.records.files import is_blank
    from clingate_agents.records.record import Record, merged
    from clingate_text.rows import is_csv, is_json

    # A death with no narrative is an undetermined case. An empty table is a failed export.
    blank = [path for path in paths if not (is_csv(path) or is_json(path)) and is_blank(path)]
    rest = [path for path in paths if path not in blank]
    whole = patient_is != "file"
    found, skipped = (
        read_patients(rest, folder_is_one_record=whole, **columns) if rest else ([], [])
    )
    found += [Record(path.stem, ()) for path in blank]
    return [merged(found[0].id, found)] if patient_is == "everything" else found, skipped


def _export(
    adjudicator: "Adjudicator",
    patients: Sequence["Record"],
    causes: Mapping[str, str],
    folder: Path,
    *,
    reviewed: bool = False,
) -> None:
    paths = adjudicator.export(patients, causes, folder)
    print("# Fit the nodes that have enough cases, then give each result to --model.")
    for node, path in paths.items():
        asked = ["--retrospective", "--instructions", adjudicator.tree.nodes[node].question]
        print(fit_command(path, f"adjudicate_{node}", folder / node, *asked, reviewed=reviewed))
