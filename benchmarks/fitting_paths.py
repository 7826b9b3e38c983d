"""Certifies two kinds of cheap path from shadow logs, and replays held-out calls through them.

    python benchmarks/fitting_paths.py --data DIR [--seeds N ...]

No LLM is called: the logs are written from recorded answers. Both questions are retrospective.
"""

import json
import random
from collections import defaultdict
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from fitting import arguments, served, shown
from fitting_sets import lines, phenopackets
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.model import Model
from clingate_server.engine.verdict import judge
from clingate_text import Fact
from clingate_tools.evaluation import turns
from clingate_tools.evaluation.intervals import error_rate, share
from clingate_tools.fitting import log, pipeline

LEVELS = (0.10, 0.20)
# The strong model, the one that drafts, and one whose agreement with it is sent as a number.
DRAFTS = [
    ("DeepSeek-R1", "gpt-4o-mini", None),
    ("DeepSeek-R1", "gpt-4o-mini", "Llama-3.3-70B"),
    ("DeepSeek-R1", "gpt-4o", None),
    ("DeepSeek-R1", "gpt-4o", "gpt-4o-mini"),
    ("o3-mini", "gpt-4o", "gpt-4o-mini"),
]


def findings(data: Path, model: Model, seed: int) -> list[list[dict]]:
    """A classifier names the disease after each finding. The curators' label stands for the LLM."""
    rows = random.Random(seed).sample(phenopackets(data), 3000)
    classifier = make_pipeline(
        TfidfVectorizer(sublinear_tf=True, min_df=2), LogisticRegression(C=100, tol=3e-4)
    ).fit([row["text"] for row in rows[:2000]], [row["label"] for row in rows[:2000]])

    def calls(row: dict) -> list[dict]:
        found = row["text"].splitlines()
        states = [found[:count] for count in range(1, len(found) + 1)]
        tokens = accumulate(map(len, model.encoder.tokens.tokenize(list(map(Fact, found)))))
        said = classifier.predict(list(map(" ".join, states)))
        return [
            {
                "path": "fast",
                "state": {"facts": facts},
                "label": row["label"],
                "cheap": cheap,
                "tokens": (0, used),
            }
            for facts, cheap, used in zip(states, said, tokens, strict=True)
        ]

    return list(map(calls, rows[2000:]))


def drafts(data: Path, strong: str, cheap: str, second: str | None) -> list[list[dict]]:
    folder, calls = data / "open/medqa-test-llm", []
    answers = defaultdict(dict)
    for row in lines(folder / "answers.jsonl"):
        answers[row["realidx"]][row["model"].removesuffix("-Instruct-Turbo")] = row
    for question in lines(folder / "questions.jsonl"):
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
            "tokens": (used[cheap] + used.get(second, 0), used[strong]),
        }
        calls.append([call])
    return calls


def replay(model: Model, consultations: list[list[dict]], seed: int) -> list[tuple]:
    """For each held-out call: its case, whether the cheap path was wrong, tokens, and acts."""
    order = random.Random(seed).sample(range(len(consultations)), len(consultations))
    cut = len(order) * 3 // 4
    shadow = {"version": 1, "kind": "call", "sampling": "shadow", "question": {"name": "ok"}}
    with TemporaryDirectory() as folder:
        records = (
            shadow | call | {"id": f"{case}.{turn}", "case": str(case)}
            for case in order[:cut]
            for turn, call in enumerate(consultations[case])
        )
        (file := Path(folder, "log.jsonl")).write_text("\n".join(map(json.dumps, records)))
        examples = log.examples_of(log.read([file], model.encoder), model.encoder, "ok")
    question = examples.question.model_copy(update={"retrospective": True})
    result = pipeline.fit(model, replace(examples, question=question), seed)
    question, rows = result.findings.question, []
    live = [(case, call) for case in order[cut:] for call in consultations[case]]
    states = [
        turns.state_of(pb.State(**call["state"]), model.encoder)._replace(
            subject=call.get("subject", ""), numbers=call.get("numbers", {})
        )
        for _, call in live
    ]
    readings = served(model, result, states)
    for (case, call), reading in zip(live, readings, strict=True):
        decisions = (judge([question], reading, level) for level in LEVELS)
        acts = [d.verdict == pb.VERDICT_ACT and d.answers[0].choice == "yes" for d in decisions]
        rows.append((case, seed, call["cheap"] != call["label"], *call["tokens"], *acts))
    return rows


def show(title: str, rows: list[tuple], cases_recur: bool) -> None:
    case, seed, wrong, cheap, strong, *acted = map(np.array, zip(*rows, strict=True))
    run = case * 1000 + seed
    case = case if cases_recur else run
    for level, acts in zip(LEVELS, acted, strict=True):
        first = np.flatnonzero(acts)[np.unique(run[acts], return_index=True)[1]]
        saved = strong[acts].sum() / strong.sum()
        even = cheap.sum() / strong.sum()
        print(
            f"| {title} | {wrong.mean():.0%} | {level:.2f} | {shown(share(acts, case))} | "
            f"{shown(error_rate(wrong[acts], case[acts], level))} | "
            f"{shown(error_rate(wrong[first], case[first], level))} | "
            f"{saved:.0%} | {even:.0%} | {saved - even:+.0%} |",
            flush=True,
        )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    given, model = parser.parse_args(), Model.load()
    print(
        "| Cheap path | Ungated disagreement | max_error | Calls skipped | Disagreement | Of first "
        "acts | LLM tokens saved | Break-even | Net tokens saved |\n" + "|---" * 9 + "|"
    )
    for strong, cheap, second in DRAFTS:
        calls = drafts(given.data, strong, cheap, second)
        title = f"{cheap} before {strong}" + (f", checked by {second}" if second else "")
        show(title, [row for seed in given.seeds for row in replay(model, calls, seed)], True)
    found = (replay(model, findings(given.data, model, seed), seed) for seed in given.seeds)
    show("A classifier, after each finding", [row for rows in found for row in rows], False)


if __name__ == "__main__":
    main()
