"""`clingate eval`."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from rich import box
from rich.table import Column, Table
from rich.text import Text
from typer import Argument, BadParameter, Option

from clingate_server.cli.options import Data, Encoder, Json, Models
from clingate_server.cli.terminal import plain_console

if TYPE_CHECKING:
    from clingate_server.evaluation.report import Report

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
) -> None:
    """Measure a question on a labelled file, or with only --data, the gate on the public sets."""
    if bool(file) != bool(question) or not (file or data):
        raise BadParameter("give FILE and --question NAME, or only --data DIR.")
    if html and (not html.parent.is_dir() or (file and html.exists() and html.samefile(file))):
        raise BadParameter("--html must be in a folder that exists, and must not be FILE.")

    from clingate_server.evaluation import labelled, own_file
    from clingate_server.evaluation.answers import Remembering
    from clingate_server.evaluation.report import Report
    from clingate_server.scorecard import suite

    if html:  # before the work, in case matplotlib is missing
        from clingate_server.evaluation.page import render

    served = Remembering.load(model or (), encoder=encoder)
    report = Report({"bundle": served.hash}, {})
    if file and question:
        if (asked := served.questions.get(question)) is None:
            raise ValueError(
                f"{question} is not served. Ask one of: {', '.join(served.questions)}."
            )
        rows = labelled.read(
            file,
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
    if json:
        print(dumps(report.as_json(), indent=2, allow_nan=False))
    else:
        _show(report)
    if html:
        html.write_text(render(report), encoding="utf-8")


def _show(report: "Report") -> None:
    from clingate_server.evaluation.report import alarming, columns, idle, shown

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
    console.print(
        "▲: significantly above max_error. --json and --html give every 95% interval.",
        style="dim",
    )
