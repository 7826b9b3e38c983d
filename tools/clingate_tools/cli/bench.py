"""`clingate bench`."""

from json import dumps
from typing import TYPE_CHECKING, Annotated

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text
from typer import Option

from clingate_tools.cli.options import Data, Json

if TYPE_CHECKING:
    from clingate_tools.bench.report import Figure, Report


def bench(
    data: Data = None,
    cases: Annotated[int, Option(min=20, help="Cases of each kind to time.")] = 300,
    rounds: Annotated[int, Option(min=1, help="Rounds of load, and starts.")] = 5,
    seconds: Annotated[float, Option(min=0.01, help="The length of a round.")] = 2,
    soak: Annotated[float, Option(min=0.01, help="Seconds of load while memory is watched.")] = 30,
    baseline_a: Annotated[bool, Option(help="Time ModernBERT too: a 600 MB download.")] = True,
    baseline_c: Annotated[bool, Option(help="Time mpnet too: a 440 MB download.")] = True,
    seed: Annotated[int, Option(help="Chooses the cases.")] = 0,
    json: Json = False,
) -> None:
    """Time the gate, in process and through gRPC, beside stock encoders."""
    from clingate_tools.bench import suite
    from clingate_tools.bench.cases import kinds

    # A line for each step: a spinner's thread would disturb the timings.
    progress = Console(stderr=True, style="dim").print
    report = suite.run(
        kinds(data, cases, seed),
        rounds=rounds,
        seconds=seconds,
        soak=soak,
        with_a=baseline_a,
        with_c=baseline_c,
        progress=progress,
    )
    report.setup = {**report.setup, "seed": seed}
    if json:
        print(dumps(report.as_json(), indent=2))
    else:
        _show(report)


def _show(report: "Report") -> None:
    right = [Column(header, justify="right") for header in ("result", "95% interval")]
    table = Table("", *right, "target", box=box.SIMPLE_HEAD)
    section = ""
    for figure in report.figures:
        if figure.section != section:
            section = figure.section
            table.add_row(Text(section, "bold"))
        value, low, high = figure.estimate.value, figure.estimate.low, figure.estimate.high
        interval = "" if low is None or high is None else f"{_short(low)} to {_short(high)}"
        result = f"{_short(value)} {figure.unit}"
        table.add_row(f"  {figure.name}", result, Text(interval, "dim"), _target(figure))
    console = Console(markup=False, highlight=False)
    console.print(table)
    console.print("; ".join(f"{name}: {value}" for name, value in report.setup.items()))
    for note in report.notes:
        console.print(note, style="yellow")


def _short(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.2f}"


def _target(figure: "Figure") -> Text:
    if figure.met is None:
        return Text()
    bound = f">= {figure.at_least}" if figure.at_least else f"<= {figure.at_most}"
    return Text(f"{bound:<7}met", "green") if figure.met else Text(f"{bound:<7}MISSED", "red")
