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
    Prices,
    Workers,
    journal_for,
    open_llm,
    progress,
)
from clingate_tools.cli.options import Address, Data, Encoder, Json, MaxError, Models
from clingate_tools.cli.terminal import plain_console
from clingate_tools.cli.transcript_options import FILES, Prompts, Since, Until, filter_of
from clingate_tools.connect import open_gate

if TYPE_CHECKING:
    from clingate_server.engine.model import Model
    from clingate_tools.comparison.arm import Arm
    from clingate_tools.evaluation.report import Opening, Report
    from clingate_tools.evaluation.sample import Sample

# Past this many columns, intervals would not fit a terminal.
_NARROW = 3


def eval(
    files: Annotated[
        list[Path] | None, Argument(exists=True, metavar="[FILE]...", help=FILES)
    ] = None,
    question: Annotated[str | None, Option(help="The question that FILE's labels answer.")] = None,
    text_column: Annotated[str, Option(help="A table's column of states.")] = "text",
    label_column: Annotated[
        str, Option(help="A table's column of right answers, or their field in JSON replies.")
    ] = "label",
    candidate: Annotated[
        list[str] | None,
        Option(help="Compare with what --model serves. Repeat it as you would --model."),
    ] = None,
    outcomes: Annotated[
        bool, Option("--outcomes", help="Judge by the logs' true outcomes, not the LLM's replies.")
    ] = False,
    since: Since = None,
    until: Until = None,
    prompt: Prompts = None,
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
    prices: Prices = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_max_tokens: LlmMaxTokens = None,
    llm_timeout: LlmTimeout = 120,
    journal: Journal = None,
    workers: Workers = 1,
    max_error: MaxError = 0.10,
    address: Address = None,
) -> None:
    """Measure a question on labelled cases or a log, or with only --data, on the public sets."""
    if not (files or data) or (bool(question) if arm else bool(files) != bool(question)):
        raise BadParameter("give FILE and --question NAME, FILE and --arm, or only --data DIR.")
    files = files or []
    wanted = filter_of(since, until, prompt)
    if not question and (candidate or outcomes or wanted or len(files) > 1):
        raise BadParameter(
            "several files, --candidate, --outcomes, --since, --until and --prompt need --question."
        )
    if html and (not html.parent.is_dir() or (html.exists() and any(map(html.samefile, files)))):
        raise BadParameter("--html must be in a folder that exists, and must not be FILE.")
    if html and not os.access(html if html.exists() else html.parent, os.W_OK):
        raise BadParameter(f"cannot write {html}. Give another --html.")
    if html:  # before the work, in case matplotlib is missing
        from clingate_tools.evaluation.page import render

    if question:
        from clingate_tools import transcripts
        from clingate_tools.evaluation.labelled import COLUMNS
        from clingate_tools.evaluation.sample import sample_of

        found = transcripts.read(
            files,
            wanted,
            text_column=text_column,
            label_column=label_column,
            columns=COLUMNS,
            labelled=True,
        )
        models = [_serving(question, model, encoder, "--model")]
        models += [_serving(question, candidate, encoder, "--candidate")] if candidate else []
        sample = sample_of(
            found,
            models[0].encoder,
            *(each.questions[question] for each in models),
            text_column=text_column,
            label_column=label_column,
            on_outcomes=outcomes,
            chose_prompts=bool(prompt),
        )
        report = _measure(models, question, sample, max_error)
        report.setup["file"] = " to ".join(dict.fromkeys([files[0].name, files[-1].name]))
    elif data and not arm:
        report = _public(data, split, model, encoder)
    else:
        from clingate_tools.comparison import cases, live, plan, tables
        from clingate_tools.evaluation.report import Report

        file = files[0] if files else Path(data or "") / cases.TRIALGPT
        rows = cases.read_cases(file)
        arms = plan.Plan(arm or (), rows, max_error)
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
    if html:
        html.write_text(render(report), encoding="utf-8")
    if json:
        print(dumps(report.as_json(), indent=2, allow_nan=False))
    else:
        _show(report)


def _serving(question: str, bundles: list[str] | None, encoder: Path | None, flag: str) -> "Model":
    from clingate_server.engine.model import Model

    served = Model.load(bundles or (), encoder=encoder)
    if question not in served.questions:
        raise ValueError(
            f"{question} is not served. Ask one of: {', '.join(served.questions)}. "
            f"For your own question, give its bundle with {flag}."
        )
    return served


def _measure(models: list["Model"], question: str, sample: "Sample", max_error: float) -> "Report":
    from clingate_server.engine.verdict import on_grid
    from clingate_server.question import MAX_ERROR_GRID
    from clingate_tools.comparison import bundles
    from clingate_tools.evaluation import own_file
    from clingate_tools.evaluation.report import Report

    live, level = models[0], on_grid(max_error) or MAX_ERROR_GRID[0]
    if len(models) == 1:
        section = own_file.evaluate(live, question, sample, level)
        return Report({"bundle": live.hash}, {question: section})
    setup = {"live": live.hash, "candidate": models[1].hash}
    return Report(setup, bundles.compare(live, models[1], question, sample, level))


def _public(
    data: Path, split: Literal["select", "test"], model: list[str] | None, encoder: Path | None
) -> "Report":
    from clingate_server.engine.model import Model
    from clingate_tools.evaluation.report import Report
    from clingate_tools.suite import suite

    served, log = Model.load(model or (), encoder=encoder), plain_console(stderr=True).print
    sections = suite.run(served, data, split, lambda name: log(f"measured {name}"))
    return Report({"bundle": served.hash, "split": split}, sections)


def _show_opening(opening: "Opening") -> None:
    from clingate_tools.evaluation.report import alarming, columns, plainly

    console = plain_console()
    if opening.warning:
        console.print(f"{opening.warning}\n", style="yellow")
    console.print(f"{opening.text}\n", style="bold")
    for title, rows in opening.tables.items():
        names = columns(rows)
        table = Table(
            Column("max_error", min_width=9),
            *(Column(name, justify="right", overflow="fold") for name in names),
            box=box.SIMPLE_HEAD,
            show_edge=False,
            padding=(0, 1, 0, 0),
        )
        for row, cells in rows.items():
            # A comparison has no room for the counts.
            texts = (plainly(cell, counts=len(names) <= _NARROW)[0] for cell in cells.values())
            styles = ("red" * alarming(cell) for cell in cells.values())
            table.add_row(row, *map(Text, texts, styles))
        console.print(title, table, "", sep="\n")


def _show(report: "Report") -> None:
    from clingate_tools.evaluation.report import alarming, columns, idle, shown

    console = plain_console()
    name, section = next(iter(report.sections.items()))
    setup = ", ".join(f"{key} {value}" for key, value in report.setup.items())
    console.print(Text.assemble((name, "bold"), f" ({setup})\n{section.about}\n"))
    if section.opening:
        _show_opening(section.opening)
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
    more = ", and list the wrong cases" * bool(section.opening)
    console.print(f"{key}--json and --html give every 95% interval{more}.", style="dim")
