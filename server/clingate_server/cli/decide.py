"""`clingate decide`."""

import os
import re
import sys
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from rich.bar import Bar
from rich.table import Column, Table
from rich.text import Text
from typer import Argument, Option

from clingate import Answer, Ask, Decision
from clingate_server.cli.options import Address, Json, MaxError, Models
from clingate_server.cli.state_file import read_state
from clingate_server.cli.terminal import plain_console, printable
from clingate_server.embedded import open_gate

_SHOWN = 4
_EMERGENCY = {True: "possible emergency", False: "no emergency seen", None: "emergency unknown"}


def decide(
    facts: Annotated[
        list[str] | None,
        Argument(help="Statements about the patient, or one file. Without any, stdin is read."),
    ] = None,
    file: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="A note, or a JSON list of facts or messages."),
    ] = None,
    ask: Annotated[
        list[str] | None,
        Option(
            metavar="QUESTION[=SUBJECT]",
            help='Repeatable. For example --ask "inclusion=Age 18 or over".',
            show_default="specialty and sufficient",
        ),
    ] = None,
    max_error: MaxError = 0.10,
    as_of: Annotated[
        str | None,
        Option(metavar="YYYY-MM-DD", help="The day that a criterion's window counts back from."),
    ] = None,
    show_facts: Annotated[
        bool, Option("--show-facts", help="Show what the state was split into.")
    ] = False,
    address: Address = None,
    model: Models = None,
    json: Json = False,
) -> None:
    """Decide on one state."""
    state = _state(facts or [], file)
    asks = {each: Ask(*_name_and_subject(each)) for each in ask} if ask else None
    cite = show_facts or any(each.subject for each in (asks or {}).values())
    with open_gate(address, model or ()) as gate:
        decision = gate.decide(state, asks, max_error=max_error, include_facts=cite, as_of=as_of)
    if json:
        print(dumps(decision.to_dict(), indent=2))
    else:
        _show(decision, show_facts)


def _name_and_subject(ask: str) -> tuple[str, str]:
    name, _, subject = ask.partition("=")
    return name.strip(), subject


def _state(facts: list[str], file: Path | None) -> str | list[Any]:
    if file and facts:
        raise ValueError("Give the state as arguments or as --file, not both.")
    # Unlike Path.is_file, this does not fail on a sentence too long to be a name.
    if len(facts) == 1 and os.path.isfile(facts[0]):  # noqa: PTH113
        file = Path(facts[0])
    elif len(facts) == 1 and re.fullmatch(r"\S+\.(txt|md|json)", facts[0], re.IGNORECASE):
        raise ValueError("The argument looks like a file's name, and there is no such file.")
    if file:
        return read_state(file.read_bytes(), str(file))
    if facts and facts != ["-"]:
        return facts
    if not facts and sys.stdin.isatty():
        raise ValueError("There is no state. Give facts as arguments, name a file, or pipe one in.")
    return read_state(sys.stdin.buffer.read(), "The input")


def verdict(judged: Decision | Answer) -> Text:
    if judged.act:
        return Text("act", "bold green")
    return Text("escalate", "bold red" if judged.reason.name == "EMERGENCY" else "bold yellow")


def _show(decision: Decision, all_facts: bool) -> None:
    console = plain_console()

    def show_fact(index: int) -> None:
        console.print(Text.assemble((f"{index + 1:>3} ", "dim"), printable(decision.facts[index])))

    for index in range(len(decision.facts)) if all_facts else ():
        show_fact(index)
    width = max(len(option) for a in decision.answers.values() for option in a.probabilities)
    for key, answer in decision.answers.items():
        needed = "no threshold" if answer.threshold is None else f"needs {answer.threshold:.3f}"
        why = f" {answer.reason.name}", (f"  p_act {answer.p_act:.3f}, {needed}", "dim")
        console.print(Text.assemble("\n", (key, "bold"), "  ", verdict(answer), *why))
        console.print(_bars(answer, width))
        if decision.facts and answer.supporting_facts:
            console.print("  supporting facts:", style="dim")
            for index in answer.supporting_facts:
                show_fact(index)
    console.print(Text.assemble("\nDecision: ", verdict(decision), f" {decision.reason.name}"))
    console.print(
        f"facts: {decision.fact_count}; {_EMERGENCY[decision.emergency]}; "
        f"max_error {decision.max_error:g}; {decision.timings.total_ms:.1f} ms in the gate",
        style="dim",
    )


def _bars(answer: Answer, width: int) -> Table:
    table = Table.grid(Column(width=1), Column(width=min(width, 36)), "", "", padding=(0, 1))
    for option, p in sorted(answer.probabilities.items(), key=lambda pair: -pair[1])[:_SHOWN]:
        color = "cyan" if option == answer.choice else "bright_black"
        table.add_row("", Text(option), Bar(1, 0, p, width=30, color=color), f"{p:.2f}")
    return table
