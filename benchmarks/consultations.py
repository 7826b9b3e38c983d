"""Counts the LLM calls in CRAFT-MD's recorded GPT-4 interviews, with and without the gate.

    python benchmarks/consultations.py --data DATA --json consultations.json

docs/doctor.md gives the method.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from rich import box
from rich.console import Console
from rich.table import Table
from scipy.stats import binomtest

from clingate import Gate
from clingate_tools.bench.measure import bootstrap
from clingate_tools.cli.writable import check_writable
from clingate_tools.connect import open_gate
from clingate_tools.datasets import diagnoses, held_out, sources, splits
from clingate_tools.evaluation.certify import Trials
from clingate_tools.replay import State, outcomes, turns

MAX_ERRORS = (0.10, 0.15, 0.20)
MAX_HOLDS = 5
TARGET = 1 / 3
SHAPES = ("one call a turn", "separate enough?")


@dataclass(frozen=True)
class Interview:
    """`diagnosed` says, for the turns that were graded, whether GPT-4 was right there."""

    states: list[State]
    fact_counts: list[int]
    specialties: frozenset[str]
    diagnosed: dict[int, bool]


class Run(NamedTuple):
    """What a policy did in one interview. `route` is its first act, if it had one."""

    held: list[bool]
    route: str | None = None
    emergency: bool = False


def load(gate: Gate, data: Path, split: str, limit: int | None) -> list[Interview]:
    places = splits.committed()
    specialties = {case.id: case.states[-1].right for case in held_out.interviews(data, split)}
    graded = diagnoses.load(data, diagnoses.GPT4, [split])
    right = {(each.id, each.level): each.right for each in graded if each.trial == 0}
    # Copies of a case share a cluster, and count once.
    records = {
        places[id].cluster: (id, record["multiturn_conversation"])
        for record in sources.recorded(data, "dialogues", diagnoses.GPT4)
        if places[id := f"craft-md/{record['case_id']}"].split == split and record["trial"] == 0
    }
    interviews = []
    for cluster, (id, chat) in list(records.items())[:limit]:
        states = turns(chat)
        levels = {0: "opening", len(states) - 1: "interview"}
        diagnosed = {turn: right[id, name] for turn, name in levels.items() if (id, name) in right}
        counts = [gate.decide(state, "sufficient").fact_count for state in states]
        interviews.append(Interview(states, counts, specialties[cluster], diagnosed))
    return interviews


def gated(gate: Gate, case: Interview, max_error: float) -> Run:
    holds = list(outcomes(gate, "sufficient", case.states, max_error, MAX_HOLDS))
    routes = outcomes(gate, "specialty", case.states, max_error, MAX_HOLDS)
    acts = (each.decision.answers["specialty"].choice for each in routes if each.action == "answer")
    emergency = any(each.decision.emergency for each in holds)
    return Run([each.action == "hold" for each in holds], next(acts, None), emergency)


def counted(case: Interview, most: int) -> Run:
    """Holds while there are at most `most` facts. It cannot route, or see an emergency."""
    return Run([turn < MAX_HOLDS and n <= most for turn, n in enumerate(case.fact_counts)])


def choose_count(cases: Sequence[Interview], max_error: float) -> int:
    """The largest count whose first and last graded holds are each within max_error as observed.

    The gate has to pass a significance test on the same two, so this favours the rule.
    """
    rows = [
        [(1 / max(case.fact_counts[turn], 1), right) for turn, right in case.diagnosed.items()]
        for case in cases
    ]
    trials = Trials.of([row for row in rows if row])

    def passes(most: int) -> bool:
        counts = trials.first(1 / most), trials.last(1 / most)
        return all(count.wrong <= max_error * count.acts for count in counts)

    longest = max(case.fact_counts[-1] for case in cases)
    return max(filter(passes, range(1, longest + 1)), default=0)


def calls(run: Run, shape: str) -> dict[str, int]:
    """A hold where the recording ends costs a turn that was not recorded. One is counted."""
    extra, held, routing = run.held[-1], sum(run.held), int(run.route is None)
    asked = len(run.held) + extra
    if shape == "one call a turn":  # a held turn's question comes from a small model
        large, small, closed = asked - held + routing, held, routing
    else:
        closed = asked - held + routing
        large, small = closed + asked, 0
    return {"large": large, "small": small, "all": large + small, "routing_and_enough": closed}


def error(wrong: Sequence[bool], max_error: float) -> dict[str, Any]:
    """Of one act for each case, so the binomial's exact interval applies."""
    counts = {"acts": len(wrong), "wrong": sum(wrong)}
    if not wrong:
        return counts
    low, high = binomtest(sum(wrong), len(wrong)).proportion_ci()
    above = binomtest(sum(wrong), len(wrong), max_error, "greater").pvalue < 0.05
    rate = {"value": sum(wrong) / len(wrong), "low": low, "high": high}
    return counts | rate | {"within_bound": not above}


