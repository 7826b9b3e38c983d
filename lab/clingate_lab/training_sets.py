"""Readers for the public sets that only the lab needs. The others are in `datasets.sources`."""

import gzip
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from clingate_tools.datasets.sources import Entry, exam, json_lines


def medqa(data: Path) -> Iterator[Entry]:
    for row in json_lines(data / "open/medqa-test-llm/questions.jsonl"):
        yield exam(f"medqa-test/{row['realidx']}", row["question"], "", row["answer"])


def medxpertqa(data: Path) -> Iterator[Entry]:
    for file in sorted((data / "open/medxpertqa").glob("*.jsonl")):
        for row in json_lines(file):
            answer = next(o["content"] for o in row["options"] if o["letter"] in row["label"])
            yield exam(f"medxpertqa/{row['id']}", row["question"], row["body_system"], answer)


def trec(data: Path) -> Iterator[Entry]:
    for file in sorted((data / "open/trec-patients").glob("*/queries.jsonl")):
        for row in json_lines(file):
            yield Entry(id=f"trec/{row['_id']}", text=row["text"])


def medmcqa(data: Path) -> Iterator[Entry]:
    for index, row in enumerate(json_lines(data / "open/medmcqa-dev/medmcqa_input.jsonl")):
        text = row["question"].split("Answer Choices:")[0].strip()
        yield Entry(id=f"medmcqa/{index}", text=text, label=row["subject_name"])


def clinical_prose(data: Path) -> Iterator[str]:
    """Notes and trial criteria, with no labels."""
    yield from (row["note"] for row in json_lines(data / "open/mts-dialog/dialogues.jsonl"))
    yield from (row["text"] for row in json_lines(data / "open/leaf-criteria/trials.jsonl"))


def icd10(data: Path) -> Iterator[Entry]:
    """Names of diseases, labelled with their ICD-10-CM code."""
    with gzip.open(next((data / "open/icd10cm").glob("*.xml.gz"))) as file:
        for entry in ElementTree.parse(file).iter("diag"):
            code = entry.findtext("name", "")
            # Longer codes only add a side or a visit to their parent's words.
            if len(code) <= len("A00.0"):
                for name in (*entry.findall("desc"), *entry.findall("inclusionTerm/note")):
                    yield Entry(id=f"icd10/{code}", text=name.text or "", label=code)


def overlaps(data: Path) -> Iterator[tuple[str, str]]:
    """Pairs of ids that are the same case in two sets."""
    for pair in json_lines(data / "overlap.jsonl"):
        yield f"{pair['a']}/{pair['a_id']}", f"{pair['b']}/{pair['b_id']}"
