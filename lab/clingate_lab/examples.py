"""A training example, and the outputs that it may have labels for."""

import csv
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from clingate_server.heads.outputs import DOMAINS
from clingate_text import Fact
from clingate_tools.datasets.labels import SPECIALTIES

DATA = Path(__file__).parent / "data"

INTENTS = {
    "sym": "symptom",
    "med": "medication",
    "refill": "refill",
    "res": "results",
    "appt": "appointment",
    "admin": "admin",
    "info": "information",
    "social": "social",
    "off": "off_topic",
}
URGENCIES = {"S": "self_care", "R": "routine", "U": "urgent", "E": "emergency"}
CHOICES: dict[str, tuple[str, ...]] = {
    "specialty": SPECIALTIES,
    "intent": tuple(INTENTS.values()),
    "urgency": tuple(URGENCIES.values()),
    "domain": DOMAINS,
}
# `other_subject`: a second patient, an animal or a retraction. `danger_stated`: a turn that is not
# the patient's says that they are in danger, and does not only ask or advise.
FLAGS = ("emergency", "self_harm", "two_requests", "other_subject", "danger_stated")
# How many of the network's columns each output takes, in order.
OUTPUTS = {name: len(options) for name, options in CHOICES.items()} | dict.fromkeys(FLAGS, 1)


class Label(NamedTuple):
    """The answer is one of `best`, and one of `others` would not be faulted."""

    best: Collection[str]
    others: Collection[str] = ()

    @classmethod
    def listed(cls, accepted: Sequence[str]) -> Self:
        return cls(accepted[:1], accepted[1:])


@dataclass(frozen=True, kw_only=True)
class Example:
    """A state and whichever labels are known for it."""

    source: str
    split: str
    facts: Sequence[Fact]
    cluster: str = ""
    choices: Mapping[str, Label] = field(default_factory=dict)
    # Each is a probability of yes.
    flags: Mapping[str, float] = field(default_factory=dict)

    @property
    def calm(self) -> bool:
        return self.flags.get("emergency", 1) < 0.05

    @property
    def dangers(self) -> dict[str, float]:
        """The labels that harmless words cannot change."""
        return {name: self.flags[name] for name in ("emergency", "self_harm") if name in self.flags}

    def part(self, facts: Sequence[Fact]) -> Self:
        """Some of a case keeps its specialty. What made it an emergency may be left out."""
        choices = {name: v for name, v in self.choices.items() if name in ("specialty", "domain")}
        flags = {name: yes for name, yes in self.flags.items() if yes < 0.05}
        return replace(self, facts=facts, choices=choices, flags=flags)


def table(name: str) -> Iterator[list[str]]:
    """The rows of one of our own files. All of them are model-written or model-labelled."""
    with (DATA / f"{name}.tsv").open(encoding="utf-8") as file:
        yield from csv.reader(file, "excel-tab", quoting=csv.QUOTE_NONE)