def summarise(cases: Sequence[Interview], runs: Sequence[Run], max_error: float) -> dict[str, Any]:
    pairs = list(zip(cases, runs, strict=True))
    shapes = {}
    for shape in SHAPES:
        made = [calls(run, shape) for run in runs]
        ungated = [calls(Run([False] * len(run.held)), shape) for run in runs]
        shapes[shape] = {
            "calls_a_case": {kind: mean([each[kind] for each in made]) for kind in made[0]},
            "share_avoided": {
                kind: avoided([each[kind] for each in made], [each[kind] for each in ungated])
                for kind in ("large", "all", "routing_and_enough")
            },
        }

    def wrong_holds(*, opening: bool) -> list[bool]:
        return [
            right
            for case, run in pairs
            for turn, right in case.diagnosed.items()
            if run.held[turn] and (turn == 0) == opening
        ]

    misrouted = [run.route not in case.specialties for case, run in pairs if run.route]
    graded_holds = wrong_holds(opening=True), wrong_holds(opening=False)
    holds = sum(sum(run.held) for run in runs)
    return {
        "shapes": shapes,
        "extra_turns": mean([run.held[-1] for run in runs]),
        "flagged_as_emergency": mean([run.emergency for run in runs]),
        "holds": holds,
        "ungraded_holds": holds - sum(map(len, graded_holds)),
        "errors": {
            "routing": error(misrouted, max_error),
            "hold at the opening": error(graded_holds[0], max_error),
            "hold at the end": error(graded_holds[1], max_error),
        },
    }


def mean(values: Sequence[float]) -> dict[str, Any]:
    return bootstrap(np.mean, [*map(float, values)])._asdict()


def avoided(made: Sequence[int], ungated: Sequence[int]) -> dict[str, Any]:
    return bootstrap(lambda a, b: 1 - a.sum() / b.sum(), made, ungated)._asdict()


def measure(gate: Gate, data: Path, split: str, limit: int | None) -> dict[str, Any]:
    cases = load(gate, data, split, limit)
    select = cases if split == "select" else load(gate, data, "select", limit)
    ungated = [Run([False] * len(case.states)) for case in cases]
    arms = {"ungated": summarise(cases, ungated, 0)}
    for level in MAX_ERRORS:
        runs = [gated(gate, case, level) for case in cases]
        arms[f"gate {level:.2f}"] = summarise(cases, runs, level)
        most = choose_count(select, level)
        runs = [counted(case, most) for case in cases]
        arms[f"count {level:.2f}"] = summarise(cases, runs, level) | {"most_facts": most}
    bundle = gate.info().bundle_hash
    return {"split": split, "cases": len(cases), "bundle_hash": bundle, "arms": arms}


def show(report: dict[str, Any]) -> None:
    def cell(figure: dict[str, Any], form: str) -> str:
        value, low, high = (format(figure[key], form) for key in ("value", "low", "high"))
        return f"{value} [{low}, {high}]"

    def error_cell(figure: dict[str, Any]) -> str:
        if not figure["acts"]:
            return "no acts"
        above = "" if figure["within_bound"] else " ABOVE THE BOUND"
        return f"{figure['wrong']}/{figure['acts']} = {cell(figure, '.0%')}{above}"

    console, arms = Console(markup=False, highlight=False, width=150), report["arms"]
    console.print(f"{report['cases']} interviews of the {report['split']} split, 95% intervals")
    for shape in SHAPES:
        headers = "large calls a case", "small calls", "large avoided", "all avoided"
        closed = f"routing and enough? avoided (target {TARGET:.0%})"
        table = Table(shape, *headers, closed, box=box.MARKDOWN)
        for name, arm in arms.items():
            made, shares = arm["shapes"][shape].values()
            cells = (cell(share, ".0%") for share in shares.values())
            table.add_row(name, cell(made["large"], ".1f"), cell(made["small"], ".1f"), *cells)
        console.print(table)
    columns = *arms["ungated"]["errors"], "ungraded holds", "extra turns a case"
    table = Table("wrong acts", *columns, box=box.MARKDOWN)
    for name, arm in list(arms.items())[1:]:
        name += f" (to {arm['most_facts']} facts)" if "most_facts" in arm else ""
        errors = map(error_cell, arm["errors"].values())
        ungraded = f"{arm['ungraded_holds']} of {arm['holds']}"
        table.add_row(name, *errors, ungraded, cell(arm["extra_turns"], ".2f"))
    console.print(table)
    flagged = cell(arms[f"gate {MAX_ERRORS[0]:.2f}"]["flagged_as_emergency"], ".0%")
    console.print(f"Flagged as a possible emergency at some turn: {flagged} of interviews")


def main(
    data: Annotated[Path, typer.Option(envvar="CLINGATE_DATA", exists=True, file_okay=False)],
    split: Annotated[str, typer.Option(help="select, certify or test.")] = "test",
    json_file: Annotated[Path | None, typer.Option("--json", help="Also write JSON here.")] = None,
    limit: Annotated[int | None, typer.Option(min=10, help="Only the first cases.")] = None,
    address: Annotated[str | None, typer.Option(help="A running gate.")] = None,
) -> None:
    """Count the LLM calls in recorded interviews, with and without the gate."""
    if split not in splits.SPLITS[1:]:
        raise typer.BadParameter("Give select, certify or test.", param_hint="--split")
    if json_file:
        check_writable(json_file)
    with open_gate(address) as gate:
        report = measure(gate, data, split, limit)
    show(report)
    if json_file:
        json_file.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
