"""Puts each node to the gate, and writes the files from which a trial fits them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from clingate import Gate, GateUnavailableError, Noul, Reason, TooLargeError
from clingate_agents.adjudication.tree import DECEASED, NOT_DECEASED, Tree
from clingate_agents.private import write_private
from clingate_agents.records.rows import read_rows

_LABELS = {"id": ("patient_id", "patient", "subject_id", "id"), "cause": ("cause", "label")}


@dataclass(frozen=True)
class GateAnswer:
    """`reason` is None if no gate was asked. `choice` is set only if the gate acts."""

    reason: str | None = None
    choice: Literal["yes", "no"] | None = None
    p_act: float | None = None


def ask_gate(
    gate: Gate | None, state: str, tree: Tree, max_error: float | None, timeout: float
) -> dict[str, GateAnswer]:
    """Every node in one request. A bundle that was fitted to the same words answers for it."""
    if gate is None or not state:
        return dict.fromkeys(tree.nodes, GateAnswer())
    asks = {name: Noul(node.question) for name, node in tree.nodes.items()}
    try:
        decision = gate.decide(state, asks, max_error=max_error, timeout=timeout)
    except GateUnavailableError:
        return dict.fromkeys(tree.nodes, GateAnswer(Reason.GATE_UNAVAILABLE.name))
    except TooLargeError:
        return dict.fromkeys(tree.nodes, GateAnswer(Reason.TOO_LARGE.name))
    found = dict.fromkeys(tree.nodes, GateAnswer(decision.reason.name))
    for name, answer in decision.answers.items():
        # A question that was not fitted as retrospective takes a death for an emergency.
        if answer.reason in (Reason.EMERGENCY, Reason.UNCERTIFIED):
            found[name] = GateAnswer(Reason.UNCERTIFIED.name)
        else:
            choice: Literal["yes", "no"] = "yes" if answer.choice == "yes" else "no"
            found[name] = GateAnswer(
                answer.reason.name, choice if answer.act else None, answer.p_act
            )
    return found


def read_labels(path: Path, tree: Tree) -> dict[str, str]:
    """The committee's cause for each patient, from a table with the columns `id` and `cause`."""
    causes = tree.answers
    labels: dict[str, str] = {}
    for row in read_rows(Path(path), _LABELS, ["id", "cause"]):
        cause = "_".join(row.text("cause", required=True).lower().split())
        if cause not in causes:
            raise row.error(f"`cause` must be one of: {', '.join(causes)}.")
        if labels.setdefault(row.text("id", required=True), cause) != cause:
            raise row.error("this patient has another cause in an earlier row. Keep one.")
    return labels


def write_examples(
    cases: Iterable[tuple[str, str, Iterable[str]]], tree: Tree, folder: Path
) -> Mapping[str, Path]:
    """A file for each node. A case is its state, its cause, and the nodes that code answers.

    A node's file holds only the cases on which the gate's answer would be used.
    """
    rows: dict[str, list[str]] = {name: [] for name in tree.nodes}
    for state, cause, decided in cases:
        reached = [DECEASED] if cause == NOT_DECEASED else tree.nodes.keys() - {*decided}
        for name in reached if state else ():
            yes = cause != NOT_DECEASED if name == DECEASED else cause == name
            rows[name].append(json.dumps({"text": state, "label": "yes" if yes else "no"}) + "\n")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    paths = {name: folder / f"{name}.jsonl" for name in rows}
    for name, path in paths.items():
        write_private(path, "".join(rows[name]))
    return paths
