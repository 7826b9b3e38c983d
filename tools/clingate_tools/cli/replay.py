"""`clingate replay`."""

import logging
from collections.abc import Callable
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich import box
from rich.progress import track
from rich.table import Column, Table
from rich.text import Text
from typer import Argument, Option

from clingate import Outcome
from clingate.v1 import gate_pb2 as pb
from clingate_server.telemetry.emergency import CLEARED, FLAGGED, UNSURE, tallied
from clingate_tools.cli import default_questions
from clingate_tools.cli.options import Address, Json, MaxError, Models
from clingate_tools.cli.terminal import plain_console, printable
from clingate_tools.cli.transcript_options import FILES, Prompts, Since, Until, filter_of
from clingate_tools.connect import open_gate
from clingate_tools.replay import Chat, State, Tally, Wrapper, case_of, chats_in, turns
from clingate_tools.together import Together

if TYPE_CHECKING:
    from clingate_tools.transcripts import Calls, Entry

_EXCERPT = 240
_MEANINGS = {
    "EMERGENCY": "it may be an emergency",
    "OUT_OF_DOMAIN": "unlike the certified cases, or the emergency check is unsure",
    "UNCERTIFIED": "no certificate for this answer, on such a state, at this max_error",
    "LOW_CONFIDENCE": "under the certified threshold",
    "TOO_LARGE": "past one of the gate's limits",
    "UNREADABLE": "an image, a file or an unknown role",
    "HOLD_ENDED": "--max-holds was reached, or the turn added nothing",
    "EXTRA_TURN": "held where the transcript ends, which would add a turn",
    "NO_FAST_PATH": "the evidence is enough, so the LLM diagnoses",
}


def replay(
    files: Annotated[list[Path], Argument(exists=True, metavar="FILE...", help=FILES)],
    ask: Annotated[
        list[str] | None,
        Option(metavar="QUESTION", help="Repeatable.", show_default=default_questions.SHOWN),
    ] = None,
    max_error: MaxError = 0.10,
    first_turns: Annotated[
        int | None, Option(min=1, help="Read only this many turns of each transcript.")
    ] = None,
    max_holds: Annotated[int, Option(min=0, help="As for wrap.")] = 5,
    review: Annotated[int, Option(min=0, help="How many acts to list for each question.")] = 3,
    show_facts: Annotated[
        bool, Option("--show-facts", help="Print those acts' facts, which are patient text.")
    ] = False,
    text_column: Annotated[str, Option(help="A table's column of states.")] = "text",
    since: Since = None,
    until: Until = None,
    prompt: Prompts = None,
    address: Address = None,
    model: Models = None,
    json: Json = False,
) -> None:
    """Count the LLM calls that the gate would avoid in your own transcripts. Needs no labels."""
    from clingate_tools import transcripts

    found = transcripts.read(files, filter_of(since, until, prompt), text_column=text_column)
    cases, notes = _chats(found)
    # The wrappers would warn that they call the LLM. The report gives the same causes.
    logging.getLogger("clingate").setLevel(logging.ERROR)
    with open_gate(address, model or ()) as gate:
        info = gate.info()
        single = first_turns == 1 or any(len(case.states) == 1 for case in cases)
        usual = default_questions.for_a_message(info) if single else default_questions.ALWAYS
        questions = list(dict.fromkeys(ask or _recorded(found, info) or usual))
        _check(questions, info)
        levels = sorted({*info.max_error_grid, max_error})
        together = Together(gate, questions)
        tallies = [
            Tally(name, level, Wrapper(together.gate, name, level, max_holds))
            for name in questions
            for level in levels
        ]
        progress = plain_console(stderr=True)
        quiet = not progress.is_terminal
        for case in track(cases, "Replaying", console=progress, transient=True, disable=quiet):
            vetoed: dict[str, list[Outcome]] = {}
            for tally in tallies:
                tally.add(case, first_turns, vetoed)
            together.forget()
        explain = gate.explain if show_facts else None
        report = {
            "transcripts": len(cases),
            "bundle_hash": info.bundle_hash,
            "max_error": max_error,
            "emergency": _emergencies(tallies, info),
            "questions": {
                name: _summary(
                    [t for t in tallies if t.question == name], max_error, review, explain
                )
                for name in questions
            },
            "notes": notes,
        }
    if json:
        print(dumps(report, indent=2))
    else:
        _show(report, chats=not first_turns and any(len(case.states) > 1 for case in cases))


def _chats(found: "Calls | list[Entry]") -> tuple[list[Chat], list[str]]:
    if isinstance(found, list):
        return [Chat(case.id, turns(case.state)) for case in map(case_of, found)], []
    log = found.noting(found.mixture())
    if any(map(log.is_fair, log.calls)):
        log = log.only(log.is_fair, "Calls recorded because the gate escalated, left out")
    else:
        log = log.noting("Only escalated calls were recorded, so these are the hard ones.")
    return chats_in(log), [*log.notes]


