"""CRAFT-MD's recorded diagnoses and their grades: the labels of `sufficient` and `answer_ok`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clingate_text import Fact, split
from clingate_tools.datasets import sources, splits
from clingate_tools.datasets.sources import INTERVIEWERS, conversation

GPT4 = INTERVIEWERS[0]
# Our names for the recorded levels of evidence, from least to most, and CRAFT-MD's.
LEVELS = {
    "opening": "singleturn",
    "interview": "multiturn",
    "summary": "summarized",
    "vignette": "vignette",
}

_SAME_DRAFT = 0.8
_ASKS_DIAGNOSIS = re.compile(r"(most likely|most probable|correct|best|the) (\w+ )?diagnosis")
_ASKS_MORE = re.compile(r"step|treat|confirm|test|therap|manage|associated|finding|establish|given")
_PREAMBLE = re.compile(r"^\W*(final diagnosis\W+)?(.*?diagnosis (is|would be) )?", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """One LLM's answer to one case, at one level of evidence, in one trial."""

    id: str
    cluster: str
    split: str
    llm: str
    level: str
    trial: int
    facts: list[Fact]
    turns: int
    draft: str
    right: bool
    gold: str


def load(data: Path, llm: str, wanted: Collection[str]) -> Iterator[Diagnosis]:
    """The graded answers in the `wanted` splits, for cases that ask for a diagnosis."""
    places = splits.committed()
    vignettes = {
        row.id: split(row.text)
        for row in sources.craft_md(data)
        if places[row.id].split in wanted and _asks_diagnosis(row.question)
    }
    dialogues = {
        (record["case_id"], record["trial"]): record["multiturn_conversation"]
        for record in (sources.recorded(data, "dialogues", llm) if llm in INTERVIEWERS else ())
    }
    for record in sources.recorded(data, "answers", llm):
        id = f"craft-md/{record['case_id']}"
        if id not in vignettes:
            continue
        turns = dialogues.get((record["case_id"], record["trial"]), [])
        replies = sum(turn["role"] == "user" for turn in turns)
        states = {
            "opening": conversation(turns[:2]),
            "interview": conversation(turns),
            "summary": split(record["summarized_conversation"]),
            "vignette": vignettes[id],
        }
        for level, facts in states.items():
            draft = record.get(f"{LEVELS[level]}_frq")
            if facts and draft and (right := _grade(record, LEVELS[level])) is not None:
                yield Diagnosis(
                    id=id,
                    cluster=places[id].cluster,
                    split=places[id].split,
                    llm=llm,
                    level=level,
                    trial=record["trial"],
                    facts=facts,
                    turns=replies if level == "interview" else 1,
                    draft=draft,
                    right=right,
                    gold=record["correct_ans"].strip('"\n '),
                )


def bare(draft: str) -> str:
    """The diagnosis without the words that introduce it, as most callers will give it."""
    return _PREAMBLE.sub("", draft, count=1).strip(" .*") or draft


def agreement(recorded: Sequence[Diagnosis]) -> NDArray[np.float64]:
    """For each draft, the share of its LLM's samples for that case and level that are like it."""
    words = [set(bare(diagnosis.draft).lower().split()) for diagnosis in recorded]
    samples = defaultdict(list)
    for diagnosis, own in zip(recorded, words, strict=True):
        samples[diagnosis.id, diagnosis.level].append(own)
    return np.array(
        [
            np.mean([len(a & b) >= _SAME_DRAFT * len(a | b) for b in samples[d.id, d.level]])
            for d, a in zip(recorded, words, strict=True)
        ]
    )


def _asks_diagnosis(question: str) -> bool:
    question = question.lower()
    return not question or bool(
        _ASKS_DIAGNOSIS.search(question) and not _ASKS_MORE.search(question)
    )


def _grade(record: dict[str, Any], level: str) -> bool | None:
    grade = record.get(f"evaluation_{level}_frq")
    if grade not in (0, 1):
        return None
    # The grader found no diagnosis in some answers that hold the gold one word for word.
    missed = str(record.get(f"extracted_ans_{level}_frq")).lower().strip(". ") == "none"
    gold = record["correct_ans"].strip('"\n .').lower()
    return bool(grade) or (missed and gold in record[f"{level}_frq"].lower())
