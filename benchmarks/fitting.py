"""Measures `clingate fit` on held-out cases, beside TF-IDF with logistic regression.

    python benchmarks/fitting.py --data DIR [--sets NAME ...] [--seeds N ...] [--cache DIR]

Seed 0 is for development, and is where the baseline is tuned. Seeds 1 to 5 are reported.
"""

import argparse
import json
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from fitting_sets import SETS, Row, split
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.verdict import judge
from clingate_server.evaluation import cases
from clingate_server.evaluation.intervals import Interval, error_rate, share
from clingate_server.fitting import pipeline
from clingate_server.fitting.certificates import issue
from clingate_server.fitting.examples import Examples, by_case, from_file
from clingate_server.model import facts
from clingate_server.model.model import Model

LEVELS = (0.05, 0.10, 0.20)
BASELINES = list(product((1, 2), (3, 10, 30, 100)))


def examples_of(rows: list[Row], retrospective: bool = True) -> Examples:
    with TemporaryDirectory() as folder:
        file = Path(folder, "rows.jsonl")
        file.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        examples = from_file(file, "question")
    question = examples.question.model_copy(update={"retrospective": retrospective})
    return replace(examples, question=question)


def growing(rows: list[Row]) -> list[cases.Case]:
    return [cases.growing(row["case"], facts.split(row["text"]), [row["label"]]) for row in rows]


def outcomes(question, tested: list[cases.Case], readings) -> dict[str, list]:
    """By max_error, for each case: whether the whole case's act was wrong, and its first act's.

    None stands for no act. The verdicts are the sidecar's own.
    """
    found = {}
    for level in LEVELS:
        pending, found[f"{level:.2f}"] = iter(readings), []
        for case in tested:
            answers = [judge([question], next(pending), level).answers[0] for _ in case.states]
            wrong = [
                answer.choice not in state.right if answer.verdict == pb.VERDICT_ACT else None
                for answer, state in zip(answers, case.states, strict=True)
            ]
            first = next((each for each in wrong if each is not None), None)
            found[f"{level:.2f}"].append((case.id, wrong[-1], first))
    return found


def tfidf(groups: list[list[cases.State]], ngrams: int, c: float) -> Callable:
    """Trains on cases, weighted as `fit` weights them. Gives a function to choices and odds."""
    model = make_pipeline(
        TfidfVectorizer(ngram_range=(1, ngrams), sublinear_tf=True, min_df=2, dtype=np.float32),
        LogisticRegression(C=c, max_iter=1000, tol=3e-4),
    )
    states = [state for group in groups for state in group]
    weights = [len(group) ** -0.75 for group in groups for _ in group]
    labels = [min(state.right) for state in states]
    model.fit(list(map(text_of, states)), labels, logisticregression__sample_weight=weights)

    def predict(states: list[cases.State]) -> list[tuple[str, float]]:
        shares = model.predict_proba(list(map(text_of, states)))
        return list(zip(model.classes_[shares.argmax(1)], shares.max(1).tolist(), strict=True))

    return predict


def text_of(state: cases.State) -> str:
    return " ".join(map(str, state.facts))


def groups_of(examples: Examples) -> list[list[cases.State]]:
    return [[s for run in runs for s in run.states] for runs in by_case(examples.runs)]


def tune(rows: list[Row]) -> tuple[int, float]:
    """The baseline with the least area under its risk-coverage curve, on development rows."""
    train, held = (groups_of(examples_of(part)) for part in split(split(rows, 0)[0], 0))
    states = [group[0] for group in held]

    def area(settings: tuple[int, float]) -> float:
        said = zip(tfidf(train, *settings)(states), states, strict=True)
        wrong = [w for _, w in sorted((-p, choice not in s.right) for (choice, p), s in said)]
        return (np.cumsum(wrong) / np.arange(1, len(wrong) + 1)).mean()

    return min(BASELINES, key=area)