def _recorded(found: "Calls | list[Entry]", info: pb.InfoResponse) -> list[str]:
    """The served question that a log is about, if it names just one."""
    names = set() if isinstance(found, list) else {call.question.name for call in found.calls}
    served = (each.name for each in info.questions if not each.takes_subject)
    return [name for name in served if {name} == names]


def _check(questions: list[str], info: pb.InfoResponse) -> None:
    usable = [question.name for question in info.questions if not question.takes_subject]
    for name in questions:
        if name not in usable:
            raise ValueError(f"--ask {name} cannot be replayed. Ask one of: {', '.join(usable)}.")


def _emergencies(tallies: list[Tally], info: pb.InfoResponse) -> dict[str, int] | None:
    """The check's results, which are the same for every question that has it run."""
    checked = {question.name for question in info.questions if not question.retrospective}
    for tally in tallies:
        if tally.question in checked:
            results = {FLAGGED: True, CLEARED: False, UNSURE: None}
            counts = {name: tally.emergency[value] for name, value in results.items()}
            return counts | {"self_harm": tally.self_harm}
    return None


def _summary(
    tallies: list[Tally],
    max_error: float,
    review: int,
    explain: Callable[[State], list[str]] | None,
) -> dict[str, Any]:
    [chosen] = (tally for tally in tallies if tally.max_error == max_error)
    # One for each transcript, and the least sure first: those are the likeliest to be wrong.
    surest_first = sorted(chosen.acts, key=lambda act: -act.p_act)
    acts = sorted({act.id: act for act in surest_first}.values(), key=lambda act: act.p_act)
    return {
        "calls": chosen.calls,
        "levels": [
            {"max_error": t.max_error, "avoided": len(t.acts), "escalated": dict(t.escalated)}
            for t in tallies
        ],
        "review": [
            {"id": act.id, "turn": act.turn, "choice": act.choice, "p_act": act.p_act}
            | ({"facts": explain(act.state)} if explain else {})
            for act in acts[:review]
        ],
    }


def _show(report: dict[str, Any], *, chats: bool) -> None:
    console, questions = plain_console(), report["questions"]
    console.print(f"\nLLM calls avoided in {report['transcripts']:,} transcripts", style="bold")
    columns = (
        Column(f"{name}\nof {question['calls']:,}", justify="right")
        for name, question in questions.items()
    )
    table = Table("max_error", *columns, box=box.SIMPLE_HEAD)
    for row in zip(*(question["levels"] for question in questions.values()), strict=True):
        cells = (
            f"{level['avoided']:,} {level['avoided'] / question['calls']:>5.0%}"
            for level, question in zip(row, questions.values(), strict=True)
        )
        chosen = row[0]["max_error"] == report["max_error"]
        table.add_row(f"{row[0]['max_error']:g}", *cells, style="bold" if chosen else None)
    console.print(table)
    for note in report["notes"]:
        console.print(note, style="yellow")
    if found := report["emergency"]:
        console.print(f"Emergency check: {tallied(found)}\n")
    for name, question in questions.items():
        console.print(f"{name} at max_error {report['max_error']:g}", style="bold")
        _show_question(question, report["max_error"])
        console.print()
    if any("facts" not in act for question in questions.values() for act in question["review"]):
        console.print("--show-facts prints the patient text behind those acts.", style="dim")
    if chats and (single := [name for name in questions if name in default_questions.OF_A_MESSAGE]):
        console.print(
            f"Only a single message can act on {' or '.join(single)}. To ask of each chat's "
            "opening message, pass --first-turns 1.",
            style="dim",
        )
    if "sufficient" in questions:
        console.print(
            'sufficient counts the turns held by a certified "no". A hold saves a call only if '
            'your agent has a separate "enough?" call, or can ask its next question without one.',
            style="dim",
        )
    console.print(
        "No labels were read, so the error on your cases is not measured. The bound is for cases "
        "like the certified ones.",
        style="dim",
    )


def _show_question(question: dict[str, Any], max_error: float) -> None:
    console = plain_console()
    [level] = (level for level in question["levels"] if level["max_error"] == max_error)
    reasons = Table.grid(Column(justify="right", min_width=6), "", "", padding=(0, 2))
    for reason, count in sorted(level["escalated"].items(), key=lambda pair: -pair[1]):
        reasons.add_row(f"{count:,}", reason, Text(_MEANINGS.get(reason, ""), "dim"))
    console.print(reasons)
    if not level["avoided"]:
        saving = [each["max_error"] for each in question["levels"] if each["avoided"]]
        hint = f" To review its acts, pass --max-error {saving[0]:g}." if saving else ""
        console.print(f"  The gate saves nothing here.{hint}")
    if question["review"]:
        console.print("  Acts to review, the least sure first:")
    for act in question["review"]:
        place = f"  {printable(act['id'])}, turn {act['turn']}: "
        console.print(Text.assemble(place, (act["choice"], "green"), f"  p_act {act['p_act']:.2f}"))
        if facts := printable(" ".join(act.get("facts", ()))):
            excerpt = Table.grid(Column(width=4), Column(overflow="fold"))
            excerpt.add_row("", Text(facts[:_EXCERPT] + "..." * (len(facts) > _EXCERPT), "dim"))
            console.print(excerpt)
