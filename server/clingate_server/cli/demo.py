"""`clingate demo`."""

import statistics
import time
import tomllib
from importlib.resources import files

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from clingate import last_decision
from clingate_server.cli.decide import verdict
from clingate_server.cli.options import Address, MaxError, Models
from clingate_server.embedded import open_gate


def demo(address: Address = None, model: Models = None, max_error: MaxError = 0.10) -> None:
    """Route a dozen cases through a real sidecar, calling a stand-in LLM only on escalate."""
    cases = tomllib.loads(files("clingate_server.cli").joinpath("demo.toml").read_text("utf-8"))
    console = Console(highlight=False)
    llm_calls = []

    def stand_in_llm(case: str) -> Text:
        llm_calls.append(case)
        return Text("stand-in LLM", "dim")

    numbers = [Column(header, justify="right") for header in ("p_act", "ms")]
    table = Table("case", "verdict", "reason", "reply", *numbers, box=box.SIMPLE_HEAD, padding=0)
    latencies = []
    with open_gate(address, model or ()) as gate:
        gate.decide("This connects, so that the first case is timed like the rest.")
        route = gate.wrap(stand_in_llm, ask="specialty", max_error=max_error)
        for group in cases.values():
            for title, case in group.items():
                start = time.perf_counter()
                reply = route(case)
                latencies.append((time.perf_counter() - start) * 1e3)
                decision = last_decision()
                assert decision is not None
                p_act = f"{decision.answers['specialty'].p_act:.2f}"
                row = verdict(decision), decision.reason.name, reply, p_act
                table.add_row(title, *row, f"{latencies[-1]:.1f}")
            table.add_section()

    console.print(
        "\n[bold]Which specialty should see this patient?[/] The gate answers, or calls the LLM.\n"
        f'[cyan]route = gate.wrap(llm, ask="specialty", max_error={max_error:g})[/]'
    )
    console.print(table)
    console.print(
        f"[bold]{len(latencies) - len(llm_calls)} of {len(latencies)} LLM calls saved.[/] "
        f"Median latency {statistics.median(latencies):.1f} ms, through gRPC.\n"
        "[dim]The sidecar and model are real. The LLM is a stand-in that only counts calls.\n"
        "The cases are model-written illustrations, not an evaluation.\n"
        "Research software, not a medical device.[/]\n"
        "Try a note of your own: [cyan]clingate decide --ask specialty --file NOTE[/]"
    )
