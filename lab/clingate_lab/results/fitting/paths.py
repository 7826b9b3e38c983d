"""Certifies two kinds of cheap path from shadow logs, and replays held-out calls through them.

No LLM is called: the logs are written from recorded answers. Both questions are retrospective.
"""

import random
from collections import defaultdict
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from clingate.v1 import gate_pb2 as pb
from clingate_lab.markdown import markdown
from clingate_lab.results.fitting.fitted import LEVELS, acting, as_file, retrospective, served
from clingate_lab.results.fitting.sets import Line, phenopackets
from clingate_lab.results.run import Parts, Run
from clingate_server.engine.model import Model
from clingate_server.engine.verdict import choice_of
from clingate_text import Fact
from clingate_tools import transcripts
from clingate_tools.datasets.sources import json_lines
from clingate_tools.evaluation import turns
from clingate_tools.evaluation.intervals import error_rate, share
from clingate_tools.evaluation.report import Table
from clingate_tools.fitting import log, pipeline

# One case's calls, as the fields of a decision log. `used` is the cheap and strong tokens.
Calls = list[dict[str, Any]]
# The strong model, the one that drafts, and one whose agreement with it is sent as a number.
DRAFTS = [
    ("DeepSeek-R1", "gpt-4o-mini", None),
    ("DeepSeek-R1", "gpt-4o-mini", "Llama-3.3-70B"),
    ("DeepSeek-R1", "gpt-4o", None),
    ("DeepSeek-R1", "gpt-4o", "gpt-4o-mini"),
    ("o3-mini", "gpt-4o", "gpt-4o-mini"),
]


def findings(data: Path, model: Model) -> list[Calls]:
    """A classifier names the disease after each finding. The curators' label stands for the LLM."""
    rows = random.Random(1).sample(phenopackets(data), 3000)
    classifier = make_pipeline(
        TfidfVectorizer(sublinear_tf=True, min_df=2), LogisticRegression(C=100, tol=3e-4)
    ).fit([row.text for row in rows[:2000]], [row.label for row in rows[:2000]])

    def calls(row: Line) -> Calls:
        found = row.text.splitlines()
        states = [found[:count] for count in range(1, len(found) + 1)]
        tokens = accumulate(map(len, model.encoder.tokens.tokenize(list(map(Fact, found)))))
        said = classifier.predict(list(map(" ".join, states)))
        return [
            {
                "path": "fast",
                "state": {"facts": facts},
                "label": row.label,
                "cheap": cheap,
                "used": (0, used),
            }
            for facts, cheap, used in zip(states, said, tokens, strict=True)
        ]

    return list(map(calls, rows[2000:]))


def drafts(data: Path, strong: str, cheap: str, second: str | None) -> list[Calls]:
    folder, calls = data / "open/medqa-test-llm", []
    answers: dict[int, dict[str, Any]] = defaultdict(dict)
    for row in json_lines(folder / "answers.jsonl"):
        answers[row["realidx"]][row["model"].removesuffix("-Instruct-Turbo")] = row
    for question in json_lines(folder / "questions.jsonl"):
        its = answers[question["realidx"]]
        said = {name: row["predicted_answer"] for name, row in its.items()}
        used = {name: sum(row["token_usage"].values()) for name, row in its.items()}
        call = {
            "path": "draft",
            "state": {"text": question["question"]},
            "subject": f"Answer: {question['options'].get(said[cheap], 'none')}",
            "numbers": {"agrees": float(said[cheap] == said[second])} if second else {},
            "label": said[strong],
            "cheap": said[cheap],
            "used": (used[cheap] + used.get(second or "", 0), used[strong]),
        }
        calls.append([call])
    return calls


def replay(model: Model, title: str, cases: list[Calls]) -> Table:
    order = random.Random(1).sample(range(len(cases)), len(cases))
    cut = len(order) * 3 // 4
    shadow = {"version": 1, "kind": "call", "sampling": "shadow", "question": {"name": "ok"}}
    records = (
        shadow | call | {"id": f"{case}.{turn}", "case": str(case)}
        for case in order[:cut]
        for turn, call in enumerate(cases[case])
    )
    with as_file(records) as file:
        recorded = transcripts.read([file])
    assert isinstance(recorded, transcripts.Calls)
    examples = log.examples_of(recorded, model.encoder, "ok")
    result = pipeline.fit(model, retrospective(examples), 1)
    live = [call for case in order[cut:] for call in cases[case]]
    states = [
        turns.state_of(pb.State(**call["state"]), model.encoder)._replace(
            subject=call.get("subject", ""), numbers=call.get("numbers", {})
        )
        for call in live
    ]
    question, readings = result.findings.question, served(model, result, states)
    yes = np.array([choice_of(question, each.estimates[0]) == "yes" for each in readings])
    ids = np.array([case for case in order[cut:] for _ in cases[case]])
    wrong = np.array([call["cheap"] != call["label"] for call in live])
    cheap, strong = np.array([call["used"] for call in live]).T
    table: Table = {}
    for level in LEVELS:
        acts = acting(question, readings, level) & yes
        first = np.flatnonzero(acts)[np.unique(ids[acts], return_index=True)[1]]
        table[f"{title}, at {level:.2f}"] = {
            "Disagreement with no gate": share(wrong, ids),
            "Calls skipped": share(acts, ids),
            "Disagreement among those": error_rate(wrong[acts], ids[acts], level),
            "Among first acts": error_rate(wrong[first], ids[first], level),
            "Net tokens saved": f"{(strong[acts].sum() - cheap.sum()) / strong.sum():+.0%}",
        }
    return table


def measure(run: Run) -> Parts:
    table: Table = {}
    for strong, cheap, second in DRAFTS:
        title = f"{cheap} before {strong}" + (f", checked by {second}" if second else "")
        table |= replay(run.model, title, run.some(drafts(run.data, strong, cheap, second)))
    classified = run.some(findings(run.data, run.model))
    table |= replay(run.model, "A classifier, after each finding", classified)
    return {"paths": markdown("Cheap path", table)}
