"""`fit --ask-llm`: its flags, its messages and its file of labels."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from clingate_tools.cli.llm_options import progress
from clingate_tools.cli.terminal import plain_console

if TYPE_CHECKING:
    from clingate_agents import LLM
    from clingate_server.question import Definition
    from clingate_tools.evaluation.labelled import Labelled
    from clingate_tools.fitting.labeller import Cost, Labeller, Prices

_PANEL = "Labelling with your LLM"
AskLlm = Annotated[
    bool,
    Option(
        "--ask-llm",
        help="Send each case to the LLM, and learn its answers to --instructions.",
        rich_help_panel=_PANEL,
    ),
]
Options = Annotated[
    list[str] | None,
    Option(
        "--option",
        metavar="NAME[=MEANING]",
        help="An answer that the LLM may give. Repeat it for each.",
        rich_help_panel=_PANEL,
    ),
]
Estimate = Annotated[
    bool, Option("--estimate", help="Say what it would cost, and stop.", rich_help_panel=_PANEL)
]
SaveLabels = Annotated[
    Path | None,
    Option(
        dir_okay=False,
        help="Write the cases with their labels here, as JSON Lines.",
        rich_help_panel=_PANEL,
    ),
]


def options_of(given: Sequence[str]) -> dict[str, str]:
    from clingate_server.question import MAX_OPTIONS
    from clingate_tools.evaluation.labelled import key

    pairs = [each.partition("=")[::2] for each in given]
    options = {" ".join(name.split()): meaning.strip() for name, meaning in pairs}
    if not (all(options) and 2 <= len(pairs) == len(set(map(key, options))) <= MAX_OPTIONS):
        raise BadParameter(f"give --option for each of 2 to {MAX_OPTIONS} different answers.")
    return options


def announced(
    llm: "LLM",
    question: "Definition",
    rows: Sequence["Labelled"],
    prices: "Prices",
    *,
    as_result: bool,
    as_json: bool,
) -> "Labeller":
    """Prints the estimate: to standard error, unless it is the command's result."""
    from clingate_tools.fitting.labeller import Labeller

    labeller = Labeller(llm, question, rows)
    cost = labeller.estimate()
    kept = len(labeller.cases) - cost.calls
    said = f"The journal has the LLM's answers to {kept:,} cases. " * bool(kept)
    if cost.calls:
        said += f"Estimate: {cost.shown(prices)}. A model that reasons uses more."
        said += "" if prices else " --prices IN OUT gives the price."
    if as_result and as_json:
        said = json.dumps(
            asdict(cost) | {"price": cost.money(prices), "in_journal": kept}, indent=2
        )
    plain_console(stderr=not as_result).print(said.strip(), soft_wrap=True)
    return labeller


def run(
    labeller: "Labeller", workers: int, prices: "Prices", journal: Path
) -> tuple[list["Labelled"], list[str]]:
    """The labelled rows, and notes for the report."""
    from clingate_agents.llm import LLMError

    say = plain_console(stderr=True).print

    def revised(cost: "Cost") -> None:
        say(f"Estimate by the server's own counts: {cost.shown(prices)}.", soft_wrap=True)

    try:
        with progress("Labelling", len(labeller.unasked)) as advance:
            rows, cost = labeller.label(workers, advance, revised)
    except (LLMError, KeyboardInterrupt):
        say(f"The answers so far are in {journal}. The same command resumes.", soft_wrap=True)
        raise
    notes = [f"Labelling took {cost.shown(prices)}."] if cost.calls else []
    if failed := [row for row in rows if not row.label]:
        notes.append(
            f"Cases that the LLM gave no option, which count against every answer: {len(failed):,}."
        )
    return rows, notes


def save(rows: Sequence["Labelled"], path: Path) -> None:
    """As a labelled file. It cannot say that a row is no fair sample, so those are left out."""
    from clingate_agents.private import write_private
    from clingate_tools.fitting.labeller import shown

    lines = (
        {"id": row.id}
        | ({} if row.case.startswith("\0") else {"case": row.case})
        | {**shown(row), "label": row.label}
        for row in rows
        if row.label and row.fair
    )
    write_private(path, "".join(f"{json.dumps(line, ensure_ascii=False)}\n" for line in lines))
