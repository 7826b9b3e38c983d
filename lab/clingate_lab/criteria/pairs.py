"""Real criteria paired with real notes, and a model's labels for them.

data/pairs.tsv holds no text: it names each note, each trial, and each criterion's lines.
"""

import csv
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from clingate_lab.criteria.examples import DATA, LETTERS, Example, lines_of, read, trec_notes
from clingate_text import split

_BULLET = re.compile(r"\A\s*(?:[-*•]|\d{1,2}[.)])\s+")


def labelled(data: Path) -> list[Example]:
    """Each has the `split` that it was given before it was labelled."""
    return list(_examples(data))


def digest(note: str, criteria: Sequence[str]) -> str:
    return hashlib.sha256("\n".join([note, *criteria]).encode()).hexdigest()[:8]


def _examples(data: Path) -> Iterator[Example]:
    notes = trec_notes(data) | _texts(data, "evaluation-only/clinic-notes/notes.jsonl")
    trials = _registered(data) | _texts(data, "open/leaf-criteria/trials.jsonl")
    table = (DATA / "pairs.tsv").read_text("utf-8").splitlines()
    for row in csv.DictReader((line for line in table if line[0] != "#"), delimiter="\t"):
        name, lines = row["note"], trials[row["trial"]].split("\n")
        note = notes.get(name) or read(data, f"open/maccrobat/brat/{name.partition('-')[2]}.txt")
        items = re.findall(r"(\d+)-(\d+):([ie])(\w)", row["labels"])
        texts = [_BULLET.sub("", "\n".join(lines[int(a) : int(b)])).strip() for a, b, _, _ in items]
        if digest(note, texts) != row["sha256"]:
            raise ValueError(f"{name} or {row['trial']} is not the text that was labelled.")
        facts = tuple(split(note))
        for text, (_, _, kind, letter) in zip(texts, items, strict=True):
            yield Example(
                name,
                facts,
                "inclusion" if kind == "i" else "exclusion",
                text,
                LETTERS[letter.upper()],
                row["split"],
                row["trial"],
                spoken=letter.isupper(),
            )


def _texts(data: Path, name: str) -> dict[str, str]:
    return {row["id"]: row["text"] for row in lines_of(data, name)}


def _registered(data: Path) -> dict[str, str]:
    studies = json.loads(read(data, "evaluation-only/registry-exports/studies.json"))["studies"]
    return {
        protocol["identificationModule"]["nctId"]: module["eligibilityCriteria"]
        for protocol in (study["protocolSection"] for study in studies)
        if "eligibilityCriteria" in (module := protocol.get("eligibilityModule", {}))
    }
