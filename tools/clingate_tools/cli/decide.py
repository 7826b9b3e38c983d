"""`clingate decide`."""

import os
import re
import sys
from functools import partial
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from rich.bar import Bar
from rich.table import Column, Table
from rich.text import Text
from typer import Argument, Option

from clingate import Answer, Ask, Decision
from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.limits import Limits
from clingate_server.telemetry.emergency import CLEARED, FLAGGED, SKIPPED, UNSURE, emergency_result
from clingate_tools.cli import default_questions
from clingate_tools.cli.options import Address, Json, MaxError, Models
from clingate_tools.cli.state_file import read_state
from clingate_tools.cli.terminal import plain_console, printable
from clingate_tools.connect import open_gate

_SHOWN = 4
_CHECK = {
    FLAGGED: ("bold red", ""),
    CLEARED: ("green", ""),
    UNSURE: ("yellow", ", so nothing acts"),
    SKIPPED: ("dim", ", since every question is retrospective"),
}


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
            show_default=default_questions.SHOWN,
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
    source = _source(facts or [], file)
    asks = {each: Ask(*_name_and_subject(each)) for each in ask or ()}
    cite = show_facts or any(each.subject for each in asks.values())
    with open_gate(address, model or ()) as gate:
        info = gate.info()
        state = _state(source, info.limits.max_request_bytes or Limits.max_request_bytes)
        put = partial(gate.decide, state, max_error=max_error, include_facts=cite, as_of=as_of)
        decision = put(asks or default_questions.for_a_message(info))
        if not asks and _is_no_message(decision, info):
            decision = put(default_questions.ALWAYS)
    if json:
        print(dumps(decision.to_dict(), indent=2))
        return
    _show_answers(decision, show_facts)
    _show_check(decision, info)
    _show_verdict(decision)


def _is_no_message(decision: Decision, info: pb.InfoResponse) -> bool:
    """Whether a message's questions could never act on this state, as on a note or a chat."""
    certified = {(q.name, each.population) for q in info.questions for each in q.certificates}
    answers = [a for key, a in decision.answers.items() if key in default_questions.OF_A_MESSAGE]
    return bool(answers) and all(
        (answer.question, answer.population) not in certified for answer in answers
    )


def _name_and_subject(ask: str) -> tuple[str, str]:
    name, _, subject = ask.partition("=")
    return name.strip(), subject


def _source(facts: list[str], file: Path | None) -> Path | list[str] | None:
    """The state's file, its facts, or None for stdin."""
    if file and facts:
        raise ValueError("Give the state as arguments or as --file, not both.")
    # Unlike Path.is_file, this does not fail on a sentence too long to be a name.
    if len(facts) == 1 and os.path.isfile(facts[0]):  # noqa: PTH113
        file = Path(facts[0])
    elif len(facts) == 1 and re.fullmatch(r"\S+\.(txt|md|json)", facts[0], re.IGNORECASE):
        raise ValueError("The argument looks like a file's name, and there is no such file.")
    if file:
        return file
    if facts and facts != ["-"]:
        return facts
    if not facts and sys.stdin.isatty():
        raise ValueError("There is no state. Give facts as arguments, name a file, or pipe one in.")
    return None


def _state(source: Path | list[str] | None, limit: int) -> str | list[Any]:
    if isinstance(source, Path):
        with source.open("rb") as stream:
            return read_state(stream, str(source), limit)
    return source or read_state(sys.stdin.buffer, "The input", limit)


def verdict(judged: Decision | Answer) -> Text:
    if judged.act:
        return Text("act", "bold green")
    return Text("escalate", "bold red" if judged.reason.name == "EMERGENCY" else "bold yellow")


def _show_answers(decision: Decision, all_facts: bool) -> None:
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
        if answer.missing:
            console.print(Text(f"  missing: {printable(', '.join(answer.missing))}"))
        if decision.facts and answer.supporting_facts:
            console.print("  supporting facts:", style="dim")
            for index in answer.supporting_facts:
                show_fact(index)


def _show_check(decision: Decision, info: pb.InfoResponse) -> None:
    asked = [answer.question for answer in decision.answers.values()]
    result = emergency_result(decision.emergency, asked, info)
    style, meaning = _CHECK[result]
    self_harm = (", for self-harm" if decision.self_harm else "", style)
    console = plain_console()
    console.print(Text.assemble("\nEmergency check: ", (result, style), self_harm, meaning))
    for fact in decision.emergency_facts:
        console.print(f"  because: {printable(fact)}")


def _show_verdict(decision: Decision) -> None:
    console = plain_console()
    console.print(Text.assemble("Decision: ", verdict(decision), f" {decision.reason.name}"))
    acting = [key for key, answer in decision.answers.items() if answer.reason.name == "CERTIFIED"]
    if acting and not decision.act:
        console.print(f"  It would act if asked only: {printable(', '.join(acting))}.")
    console.print(
        f"facts: {decision.fact_count}; max_error {decision.max_error:g}; "
        f"{decision.timings.total_ms:.1f} ms in the gate",
        style="dim",
    )


def _bars(answer: Answer, width: int) -> Table:
    table = Table.grid(Column(width=1), Column(width=min(width, 36)), "", "", padding=(0, 1))
    for option, p in sorted(answer.probabilities.items(), key=lambda pair: -pair[1])[:_SHOWN]:
        color = "cyan" if option == answer.choice else "bright_black"
        table.add_row("", Text(option), Bar(1, 0, p, width=30, color=color), f"{p:.2f}")
    return table
