"""The labelled pairs of a patient and a criterion."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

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
LETTERS = {"M": "met", "N": "not_met", "U": "insufficient", "A": "not_applicable"}


class Example(NamedTuple):
    patient: str
    facts: tuple[Fact, ...]
    question: str
    criterion: str
    label: str
    # "annotated" by physicians, "written" by a model, or the split of a real pair.
    split: str
    trial: str = ""
    # Whether the record speaks to the criterion, where the labeller said.
    spoken: bool | None = None
    # The rest only where physicians gave the label.
    id: int = -1
    llm: str = ""
    # The source's number for the sentence that each fact came from, and those the physicians cited.
    sentences: tuple[int, ...] = ()
    cited: frozenset[int] = frozenset()


def annotated(data: Path) -> list[Example]:
    """TrialGPT's criterion annotations."""
    examples = []
    for row in json.loads(read(data, "open/trialgpt-criteria/annotations.json")):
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
                "annotated",
                row["trial_id"],
                None,
                row["annotation_id"],
                _LABELS[row["gpt4_eligibility"]],
                tuple(facts.values()),
                frozenset(json.loads(row["expert_sentences"])),
            )
        )
    return examples


def written(data: Path) -> list[Example]:
    """Model-written criteria for TREC's patients, none of whom is among the annotated ones."""
    notes, examples = trec_notes(data), []
    for block in (DATA / "written.txt").read_text("utf-8").split("\n@ ")[1:]:
        header, *lines = block.splitlines()
        patient, _, added = header.partition(" ")
        facts = tuple(split(notes[patient], [added]))
        for line in lines:
            question = "inclusion" if line[0] == "i" else "exclusion"
            examples.append(
                Example(patient, facts, question, line[3:], LETTERS[line[1]], "written")
            )
    return examples


def in_hash_order(patients: Iterable[str], salt: str = "clingate-criteria") -> list[str]:
    return sorted(set(patients), key=lambda p: hashlib.sha256(f"{salt}:{p}".encode()).digest())


def trec_notes(data: Path) -> dict[str, str]:
    names = (f"open/trec-patients/trec_{year}/queries.jsonl" for year in (2021, 2022))
    return {note["_id"]: note["text"] for name in names for note in lines_of(data, name)}


def lines_of(data: Path, name: str) -> Iterator[dict[str, Any]]:
    return map(json.loads, filter(None, read(data, name).split("\n")))


def read(data: Path, name: str) -> str:
    file = data / name
    if not file.is_file():
        raise ValueError(f"{file} is missing. Give --data the folder that holds open/.")
    return file.read_text("utf-8-sig")
