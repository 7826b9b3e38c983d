"""The labelled pairs of a patient and a criterion."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from clingate_text import Fact, split

DATA = Path(__file__).with_name("data")
# Rules and features were written from the rows of this many patients, the first by `in_hash_order`.
READ_PATIENTS = 20

_LABELS = {
    "included": "met",
    "excluded": "met",
    "not included": "not_met",
    "not excluded": "not_met",
    "not enough information": "insufficient",
    "not applicable": "not_applicable",
}
_LETTERS = {"M": "met", "N": "not_met", "U": "insufficient", "A": "not_applicable"}


class Example(NamedTuple):
    patient: str
    facts: tuple[Fact, ...]
    question: str
    criterion: str
    label: str
    # The rest only where physicians gave the label.
    id: int = -1
    trial: str = ""
    llm: str = ""
    # The source's number for the sentence that each fact came from, and those the physicians cited.
    sentences: tuple[int, ...] = ()
    cited: frozenset[int] = frozenset()


def annotated(data: Path) -> list[Example]:
    """TrialGPT's criterion annotations."""
    examples = []
    for row in json.loads(_read(data, "trialgpt-criteria/annotations.json")):
        if not row["criterion_text"]:
            continue
        lines = re.split(r"(?m)^\d+\. ", row["note"])[1:]
        facts = {fact: number for number, line in enumerate(lines) for fact in split(line)}
        examples.append(
            Example(
                row["patient_id"],
                tuple(facts),
                row["criterion_type"],
                row["criterion_text"],
                _LABELS[row["expert_eligibility"]],
                row["annotation_id"],
                row["trial_id"],
                _LABELS[row["gpt4_eligibility"]],
                tuple(facts.values()),
                frozenset(json.loads(row["expert_sentences"])),
            )
        )
    return examples


def model_labelled(data: Path) -> list[Example]:
    """Model-written criteria for TREC's patients, none of whom is among the annotated ones."""
    notes = {}
    for year in (2021, 2022):
        for line in _read(data, f"trec-patients/trec_{year}/queries.jsonl").splitlines():
            note = json.loads(line)
            notes[note["_id"]] = note["text"]
    examples = []
    for block in (DATA / "model_labelled.txt").read_text("utf-8").split("\n@ ")[1:]:
        header, *lines = block.splitlines()
        patient, _, added = header.partition(" ")
        facts = tuple(split(notes[patient], [added]))
        for line in lines:
            question = "inclusion" if line[0] == "i" else "exclusion"
            examples.append(Example(patient, facts, question, line[3:], _LETTERS[line[1]]))
    return examples


def in_hash_order(patients: Iterable[str], salt: str = "clingate-criteria") -> list[str]:
    return sorted(set(patients), key=lambda p: hashlib.sha256(f"{salt}:{p}".encode()).digest())


def _read(data: Path, name: str) -> str:
    file = data / "open" / name
    if not file.is_file():
        raise ValueError(f"{file} is missing. Give --data the folder that holds open/.")
    return file.read_text("utf-8-sig")
