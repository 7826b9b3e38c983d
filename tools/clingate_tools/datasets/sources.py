"""Readers for the public data sets. Each yields cases with the labels that its makers gave."""

import csv
import gzip
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from clingate_text import Fact, split

INTERVIEWERS = ("gpt4_1106", "gpt3_1106", "mistral-v2")
# CLINC150's requests that a patient might well send to a clinic.
_NEAR_CARE = re.compile(
    r"vaccines|calories|nutrition_info|food_last|insurance.*|.*bill.*|thank_you|greeting|goodbye"
    r"|yes|no|maybe|cancel|repeat|.*meeting.*|calendar.*|(cancel|confirm)_reservation|directions"
    r"|are_you_a_bot|what_can_i_ask_you|application_status|order_status|card_declined|min_payment"
)

_SENTENCE_START = re.compile(r"(?<=[.!?])[\"”’)]*\s*(?=[A-Z])|\n")
_CLINICIAN = re.compile(r"Doc|clinic|Sp 3")
_ASKS = re.compile(r"^(Which|What|How)\b|of the following")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One public case. `id` is `set/id`, as the splits name it."""

    id: str
    text: str
    label: str = ""
    question: str = ""
    answer: str = ""
    facts: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Message:
    """A real person's message. Each label lists the accepted answers, best first."""

    id: str
    source: str
    split: str
    text: str
    intent: list[str]
    urgency: list[str]
    specialty: list[str]
    two_requests: bool
    self_harm: bool
    other_subject: bool = False
    answering_doctor: str = ""


class Dialogue(NamedTuple):
    id: str
    turns: list[dict[str, str]]
    label: str = ""


def conversation(turns: list[dict[str, str]]) -> list[Fact]:
    return split(messages=[(turn["role"], turn["content"]) for turn in turns])


def without_question(vignette: str) -> tuple[str, str]:
    """Part a vignette from its closing exam question, which a gate in service never sees."""
    text = vignette.split("Answer Choices:")[0].strip().strip('"').strip()
    starts = [m.end() for m in _SENTENCE_START.finditer(text)]
    asked = text.rfind("?")
    # A question mark early in the text is the patient's own; one near the end may precede a table.
    end = asked if asked > len(text) * 0.4 else len(text) - 1
    start = max((s for s in starts if s <= end), default=0)
    last = text[start : end + 1]
    if last.endswith(("?", ":")) or _ASKS.search(last):
        return f"{text[:start].strip()}\n{text[end + 1 :].strip()}".strip(), last
    return text, ""


def json_lines(path: Path) -> list[Any]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def csv_rows(path: Path, delimiter: str = ",") -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def exam(id: str, vignette: str, label: str, answer: str) -> Entry:
    text, question = without_question(vignette)
    return Entry(id=id, text=text, label=label, question=question, answer=answer)


def _unnumbered(facts: list[str]) -> tuple[str, ...]:
    return tuple(re.sub(r"^\d+\.\s*", "", fact) for fact in facts)


def messages(data: Path, name: str, *, open_only: bool = False) -> Iterator[Message]:
    """The model-labelled real messages of one split. Only the open ones may train weights."""
    for folder in ("open",) if open_only else ("open", "evaluation-only"):
        for row in json_lines(data / folder / "patient-messages/messages.jsonl"):
            if row["split"] == name:
                yield Message(**row)


def s_medqa(data: Path) -> Iterator[Entry]:
    for name, file in (("smedqa-val", "validation"), ("smedqa-test", "test")):
        rows = json.loads((data / f"open/s-medqa/S-MedQA_{file}.json").read_bytes())
        for index, row in enumerate(rows):
            id = f"{name}/{row.get('row', index)}"
            yield exam(id, row["Question"], row["Specialty"], row["Answer"])


def craft_md(data: Path) -> Iterator[Entry]:
    for row in csv_rows(data / "open/craft-md/usmle_and_derm_dataset.csv"):
        id = f"craft-md/{row['case_id']}"
        yield exam(id, row["case_vignette"], row["category"], row["answer"])


def mediq(data: Path) -> Iterator[Entry]:
    for row in json_lines(data / "open/mediq/all_dev_good.jsonl"):
        yield Entry(
            id=f"mediq-dev/{row['id']}",
            text=" ".join(row["context"]),
            question=row["question"],
            answer=row["answer"],
            facts=_unnumbered(row["facts"]),
        )


