"""The sets that benchmarks/fitting.py measures on, as the rows a user would have."""

import csv
import gzip
import json
import random
from collections import Counter
from pathlib import Path

from clingate_tools.datasets import sources, splits

Row = dict[str, str]
# The rows to fit on, and the rows of other cases to test on.
Split = tuple[list[Row], list[Row]]
PORTAL = Path(__file__).parents[1] / "lab/clingate_lab/data/held_out_portal.txt"
INJURIES = {"Road Traffic", "Homicide", "Falls", "Suicide", "Fires", "Drowning", "Poisonings"}
INJURIES |= {"Other Injuries", "Bite of Venomous Animal"}


def lines(file: Path) -> list[dict]:
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8") as stream:
        return [json.loads(line) for line in stream]


def gretel(data: Path) -> Split:
    """Lay complaints, with 22 diagnoses. The test rows are those of the committed `test` split."""
    train, test = [], []
    for row in sources.gretel(data):
        part = test if splits.committed()[row.id].split == "test" else train
        part.append({"text": row.text, "label": row.label, "case": row.text})
    return train, test


def portal(_: Path) -> Split:
    """Model-written messages to a clinic, each with its best of nine intents. 240 are fitted on."""
    fields = (line.split("|", 4) for line in PORTAL.read_text("utf-8").splitlines())
    rows = [
        {"text": text.replace("\\n", "\n"), "label": intents.split(",")[0], "case": text}
        for intents, *_, text in fields
    ]
    return split(rows, 1 - 240 / len(rows))


def phenopackets(data: Path) -> list[Row]:
    """Findings present, for the 118 diseases with 20 patients or more. A paper is one case."""
    patients = lines(data / "open/phenopackets/phenopackets.jsonl.gz")
    counts = Counter(patient["diseases"][0]["label"] for patient in patients)
    return [
        {
            "text": "\n".join(f"{name}." for _, name in p["present"]),
            "label": label,
            "case": p["pmid"],
        }
        for p in patients
        if p["present"] and counts[label := p["diseases"][0]["label"]] >= 20
    ]


def phmrc(data: Path) -> list[Row]:
    """Relatives' accounts of a death, with 34 causes."""
    with (data / "evaluation-only/phmrc-adult/redacted_adult.csv").open(encoding="utf-8") as stream:
        return [
            {"text": text, "label": row["gs_text34"], "case": row["newid"]}
            for row in csv.DictReader(stream)
            if (text := row["open_response"].replace("_x000D_", "").strip())
        ]


def injuries(data: Path) -> list[Row]:
    """A yes/no question, which has a confident answer for any text at all."""
    rows = random.Random(0).sample(phmrc(data), 3000)
    return [row | {"label": "yes" if row["label"] in INJURIES else "no"} for row in rows]


def split(rows: list[Row], held_out: float = 0.25) -> Split:
    cases = sorted({row["case"] for row in rows})
    tested = set(random.Random(0).sample(cases, round(held_out * len(cases))))
    return [r for r in rows if r["case"] not in tested], [r for r in rows if r["case"] in tested]


SETS = {
    "portal": portal,
    "gretel-symptoms": gretel,
    "phenopackets": lambda data: split(phenopackets(data)),
    "phmrc-adult": lambda data: split(random.Random(0).sample(phmrc(data), 4000)),
}