def measure(model: Model, rows: list[Row], seed: int, retrospective: bool, settings) -> dict:
    train, test = split(rows, seed)
    examples, tested = examples_of(train, retrospective), growing(test)
    result = pipeline.fit(model, examples, seed)
    question, states = result.findings.question, [s for case in tested for s in case.states]
    readings = cases.read(Model(model.unified, beside=[result.bundle]), question, states)

    def swapped(readings, said):
        """The baseline's answers, under our vetoes and our caution about short states."""
        for reading, (choice, p) in zip(readings, said, strict=True):
            shares = [float(option == choice) for option in question.options]
            estimate = reading.estimates[0]._replace(probabilities=shares, p_act=p)
            yield reading._replace(estimates=[estimate])

    (held, theirs), groups, said = result.held_out, groups_of(examples), []
    folds = dict(zip((int(case.id) for case in held.cases), held.folds[held.whole], strict=True))
    for fold in np.unique(held.folds):
        predict = tfidf([its for i, its in enumerate(groups) if folds.get(i) != fold], *settings)
        said += predict([s for c in held.cases if folds[int(c.id)] == fold for s in c.states])
    rival = issue(examples, question, held.cases, list(swapped(theirs, said))).question
    return {
        "clingate fit": outcomes(question, tested, readings),
        "TF-IDF": outcomes(
            rival, tested, list(swapped(readings, tfidf(groups, *settings)(states)))
        ),
    }


def shown(found: Interval | None) -> str:
    if found is None:
        return "-"
    above = " above the bound" if found.above_bound else ""
    return f"{found.value:.1%} ({found.low:.1%} to {found.high:.1%}){above}"


def cells(rows: list, level: float) -> str:
    """Coverage of whole cases, their error, and that of first acts. Cases are resampled."""
    ids = np.array([row[0] for row in rows])
    found = [share(np.array([row[1] is not None for row in rows]), ids)]
    for column in (1, 2):
        acted = [index for index, row in enumerate(rows) if row[column] is not None]
        found.append(error_rate(np.array([rows[i][column] for i in acted]), ids[acted], level))
    return " | ".join(map(shown, found))


def one_a_case(rows: list, seed: int) -> list:
    order = np.random.default_rng(seed).permutation(len(rows))
    return list({rows[index][0]: rows[index] for index in order}.values())


def arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    data = os.environ.get("CLINGATE_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    return parser


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--emergency-check", action="store_true", help="Not --retrospective.")
    parser.add_argument("--cache", type=Path, help="Keeps each split's result, to resume from.")
    given, model = parser.parse_args(), Model.load()

    def cached(key: str, work: Callable, *inputs):
        if not given.cache:
            return work(*inputs)
        given.cache.mkdir(parents=True, exist_ok=True)
        if not (file := given.cache / f"{key}.json").exists():
            file.write_text(json.dumps(work(*inputs)))
        return json.loads(file.read_text())

    print(
        "| Set | max_error | Model | Acts on | Error | Error of first acts |\n" + "|---" * 6 + "|"
    )
    for name in given.sets:
        rows, past = SETS[name](given.data), not given.emergency_check
        settings = cached(f"tuned-{name}", tune, rows)
        results = [
            cached(f"{name}-{past}-{seed}", measure, model, rows, seed, past, settings)
            for seed in given.seeds
        ]
        units = {name: lambda rows, _: rows}
        if max(Counter(row["case"] for row in rows).values()) > 10:
            units = {f"{name}, a row a case": one_a_case, f"{name}, every row": units[name]}
        for (title, unit), level, method in product(units.items(), LEVELS, results[0]):
            splits = [unit(each[method][f"{level:.2f}"], n) for n, each in enumerate(results)]
            pooled = [row for rows in splits for row in rows]
            print(f"| {title} | {level:.2f} | {method} | {cells(pooled, level)} |", flush=True)


if __name__ == "__main__":
    main()
