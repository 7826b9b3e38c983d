"""Real criteria paired with real notes, and a model's labels for them.

The two .tsv files hold no text: they name each note, each trial, and each criterion's lines.
"""

import csv
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from clingate_lab.criteria.examples import DATA, LETTERS, Example, lines_of, read, trec_notes
from clingate_text import split

_BULLET = re.compile(r"\A\s*(?:[-*•]|\d{1,2}[.)])\s+")
_LEAF = "open/leaf-criteria/trials.jsonl"
_SILENCES = {"r": "rare", "b": "broad", "u": "unknown", "m": "holds"}


class Silence(NamedTuple):
    """A criterion with no note, and what a record's silence on it means."""

    question: str
    criterion: str
    label: str


def labelled(data: Path) -> list[Example]:
    """Each has the `split` that it was given before it was labelled."""
    notes = trec_notes(data) | _texts(data, "evaluation-only/clinic-notes/notes.jsonl")
    trials, examples = _registered(data) | _texts(data, _LEAF), []
    for row in _rows("pairs.tsv"):
        name = row["note"]
        note = notes.get(name) or read(data, f"open/maccrobat/brat/{name.partition('-')[2]}.txt")
        facts = tuple(split(note))
        for question, text, letter in _labels(row, trials, note):
            label, spoken = LETTERS[letter.upper()], letter.isupper()
            examples.append(
                Example(name, facts, question, text, label, row["split"], row["trial"], spoken)
            )
    return examples


def silences(data: Path) -> list[Silence]:
    trials = _texts(data, _LEAF)
    labels = (each for row in _rows("silences.tsv") for each in _labels(row, trials))
    return [Silence(question, text, _SILENCES[letter]) for question, text, letter in labels]


def _rows(name: str) -> Iterator[dict[str, str]]:
    lines = (DATA / name).read_text("utf-8").splitlines()
    return csv.DictReader((line for line in lines if line[0] != "#"), delimiter="\t")


def _labels(
    row: Mapping[str, str], trials: Mapping[str, str], *notes: str
) -> Iterator[tuple[str, str, str]]:
    """Each criterion's question, text and letter."""
    lines = trials[row["trial"]].split("\n")
    items = re.findall(r"(\d+)-(\d+):([ie])(\w)", row["labels"])
    texts = [_BULLET.sub("", "\n".join(lines[int(a) : int(b)])).strip() for a, b, _, _ in items]
    if (
        not hashlib.sha256("\n".join([*notes, *texts]).encode())
        .hexdigest()
        .startswith(row["sha256"])
    ):
        named = " or ".join(row[key] for key in ("note", "trial") if key in row)
        raise ValueError(f"{named} is not the text that was labelled. Fetch the data again.")
    for text, (_, _, kind, letter) in zip(texts, items, strict=True):
        yield "inclusion" if kind == "i" else "exclusion", text, letter


def _texts(data: Path, name: str) -> dict[str, str]:
    return {row["id"]: row["text"] for row in lines_of(data, name)}


def _registered(data: Path) -> dict[str, str]:
    studies = json.loads(read(data, "evaluation-only/registry-exports/studies.json"))["studies"]
    return {
        protocol["identificationModule"]["nctId"]: module["eligibilityCriteria"]
        for protocol in (study["protocolSection"] for study in studies)
        if "eligibilityCriteria" in (module := protocol.get("eligibilityModule", {}))
    }
