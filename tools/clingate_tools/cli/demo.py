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
from clingate_tools.cli.options import Address, MaxError, Models
from clingate_tools.connect import open_gate

_QUESTIONS = ("intent", "urgency", "specialty")
_WIDTH = 80


def demo(address: Address = None, model: Models = None, max_error: MaxError = 0.10) -> None:
    """Route a dozen messages through the gate, calling a stand-in LLM only on escalate."""
    inbox = tomllib.loads(files("clingate_tools.cli").joinpath("demo.toml").read_text("utf-8"))
    console = Console(highlight=False, width=min(Console().width, _WIDTH))
    replies: list[str | Text] = []
    llm_calls, latencies = [], []

    def stand_in_llm(message: str) -> Text:
        llm_calls.append(message)
        return Text("ask LLM", "dim")

    def alarm(message: str) -> Text:
        decision = last_decision()
        return Text("CRISIS" if decision is not None and decision.self_harm else "ALARM", "red")

    headers = Column("message", ratio=1), *(Column(name, no_wrap=True) for name in _QUESTIONS)
    table = Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False, expand=True)
    with open_gate(address, model or ()) as gate:
        gate.decide("This warms the gate up, so that the first message is timed like the rest.")
        routes = [
            gate.wrap(stand_in_llm, ask=name, max_error=max_error, on_emergency=alarm)
            for name in _QUESTIONS
        ]
        for group in inbox.values():
            for message in group.values():
                start = time.perf_counter()
                row = [routes[0](message)]
                # The other two find the message in the cache.
                latencies.append((time.perf_counter() - start) * 1e3)
                row += [route(message) for route in routes[1:]]
                table.add_row(Text(message), *row)
                replies += row
            table.add_section()

    acts = sum(isinstance(reply, str) for reply in replies)
    console.print(
        "\n[bold]Three questions about each message.[/] The gate answers, or asks the LLM.\n"
        '[cyan]route = gate.wrap(llm, ask="intent", on_emergency=alarm)[/]'
    )
    console.print(table)
    console.print(
        f"[bold]The gate answered {acts} of {len(replies)} calls, and the LLM {len(llm_calls)}.[/] "
        "The rest raised an alarm.\n"
        f"A new message took a median {statistics.median(latencies):.1f} ms, at "
        f"max_error {max_error:g}.\n"
        "[dim]The gate and its model are real. The LLM is a stand-in that only counts calls.\n"
        "The messages are model-written illustrations, not an evaluation.\n"
        "Research software, not a medical device.[/]\n"
        'Try it: [cyan]clingate decide "my eyes have been dry for a month" --ask specialty[/]'
    )