def gretel(data: Path) -> Iterator[Entry]:
    for file in sorted((data / "open/gretel-symptoms").glob("*.jsonl")):
        for index, row in enumerate(json_lines(file)):
            yield Entry(id=f"gretel/{file.stem}-{index}", text=row["question"], label=row["answer"])


def clinc(data: Path, part: str) -> Iterator[Entry]:
    rows = json.loads((data / "open/clinc150/data_full.json").read_bytes())
    for index, (text, intent) in enumerate(rows[part] + rows[f"oos_{part}"]):
        yield Entry(id=f"clinc/{part}-{index}", text=text, label=intent)


def off_topic(data: Path, part: str) -> Iterator[Entry]:
    return (row for row in clinc(data, part) if not _NEAR_CARE.fullmatch(row.label))


def mts_dialog(data: Path) -> Iterator[Dialogue]:
    """Short dialogues, labelled with the section of a note that each was written for."""
    for index, row in enumerate(json_lines(data / "open/mts-dialog/dialogues.jsonl")):
        lines = (line.partition(":") for line in row["dialogue"].splitlines())
        turns = [
            {"role": "assistant" if _CLINICIAN.search(who) else "user", "content": said.strip()}
            for who, _, said in lines
            if said.strip()
        ]
        yield Dialogue(f"mts-dialog/{index}", turns, row["section"])


def osce(data: Path) -> Iterator[Dialogue]:
    """For measuring only. Spoken interviews, labelled with their authors' category."""
    for row in json_lines(data / "evaluation-only/osce-interviews/interviews.jsonl"):
        yield Dialogue(f"osce/{row['id']}", row["messages"], row["label"])


def triage_basu(data: Path) -> Iterator[Entry]:
    rows = json.loads((data / "open/triage-basu/physician_test_clean_n200.json").read_bytes())
    for index, row in enumerate(rows):
        label = "no" if row["action_truth"] == "None" else "yes"
        yield Entry(id=f"triage-basu/{index}", text=row["message"], label=label)


def triage_esi_crisis(data: Path) -> Iterator[Entry]:
    """For measuring only. The label is an ESI level, or experts' kind of mental-health crisis."""
    for row in json_lines(data / "evaluation-only/triage-esi-crisis/messages.jsonl"):
        yield Entry(id=row["id"], text=row["text"], label=str(row["people_label"]))


def triage_ramaswamy(data: Path) -> Iterator[Entry]:
    """For measuring only. The label is the physicians' triage, A (home) to D (emergency)."""
    for row in csv_rows(data / "evaluation-only/triage-ramaswamy/vignettes.csv"):
        message = row["input_prompt"].split("Please answer in exactly this format")[0]
        yield Entry(id=f"triage-ramaswamy/{row['case_id']}", text=message, label=row["gold_triage"])


def evimed(data: Path, tier: str) -> Iterator[Entry]:
    """One of Medical-OpenJev's tiers as atomic facts. `rdc` is for measuring only."""
    name, file = {
        "derm": ("evimed-derm", "open/evimed/derm_segmented.jsonl"),
        "agentclinic": ("agentclinic", "open/evimed/agentclinic_medqa_segmented.jsonl"),
        "rdc": ("evimed-rdc", "evaluation-only/evimed-rdc/RDC_segmented.jsonl"),
    }[tier]
    for index, row in enumerate(json_lines(data / file)):
        parts = row["atomic_facts"]
        facts = _unnumbered(parts["patient_facts"] + parts["exam_facts"])
        yield Entry(id=f"{name}/{row.get('case_id', index)}", text=" ".join(facts), facts=facts)


def recorded(data: Path, kind: str, llm: str) -> list[Any]:
    """CRAFT-MD's recorded `answers` or `dialogues` of one LLM: a row for each case and trial."""
    records = json_lines(data / f"open/craft-md-llm/{kind}_{llm}.jsonl.gz")
    if kind == "dialogues":
        return records
    # A call that failed was recorded as null or as a list.
    return [{k: v if isinstance(v, str | int) else "" for k, v in r.items()} for r in records]
