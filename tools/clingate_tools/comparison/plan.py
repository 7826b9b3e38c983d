"""Turns the arms that a user names into their answers."""

from collections.abc import Callable, Sequence
from pathlib import Path

from clingate_tools.comparison import recorded
from clingate_tools.comparison.arm import Arm, cascade
from clingate_tools.comparison.cases import Case

LIVE = ("gate", "llm-batch", "llm-single", "gate+llm-batch", "gate+llm-single")

_NOT_HELD_OUT = (
    "NOT HELD OUT. The shipped gate was trained on these patients, so its figures are optimistic. "
    "Give out-of-fold predictions as an arm instead."
)


class Plan:
    """Reads and checks every arm before any is run, so that a mistake costs no LLM call."""

    def __init__(self, specs: Sequence[str], cases: list[Case], max_error: float) -> None:
        self.cases = cases
        self.names = [spec.partition("=")[0] for spec in specs]
        if len(set(self.names)) < len(specs):
            raise ValueError("An arm is named twice. Give each its own name.")
        self._recorded: dict[str, Arm] = {}
        for name, _, file in (spec.partition("=") for spec in specs if "=" in spec):
            if not name or "+" in name or name in (*LIVE, "gpt4"):
                raise ValueError(f"{file} needs a name of its own, with no +, as in mine={file}.")
            self._recorded[name] = recorded.predictions(Path(file), cases, max_error)
        parts = dict.fromkeys(
            part for name in self.names for part in ([name] if name in LIVE else name.split("+", 1))
        )
        if "gpt4" in parts:
            self._recorded["gpt4"] = recorded.gpt4(cases)
        self.live = [part for part in parts if part not in self._recorded]
        if unknown := [part for part in self.live if part not in LIVE]:
            raise ValueError(
                f"{unknown[0]} is not an arm. Use {', '.join(LIVE)}, gpt4, NAME=FILE or FIRST+THEN."
            )
        gates = {"gate", *(name for name, arm in self._recorded.items() if arm.acts is not None)}
        for first, joined, _ in (name.partition("+") for name in self.names):
            if joined and first not in gates:
                raise ValueError(f"{first} cannot come first: it needs a column `act`.")

    def answers(self, run: Callable[[str], Arm]) -> dict[str, Arm]:
        """`run` gives the answers of one of `live`."""
        known = self._recorded | {name: run(name) for name in self.live}
        trained_on = any(case.gpt4 or case.patient.startswith("sigir-") for case in self.cases)
        arms = {}
        for name in self.names:
            first, _, then = name.partition("+")
            arms[name] = known.get(name) or cascade(known[first], known[then], self.cases)
            if then and name not in known:
                arms[name].notes += known[then].notes if then not in self.names else []
            if first == "gate" and trained_on:
                arms[name].notes.insert(0, _NOT_HELD_OUT)
        return arms
