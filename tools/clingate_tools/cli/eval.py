"""`clingate eval`."""

import os
from contextlib import nullcontext
from datetime import datetime
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from rich import box
from rich.table import Column, Table
from rich.text import Text
from typer import Argument, BadParameter, Option

from clingate_tools.cli.llm_options import (
    Journal,
    LlmMaxTokens,
    LlmModel,
    LlmTimeout,
    LlmUrl,
    Workers,
    journal_for,
    open_llm,
    progress,
)
from clingate_tools.cli.options import Address, Data, Encoder, Json, MaxError, Models
from clingate_tools.cli.terminal import plain_console
from clingate_tools.connect import open_gate

if TYPE_CHECKING:
    from clingate_tools.comparison.arm import Arm
    from clingate_tools.evaluation.report import Report

# Past this many columns, intervals would not fit a terminal.
_NARROW = 3


def eval(
    file: Annotated[
        Path | None,
        Argument(exists=True, dir_okay=False, help="Labelled cases, as CSV or JSONL."),
    ] = None,
    question: Annotated[str | None, Option(help="The question that FILE's labels answer.")] = None,
    text_column: Annotated[str, Option(help="FILE's column of states.")] = "text",
    label_column: Annotated[str, Option(help="FILE's column of right answers.")] = "label",
    data: Data = None,
    split: Annotated[
        Literal["select", "test"], Option(help="Of the public sets. Never choose a model on test.")
    ] = "select",
    model: Models = None,
    encoder: Encoder = None,
    html: Annotated[
        Path | None, Option(dir_okay=False, help="Write the whole report, with plots, here.")
    ] = None,
    json: Json = False,
    arm: Annotated[
        list[str] | None,
        Option(
            help="Compare arms on labelled trial criteria; repeat it for each. One of gate, "
            "llm-batch, llm-single, gpt4, NAME=PREDICTIONS, or FIRST+THEN such as gate+llm-batch."
        ),
    ] = None,
    as_of: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], help="For arms: the day of screening.")
    ] = None,
    prices: Annotated[
        tuple[float, float] | None,
        Option(metavar="IN OUT", help="For arms: the cost of a million tokens, in and out."),
    ] = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_max_tokens: LlmMaxTokens = None,
    llm_timeout: LlmTimeout = 120,
    journal: Journal = None,
    workers: Workers = 1,
    max_error: MaxError = 0.10,
    address: Address = None,
) -> None:
    """Measure a question on a labelled file, or with only --data, the gate on the public sets."""
    if not (file or data) or (bool(question) if arm else bool(file) != bool(question)):
        raise BadParameter("give FILE and --question NAME, FILE and --arm, or only --data DIR.")
    if html and (not html.parent.is_dir() or (file and html.exists() and html.samefile(file))):
        raise BadParameter("--html must be in a folder that exists, and must not be FILE.")
    if html and not os.access(html if html.exists() else html.parent, os.W_OK):
        raise BadParameter(f"cannot write {html}. Give another --html.")
    if html:  # before the work, in case matplotlib is missing
        from clingate_tools.evaluation.page import render

    if not arm:
        report = _measure(file, question, text_column, label_column, data, split, model, encoder)
    else:
        from clingate_tools.comparison import cases, live, plan, tables
        from clingate_tools.evaluation.report import Report

        file = file or Path(data or "") / cases.TRIALGPT
        rows = cases.read_cases(file)
        arms = plan.Plan(arm, rows, max_error)
        needs_gate, needs_llm = (any(part in n for n in arms.live) for part in ("gate", "llm"))
        if needs_llm and not (llm_url and llm_model):
            raise BadParameter("an LLM's arm needs --llm-url and --llm-model.")
        connect = open_llm(
            llm_url, llm_model, llm_max_tokens, llm_timeout, journal_for(journal, html)
        )
        with (
            connect if needs_llm else nullcontext() as llm,
            open_gate(address, model or ()) if needs_gate else nullcontext() as gate,
        ):
            setup = {"file": file.name, "max_error": str(max_error)}
            setup |= {"LLM": llm.model} if llm else {}
            setup |= {"bundle": gate.info().bundle_hash} if gate else {}

            def run(name: str) -> "Arm":
                with progress(name, len(cases.jobs_of(rows))) as advance:
                    return live.run(
                        rows,
                        gate if "gate" in name else None,
                        llm if "llm" in name else None,
                        single="single" in name,
                        as_of=as_of and as_of.date(),
                        max_error=max_error,
                        workers=workers,
                        on_done=advance,
                    )

            report = Report(setup, {"criteria": tables.compare(rows, arms.answers(run), prices)})
    if json:
        print(dumps(report.as_json(), indent=2, allow_nan=False))
    else:
        _show(report)
    if html:
        html.write_text(render(report), encoding="utf-8")


def _measure(
    file: Path | None,
    question: str | None,
    text_column: str,
    label_column: str,
    data: Path | None,
    split: Literal["select", "test"],
    model: list[str] | None,
    encoder: Path | None,
) -> "Report":
    from clingate_server.engine.model import Model
    from clingate_tools.evaluation import labelled, own_file
    from clingate_tools.evaluation.report import Report
    from clingate_tools.suite import suite

    served = Model.load(model or (), encoder=encoder)
    report = Report({"bundle": served.hash}, {})
    if file and question:
        if (asked := served.questions.get(question)) is None:
            raise ValueError(
                f"{question} is not served. Ask one of: {', '.join(served.questions)}."
            )
        rows = labelled.read(
            file,
            served.encoder,
            asked.options,
            text_column=text_column,
            label_column=label_column,
            needs_subject=asked.takes_subject,
        )
        report.setup["file"] = file.name
        report.sections[question] = own_file.evaluate(served, asked, rows)
    elif data:
        log = plain_console(stderr=True).print
        report.setup["split"] = split
        report.sections = suite.run(served, data, split, lambda name: log(f"measured {name}"))
    return report


def _show(report: "Report") -> None:
    from clingate_tools.evaluation.report import alarming, columns, idle, shown

    console = plain_console()
    name, section = next(iter(report.sections.items()))
    setup = ", ".join(f"{key} {value}" for key, value in report.setup.items())
    console.print(Text.assemble((name, "bold"), f" ({setup})\n{section.about}\n"))
    for title, rows in section.tables.items():
        if idle(title, rows):
            console.print(f"{title}: none, at any max_error.\n")
            continue
        names = columns(rows)
        # A word to a line leaves the width to the figures.
        headers = (Column("\n".join(name.split()), justify="right") for name in names)
        table = Table(title, *headers, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for row, cells in rows.items():
            texts = []
            for index, cell in enumerate(map(cells.get, names)):
                value, span = shown(cell)
                texts.append(Text(value, "red" if alarming(cell) else ""))
                if span and index == 0 and len(names) <= _NARROW:
                    texts[-1].append(f" ({span})", "dim")
            table.add_row(row, *texts)
        console.print(table)
        console.print()
    for note in section.notes:
        console.print(note, style="yellow")
    key = "" if "Per patient" in section.tables else "▲: significantly above max_error. "
    console.print(f"{key}--json and --html give every 95% interval.", style="dim")
