"""The sets that `clingate fit` is measured on, as the files that a user would have."""

import random
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from clingate_lab import messages
from clingate_tools.datasets import sources, splits

_INJURIES = {"Road Traffic", "Homicide", "Falls", "Suicide", "Fires", "Drowning", "Poisonings"}
_INJURIES |= {"Other Injuries", "Bite of Venomous Animal"}


class Line(NamedTuple):
    text: str
    label: str
    case: str


# The lines to fit on, and the lines of other cases to test on.
Split = tuple[list[Line], list[Line]]


def gretel(data: Path) -> Split:
    """Lay complaints, with 22 diagnoses. The tested ones are the committed `test` split."""
    parts: Split = [], []
    for row in sources.gretel(data):
        parts[splits.committed()[row.id].split == "test"].append(
            Line(row.text, row.label, row.text)
        )
    return parts


def portal(_: Path) -> Split:
    """Model-written messages to a clinic, each with its best of nine intents. 240 are fitted on."""
    lines = [Line(m.text, m.intent[0], m.text) for m in messages.written(messages.HELD_OUT)]
    return split(lines, 1 - 240 / len(lines))


def phenopackets(data: Path) -> list[Line]:
    """Findings present, for the 118 diseases with 20 patients or more. A paper is one case."""
    patients = sources.json_lines(data / "open/phenopackets/phenopackets.jsonl.gz")
    counts = Counter(patient["diseases"][0]["label"] for patient in patients)
    return [
        Line("\n".join(f"{name}." for _, name in p["present"]), label, p["pmid"])
        for p in patients
        if p["present"] and counts[label := p["diseases"][0]["label"]] >= 20
    ]


def autopsies(data: Path) -> list[dict[str, str]]:
    """Relatives' accounts of a death, under `text`, with 34 causes."""
    return [
        row | {"text": text}
        for row in sources.csv_rows(data / "evaluation-only/phmrc-adult/redacted_adult.csv")
        if (text := row["open_response"].replace("_x000D_", "").strip())
    ]


def causes(data: Path, count: int) -> list[Line]:
    rows = random.Random(0).sample(autopsies(data), count)
    return [Line(row["text"], row["gs_text34"], row["newid"]) for row in rows]


def injuries(data: Path) -> list[Line]:
    """A yes/no question, which has a confident answer for any text at all."""
    return [c._replace(label="yes" if c.label in _INJURIES else "no") for c in causes(data, 3000)]


def split(lines: list[Line], held_out: float = 0.25) -> Split:
    cases = sorted({line.case for line in lines})
    tested = set(random.Random(0).sample(cases, round(held_out * len(cases))))
    return [x for x in lines if x.case not in tested], [x for x in lines if x.case in tested]


SETS: dict[str, Callable[[Path], Split]] = {
    "portal": portal,
    "gretel-symptoms": gretel,
    "phenopackets": lambda data: split(phenopackets(data)),
    "phmrc-adult": lambda data: split(causes(data, 4000)),
}
