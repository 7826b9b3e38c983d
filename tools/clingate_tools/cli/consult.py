"""`clingate consult`."""

import sys
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.console import Console
from rich.text import Text
from typer import Argument, Option

from clingate import Gate, GateError, TooLargeError, UnreadableError
from clingate_tools.cli.case_file import read_cases
from clingate_tools.cli.llm_options import LlmMaxTokens, LlmModel, LlmTimeout, LlmUrl, open_llm
from clingate_tools.cli.options import Address, Json, MaxError, Models
from clingate_tools.cli.terminal import plain_console, printable
from clingate_tools.connect import open_gate
from clingate_tools.replay import Case

if TYPE_CHECKING:
    from clingate_agents import Consultation, Doctor, Step

_CHECKS = {
    "confirmed": ("The gate confirms it, within its bound for GPT-4's diagnoses.", "green"),
    "rejected": ("REJECTED by the gate: on this evidence it is probably wrong.", "bold red"),
    "unconfirmed": ("Not confirmed: it is the LLM's word alone.", "yellow"),
}


def consult(
    llm_url: LlmUrl,
    llm_model: LlmModel,
    file: Annotated[
        Path | None,
        Argument(exists=True, dir_okay=False, help="Cases to replay. Without it, you are asked."),
    ] = None,
    llm_max_tokens: LlmMaxTokens = None,
    llm_timeout: LlmTimeout = 120,
    max_error: MaxError = 0.10,
    max_holds: Annotated[
        int, Option(min=0, help="How many turns the gate may hold off the diagnosing call.")
    ] = 5,
    max_turns: Annotated[int, Option(min=1, help="How many questions you may be asked.")] = 12,
    address: Address = None,
    model: Models = None,
    json: Json = False,
) -> None:
    """Consult the LLM doctor, or replay a file of cases to it fact by fact."""
    from clingate_agents import Doctor
    from clingate_server.telemetry.export import exporting

    cases = read_cases(file) if file else []
    # With --json, stdout holds nothing else.
    console = plain_console(stderr=json)
    with (
        exporting("clingate-doctor"),
        open_llm(llm_url, llm_model, llm_max_tokens, llm_timeout) as llm,
        open_gate(address, model or ()) as gate,
    ):
        assert llm, "both flags are required"
        gate.info()  # a wrong address is an error now; an outage later only escalates
        facts = [_facts(gate, case) for case in cases]
        gate.on_error = "escalate"
        doctor = Doctor(gate, llm, max_error=max_error, max_holds=max_holds, max_turns=max_turns)
        console.print(
            "Research software, not a medical device. Do not use it for care.", style="dim"
        )
        if not cases:
            _report(_interview(doctor, console), {}, console, json)
        for case, known in zip(cases, facts, strict=True):
            console.rule(Text(printable(case.id)), align="left")
            _report(_replay(doctor, known, console), {"id": case.id}, console, json)


def _facts(gate: Gate, case: Case) -> list[str]:
    try:
        return gate.explain(case.state)
    except (TooLargeError, UnreadableError) as error:
        raise GateError(f"{printable(case.id)}: {error}") from None


def _interview(doctor: "Doctor", console: Console) -> "Consultation":
    def patient(question: str) -> str:
        console.print(Text.assemble(("Doctor: ", "bold cyan"), printable(question)))
        console.print("You: ", style="bold", end="")
        answer = sys.stdin.readline()
        if not (sys.stdin.isatty() and answer):
            console.print(printable(answer))
        return answer

    console.print("An empty line says that you have nothing to add.", style="dim")
    return doctor.consult(patient, lambda step: _show(step, console))


def _replay(doctor: "Doctor", facts: list[str], console: Console) -> "Consultation":
    shown = 0

    def on_step(step: "Step") -> None:
        nonlocal shown
        if step.turn > shown:
            shown = step.turn
            console.print(f"Fact {shown} of {len(facts)}: {printable(facts[shown - 1])}")
        _show(step, console)

    return doctor.consult(facts, on_step)


def _show(step: "Step", console: Console) -> None:
    if step.kind == "emergency":
        console.print("POSSIBLE EMERGENCY. Call your emergency number now.", style="bold red")
        return
    done = {
        "question": "holds off the LLM" if step.by == "gate" else "asks for more",
        "route": f"refers to {printable(step.text)}",
        "advice": "advises",
        "diagnosis": "diagnoses",
        "check": "checks the diagnosis",
    }[step.kind]
    console.print(f"  {'gate' if step.by == 'gate' else 'LLM'} {done} ({step.reason})", style="dim")


def _report(result: "Consultation", named: dict[str, str], console: Console, json: bool) -> None:
    if json:
        print(dumps(named | result.to_dict()), flush=True)
    for title in ("advice", "specialty", "diagnosis"):
        if text := getattr(result, title):
            console.print(Text.assemble((f"{title.title()}: ", "bold"), printable(text)))
    if result.check:
        console.print(Text(*_CHECKS[result.check]))
    if result.turns and result.emergency is None:
        console.print("The gate could not rule out an emergency.", style="yellow")
    calls = f"{result.llm_calls} made, {result.avoided_calls} avoided"
    console.print(f"turns: {result.turns}; LLM calls: {calls}", style="dim")
    if result.error:
        raise GateError(result.error)
