"""Counts the LLM calls in CRAFT-MD's recorded GPT-4 interviews, with and without the gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clingate import Gate
from clingate_lab.markdown import markdown, shown
from clingate_lab.results.run import SPLIT, Parts, Run
from clingate_tools.bench.measure import paired
from clingate_tools.connect import open_gate
from clingate_tools.datasets import diagnoses, held_out, sources, splits
from clingate_tools.evaluation.certify import Trials
from clingate_tools.evaluation.intervals import error_rate, share
from clingate_tools.evaluation.report import Cell, Table
from clingate_tools.replay import State, outcomes, turns

MAX_ERRORS = (0.10, 0.15, 0.20)
MAX_HOLDS = 5
SHAPES = ("one call a turn", "separate enough?")


@dataclass(frozen=True)
class Interview:
    """`diagnosed` says, for the turns that were graded, whether GPT-4 was right there."""

    states: list[State]
    fact_counts: list[int]
    specialties: frozenset[str]
    diagnosed: dict[int, bool]


class Course(NamedTuple):
    """What a policy did in one interview. `route` is its first act, if it had one."""

    held: list[bool]
    route: str | None = None
    emergency: bool = False


def load(gate: Gate, run: Run, split: str) -> list[Interview]:
    data, places = run.data, splits.committed()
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
    for cluster, (id, chat) in run.some(records.items()):
        states = turns(chat)
        levels = {0: "opening", len(states) - 1: "interview"}
        diagnosed = {turn: right[id, name] for turn, name in levels.items() if (id, name) in right}
        counts = [gate.decide(state, "sufficient").fact_count for state in states]
        interviews.append(Interview(states, counts, specialties[cluster], diagnosed))
    return interviews


def gated(gate: Gate, case: Interview, max_error: float) -> Course:
    holds = list(outcomes(gate, "sufficient", case.states, max_error, MAX_HOLDS))
    routes = outcomes(gate, "specialty", case.states, max_error, MAX_HOLDS)
    acts = (each.decision.answers["specialty"].choice for each in routes if each.action == "answer")
    emergency = any(each.decision.emergency for each in holds)
    return Course([each.action == "hold" for each in holds], next(acts, None), emergency)


def counted(case: Interview, most: int) -> Course:
    """Holds while there are at most `most` facts. It cannot route, or see an emergency."""
    return Course([turn < MAX_HOLDS and n <= most for turn, n in enumerate(case.fact_counts)])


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


def calls(course: Course, shape: str) -> dict[str, int]:
    """A hold where the recording ends costs a turn that was not recorded. One is counted."""
    extra, held, routing = course.held[-1], sum(course.held), int(course.route is None)
    asked = len(course.held) + extra
    if shape == "one call a turn":  # a held turn's question comes from a small model
        large, small, closed = asked - held + routing, held, routing
    else:
        closed = asked - held + routing
        large, small = closed + asked, 0
    return {"large": large, "small": small, "all": large + small, "routing_and_enough": closed}


def avoided(courses: Sequence[Course]) -> dict[str, Cell]:
    def saving(shape: str, kind: str) -> str:
        made = [calls(course, shape)[kind] for course in courses]
        ungated = [calls(Course([False] * len(course.held)), shape)[kind] for course in courses]
        return shown(paired(lambda a, b: 1 - a.sum() / b.sum(), made, ungated), ".0%")

    return {
        "One call a turn: all calls": saving(SHAPES[0], "all"),
        "Its large model's calls": saving(SHAPES[0], "large"),
        'A separate "enough?": all calls': saving(SHAPES[1], "all"),
        'Its routing and "enough?" calls': saving(SHAPES[1], "routing_and_enough"),
    }


def errors(
    cases: Sequence[Interview], courses: Sequence[Course], max_error: float
) -> dict[str, Cell]:
    """A case has at most one act of each kind."""
    pairs = list(zip(cases, courses, strict=True))
    graded = [
        (turn, right)
        for case, course in pairs
        for turn, right in case.diagnosed.items()
        if course.held[turn]
    ]
    wrong = {
        "Wrong routes": [c.route not in case.specialties for case, c in pairs if c.route],
        "Wrong holds at the opening": [right for turn, right in graded if turn == 0],
        "Wrong holds at the end": [right for turn, right in graded if turn],
    }
    holds = sum(sum(course.held) for course in courses)
    return {
        **{n: error_rate(np.array(w), np.arange(len(w)), max_error) for n, w in wrong.items()},
        "Ungraded holds": f"{holds - len(graded):,} of {holds:,}",
    }


def measure(run: Run) -> Parts:
    savings: Table = {}
    mistakes: Table = {}
    with open_gate(None) as gate:
        cases, select = load(gate, run, SPLIT), load(gate, run, "select")
        for level in MAX_ERRORS:
            most, ours = choose_count(select, level), [gated(gate, case, level) for case in cases]
            for name, courses in {
                f"The gate, at {level:.2f}": ours,
                f"Counting to {most} facts, at {level:.2f}": [counted(c, most) for c in cases],
            }.items():
                savings[name], mistakes[name] = avoided(courses), errors(cases, courses, level)
    flagged = np.array([course.emergency for course in ours])
    return {
        "count": f"{len(cases):,}",
        "turns": f"{np.mean([len(case.states) for case in cases]):.1f}",
        "savings": markdown("Calls avoided by", savings),
        "mistakes": markdown("", mistakes),
        "flagged": shown(share(flagged, np.arange(len(cases)))),
    }
