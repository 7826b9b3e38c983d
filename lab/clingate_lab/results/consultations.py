"""Counts the LLM calls in CRAFT-MD's recorded GPT-4 interviews, with and without the gate."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from clingate_lab.markdown import markdown, shown
from clingate_lab.results.acts import acts
from clingate_lab.results.run import SPLIT, Parts, Run
from clingate_server.question import DEFAULT_MAX_ERROR
from clingate_server.reading import Given
from clingate_server.vetoes.domain import REPLY_WORDS
from clingate_tools.bench.measure import paired
from clingate_tools.datasets import held_out, interviews
from clingate_tools.evaluation.answers import Answers, ask
from clingate_tools.evaluation.cases import Case, State
from clingate_tools.evaluation.intervals import Array, error_rate, share
from clingate_tools.evaluation.report import Cell, Table

MAX_HOLDS = 5
_UNCAPPED = 1000


class Course(NamedTuple):
    """What a policy did in one interview."""

    held: list[bool]
    routed: bool = False


class Policy(NamedTuple):
    # Whether it would hold each state, given the gate's answers and the words in the longest turn.
    wants: Callable[[Answers, Array], Array]
    max_holds: int = MAX_HOLDS
    max_error: float = DEFAULT_MAX_ERROR
    routes: bool = False


def _gate(max_error: float, max_holds: int = MAX_HOLDS) -> Policy:
    return Policy(lambda a, _: a.acting(max_error) & (a.choice == 0), max_holds, max_error, True)


def _early(answers: Answers) -> Array:
    return np.arange(len(answers)) - np.searchsorted(answers.run, answers.run) < MAX_HOLDS


_POLICIES = {
    "The gate, at the defaults": _gate(0.10),
    "The gate, with no `max_holds`": _gate(0.10, _UNCAPPED),
    "The gate, at 0.05": _gate(0.05),
    "Hold five turns": Policy(lambda a, _: _early(a)),
    f"The same, until one has over {REPLY_WORDS} words": Policy(
        lambda a, words: _early(a) & (words <= REPLY_WORDS)
    ),
    "The same, if the emergency check clears it": Policy(
        lambda a, words: _early(a) & (words <= REPLY_WORDS) & np.equal(a.emergency, False)
    ),
}


def capped(wanted: Sequence[bool], facts: Sequence[int], max_holds: int) -> list[bool]:
    """As `wrap` holds: up to `max_holds` times, and only at a turn that adds a fact."""
    held: list[bool] = []
    for wants, count, before in zip(wanted, facts, [0, *facts], strict=False):
        held.append(bool(wants and count > before and sum(held) < max_holds))
    return held


def calls(course: Course) -> dict[str, int]:
    """A hold where the recording ends costs a turn that was not recorded. One is counted."""
    extra, held, routing = course.held[-1], sum(course.held), int(not course.routed)
    asked = len(course.held) + extra
    closed = asked - held + routing
    return {"all": closed + asked, "routing_and_enough": closed}


def avoided(courses: Sequence[Course]) -> dict[str, Cell]:
    def saving(kind: str) -> str:
        made = [calls(course)[kind] for course in courses]
        ungated = [calls(Course([False] * len(course.held)))[kind] for course in courses]
        return shown(paired(lambda a, b: 1 - a.sum() / b.sum(), made, ungated), ".0%")

    return {
        'Routing and "enough?" calls avoided': saving("routing_and_enough"),
        "All calls, if an LLM still asks each question": saving("all"),
    }


def mistakes(
    courses: Sequence[Course],
    right: Sequence[bool | None],
    grave: Sequence[int | None],
    max_error: float,
) -> dict[str, Cell]:
    """Each interview's last diagnosis is `right`, if graded. It may be `grave` from a turn on."""
    graded = [(c, r) for c, r in zip(courses, right, strict=True) if r is not None and any(c.held)]
    wrong = np.array([course.held[-1] and was_right for course, was_right in graded], bool)
    delayed = np.array([any(c.held[n - 1 :]) for c, n in zip(courses, grave, strict=True) if n])
    return {
        "Held interviews with a wrong hold": error_rate(wrong, np.arange(len(wrong)), max_error),
        "Emergencies held": share(delayed, np.arange(len(delayed))),
    }


def _words(cases: Sequence[Case]) -> Array:
    def longest(state: State) -> int:
        return Given(state.facts, state.turns, raw=state.raw).longest_turn

    return np.array([longest(state) for case in cases for state in case.states])


def _routes(run: Run, cases: Sequence[Case], routed: Answers) -> Table:
    final = held_out.final_specialties(run.data)
    options = routed.question.options
    right = np.array([[o in final[cases[n].id] for o in options] for n in routed.run])
    table: Table = {}
    for level in (DEFAULT_MAX_ERROR, 0.20):
        rows = np.flatnonzero(routed.acting(level))
        first = rows[np.unique(routed.run[rows], return_index=True)[1]]
        missed = ~right[first, routed.choice[first]]
        table[f"{level:.2f}"] = {
            **acts(routed, level),
            "Not the final diagnosis's specialty": share(missed, routed.case[first]),
        }
    return table


def measure(run: Run) -> Parts:
    pairs = zip(
        interviews.recorded(run.data, [SPLIT]), interviews.routed(run.data, SPLIT), strict=True
    )
    recorded, cases = map(list, zip(*run.some(pairs), strict=True))
    grades = {each.id: its["interview"] for each, its in interviews.diagnosed(run.data, SPLIT)}
    right = [grades.get(each.id) for each in recorded]
    grave = [interviews.emergency_from(each) for each in recorded]
    enough, routed = (ask(run.model, name, cases) for name in ("sufficient", "specialty"))
    whole = [
        Case(case.id, [state])
        for case in run.some(held_out.accounts(run.data, SPLIT))
        for state in case.states
    ]
    accounts = ask(run.model, "sufficient", whole)
    savings: Table = {}
    errors: Table = {}
    for name, policy in _POLICIES.items():
        wanted = policy.wants(enough, _words(cases))
        routes = routed.run[routed.acting(policy.max_error)] if policy.routes else ()
        courses = [
            Course(capped([*wanted[its]], [*enough.size[its, 0]], policy.max_holds), n in routes)
            for n in range(len(cases))
            for its in [enough.run == n]
        ]
        savings[name] = avoided(courses)
        errors[name] = mistakes(courses, right, grave, policy.max_error) | {
            "Complete accounts held": share(policy.wants(accounts, _words(whole)), accounts.case)
        }
    return {
        "count": f"{len(cases):,}",
        "graded": f"{sum(each is not None for each in right):,}",
        "grave": f"{sum(each is not None for each in grave):,}",
        "turns": f"{np.mean([len(case.states) for case in cases]):.1f}",
        "accounts": f"{len(whole):,}",
        "diagnosed": shown(share(accounts.right[:, 1], accounts.case)),
        "cleared": shown(share(np.equal(enough.emergency, False), enough.case)),
        "savings": markdown("", savings),
        "mistakes": markdown("", errors),
        "routes": markdown("`max_error`", _routes(run, cases, routed)),
    }
