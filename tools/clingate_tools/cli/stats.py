"""`clingate stats`."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from json import dumps
from typing import TYPE_CHECKING, Annotated

from rich.console import Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text
from typer import Option

from clingate_server.telemetry.emergency import tallied
from clingate_tools.cli.options import Json
from clingate_tools.cli.terminal import plain_console, printable

if TYPE_CHECKING:
    from clingate_tools.scrape import Summary

_ALL = "Since the gate started"


def stats(
    metrics: Annotated[
        str, Option(help="What the gate was given as `serve --metrics`.")
    ] = "127.0.0.1:9465",
    watch: Annotated[bool, Option("--watch", help="Refresh until Ctrl-C.")] = False,
    window: Annotated[int, Option(min=1, help="Seconds that --watch looks back.")] = 60,
    json: Json = False,
) -> None:
    """Show a running sidecar's escalation rates and latency."""
    console = plain_console()
    frames = _frames(metrics, window if watch else 0)
    if json:
        for frame in frames:
            figures = {"error": frame} if isinstance(frame, str) else asdict(frame[-1][1])
            print(dumps(figures), flush=True)
    elif watch and console.is_terminal:
        with Live(console=console, auto_refresh=False) as live:
            for frame in frames:
                live.update(_view(frame), refresh=True)
    else:
        for frame in frames:
            console.print(_view(frame))


def _frames(address: str, window: int) -> Iterator["list[tuple[str, Summary]] | str"]:
    """Titled figures. With a window, also those of the window each second, or an error."""
    from clingate_tools.scrape import Scrape

    first = Scrape.of(address)
    yield [(_ALL, first.summary())]
    history = deque([(time.monotonic(), first)])
    while window:
        time.sleep(1)
        try:
            history.append((now := time.monotonic(), latest := Scrape.of(address)))
        except OSError as error:
            history.clear()  # a gate that comes back counts from zero
            yield str(error)
            continue
        while len(history) > 2 and now - history[1][0] >= window:
            history.popleft()
        then, earlier = history[0]
        recent = latest.since(earlier).summary()
        yield [(_ALL, latest.summary()), (f"The last {now - then:.0f} s", recent)]


def _view(frame: "list[tuple[str, Summary]] | str") -> Group:
    if isinstance(frame, str):
        return Group(Text(frame, "red"))
    return Group(*(_period(title, summary) for title, summary in frame), *_served(frame[0][1]))


def _served(summary: "Summary") -> Iterator[Text]:
    for bundle in summary.bundles:
        yield Text(f"Bundle {printable(', '.join(filter(None, bundle.values())))}")
    if summary.reload_refused:
        yield Text("The last change of bundles was refused. See the log.", "bold red")


def _period(title: str, summary: "Summary") -> Group:
    numbers = [Column(name, justify="right") for name in ("count", "escalated")]
    table = Table("question", *numbers, "because", box=None, pad_edge=False)
    for name, rates in [*summary.questions.items(), ("whole decisions", summary.decisions)]:
        reasons = [
            f"{n / rates.count:6.1%} {printable(why)}" for why, n in rates.escalations.items()
        ]
        rate = _percent(rates.escalation_rate)
        table.add_row(printable(name), f"{rates.count:,}", rate, "\n".join(reasons))
    latency = ", ".join(
        f"{name} -" if ms is None else f"{name} <= {ms:g} ms"
        for name, ms in summary.latency_ms.items()
    )
    lines = [
        Text(f"Emergency check: {tallied(summary.emergency)}"),
        Text(f"Latency in the gate: {latency}"),
        Text(f"Cache hits: {_percent(summary.cache_hit_rate)}; in line: {summary.queue_depth}"),
    ]
    if failures := ", ".join(f"{n:,} {status}" for status, n in summary.failures.items()):
        lines.append(Text(f"No decision: {printable(failures)}", "yellow"))
    if not summary.model_loaded:
        lines.append(Text("No model is loaded, so every call escalates. See the log.", "bold red"))
    return Group(Text(title, "bold"), table, *lines, "")


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
