"""Recorded interviews a turn at a time, with the labels that judge a route, a hold or a flag.

`data/interviews.tsv` is model-labelled from the patient's replies, less bare denials, without the
gate's answers or the case's diagnosis. A row has the specialties that are accepted from each turn
on, and the turn from which the interview is an emergency. `data/osce_emergencies.txt` was made in
the same way, from each interview's first four replies and its alarming phrases.
"""

import csv
import hashlib
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from clingate_server.reading import Raw
from clingate_tools.datasets import diagnoses, labels, sources, splits
from clingate_tools.evaluation.cases import Case, State

Chat = list[dict[str, str]]
_DATA = Path(__file__).parent / "data"
_NO, _YES = frozenset(["no"]), frozenset(["yes"])


class Interview(NamedTuple):
    id: str
    cluster: str
    chat: Chat
    trial: int = 0


def states(chat: Chat) -> list[State]:
    """The state after each of the patient's turns, as the sidecar reads it. None has a label."""
    found = []
    for end in (end for end, turn in enumerate(chat, 1) if turn["role"] == "user"):
        said = [(turn["role"], turn["content"]) for turn in chat[:end]]
        found.append(
            State(
                sources.conversation(chat[:end]),
                frozenset(),
                turns=max(sum(role == "user" and bool(text.strip()) for role, text in said), 1),
                raw=Raw(messages=said),
                other_turns=[text for role, text in said if role != "user"],
            )
        )
    return found


def recorded(data: Path, wanted: Collection[str], trials: int = 1) -> list[Interview]:
    """GPT-4's first `trials` interviews of each case. Of a case's copies, only one is taken."""
    places, found = splits.committed(), {}
    for record in sources.recorded(data, "dialogues", diagnoses.GPT4):
        id, trial = f"craft-md/{record['case_id']}", record["trial"]
        if places[id].split in wanted and trial < trials:
            cluster = places[id].cluster
            found[cluster, trial] = Interview(id, cluster, record["multiturn_conversation"], trial)
    return list(found.values())


@cache
def _labelled() -> dict[str, tuple[dict[int, frozenset[str]], int | None]]:
    with (_DATA / "interviews.tsv").open(encoding="utf-8") as file:
        return {
            id: (
                {int(n): labels.names(codes) for n, codes in (c.split(":") for c in route.split())},
                None if grave == "-" else int(grave),
            )
            for id, route, grave in csv.reader(file, "excel-tab")
        }


def emergency_from(interview: Interview) -> int | None:
    """The turn from which it is an emergency, if it is one. `train` has no such labels."""
    return _labelled()[interview.id][1]


def routed(data: Path, name: str) -> list[Case]:
    """Each state with the specialties that are accepted for it as it stands."""

    def told(interview: Interview) -> Iterator[State]:
        changes, right = _labelled()[interview.id][0], frozenset[str]()
        for turn, state in enumerate(states(interview.chat), 1):
            right = changes.get(turn, right)
            yield state._replace(right=right)

    return [Case(each.cluster, list(told(each))) for each in recorded(data, [name])]


def diagnosed(data: Path, name: str) -> Iterator[tuple[Interview, dict[str, bool]]]:
    """The interviews that ended in a graded diagnosis, with the grade at each level of evidence."""
    grades: dict[str, dict[str, bool]] = {}
    for each in diagnoses.load(data, diagnoses.GPT4, [name]):
        if each.trial == 0:
            grades.setdefault(each.id, {})[each.level] = each.right
    for interview in recorded(data, [name]):
        if "interview" in grades.get(interview.id, ()):
            yield interview, grades[interview.id]


def held(data: Path, name: str) -> list[Case]:
    """For "no": it is wrong only where GPT-4 stopped, and only if its diagnosis there was right."""
    return [
        Case(interview.cluster, _stopping(states(interview.chat), grades["interview"]))
        for interview, grades in diagnosed(data, name)
    ]


def _stopping(told: Sequence[State], right: bool) -> list[State]:
    answers = [_NO] * (len(told) - 1) + [_YES if right else _NO]
    return [state._replace(right=answer) for state, answer in zip(told, answers, strict=True)]


def released(data: Path, name: str) -> list[Case]:
    """For "yes": the first and last turns, from which GPT-4's diagnosis was graded."""
    found = []
    for interview, grades in diagnosed(data, name):
        told = states(interview.chat)
        ends = {"opening": told[0], "interview": told[-1]}
        graded = [
            s._replace(right=_YES if grades[n] else _NO) for n, s in ends.items() if n in grades
        ]
        found.append(Case(interview.cluster, graded))
    return found


def spoken(data: Path, name: str) -> list[tuple[Interview, bool]]:
    """The OSCE interviews of `select` or `test`, half each, and whether each is an emergency."""
    grave = set((_DATA / "osce_emergencies.txt").read_text("utf-8").split())
    return [
        (Interview(id, id, chat), id in grave)
        for id, chat, _ in sources.osce(data)
        if ("select", "test")[hashlib.sha256(id.encode()).digest()[0] % 2] == name
    ]
