"""Measures `clingate fit` on held-out cases, beside stock MiniLM with logistic regression.

    python benchmarks/fitting.py --data DIR [--sets NAME ...]

Both are fitted on the same folds, and certified by the same code behind the same vetoes.
"""

import argparse
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from fitting_sets import SETS, Row, split
from sklearn.linear_model import LogisticRegression

from clingate.v1 import gate_pb2 as pb
from clingate_server.encoder.encoder import unit
from clingate_server.engine.model import Model
from clingate_server.engine.verdict import judge
from clingate_tools.bench.baselines import Stock
from clingate_tools.evaluation import cases
from clingate_tools.evaluation.intervals import Interval, bootstrap, error_rate, share
from clingate_tools.fitting import pipeline
from clingate_tools.fitting.certificates import issue
from clingate_tools.fitting.examples import Examples, by_case, from_file

LEVELS = (0.10, 0.20)
PENALTIES = (3, 10, 30, 100, 300)
# Where a threshold falls depends on the folds, most of all in a small set.
SMALL, SEEDS = 1000, 5


def examples_of(model: Model, rows: list[Row]) -> Examples:
    """Of a retrospective question."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "rows.jsonl")
        file.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        examples = from_file(file, model.encoder, "question")
    return replace(examples, question=examples.question.model_copy(update={"retrospective": True}))


def states_of(model: Model, rows: list[Row]) -> list[cases.State]:
    return [cases.State(model.encoder.split(r["text"]), frozenset([r["label"]])) for r in rows]


def served(model: Model, result: pipeline.Result, states: list[cases.State]) -> list:
    beside = Model(model.full, beside=[result.bundle])
    return cases.read(beside, result.findings.question, states)


def groups_of(examples: Examples) -> list[list[cases.State]]:
    return [[s for run in runs for s in run.states] for runs in by_case(examples.runs)]


class Baseline:
    """Stock MiniLM on a row's text in one piece. Cases are weighted as `fit` weights them."""

    def __init__(self, model: Model, train: list[Row], test: list[Row]) -> None:
        stock, rows = Stock(1), train + test
        self._vectors = {
            tuple(state.facts): unit(stock(row["text"])[0])
            for state, row in zip(states_of(model, rows), rows, strict=True)
        }
        inner, held = (groups_of(examples_of(model, part)) for part in split(train))
        states = [group[0] for group in held]

        def area(penalty: float) -> float:
            """Under the risk-coverage curve, on a quarter of the training cases."""
            said = zip(self.trained(inner, penalty)(states), states, strict=True)
            wrong = [w for _, w in sorted((-p, choice not in s.right) for (choice, p), s in said)]
            return (np.cumsum(wrong) / np.arange(1, len(wrong) + 1)).mean()

        self.penalty = min(PENALTIES, key=area)

    def trained(self, groups: list[list[cases.State]], penalty: float) -> Callable:
        """A function from states to choices and their probabilities."""
        states = [state for group in groups for state in group]
        model = LogisticRegression(C=penalty, max_iter=1000, tol=1e-4).fit(
            self._of(states),
            [min(state.right) for state in states],
            [len(group) ** -0.75 for group in groups for _ in group],
        )

        def predict(states: list[cases.State]) -> list[tuple[str, float]]:
            shares = model.predict_proba(self._of(states))
            return list(zip(model.classes_[shares.argmax(1)], shares.max(1).tolist(), strict=True))

        return predict

    def _of(self, states: list[cases.State]) -> np.ndarray:
        return np.array([self._vectors[tuple(state.facts)] for state in states])


def swapped(question, readings, said) -> list:
    """The baseline's answers, under our vetoes."""
    return [
        reading._replace(
            estimates=[
                reading.estimates[0]._replace(
                    probabilities=[float(option == choice) for option in question.options], p_act=p
                )
            ]
        )
        for reading, (choice, p) in zip(readings, said, strict=True)
    ]


def outcomes(question, states: list[cases.State], readings) -> list[list[bool]]:
    """For each state: whether the answer is right, and whether it acts at each level."""
    found = []
    for state, reading in zip(states, readings, strict=True):
        answers = [judge([question], reading, level).answers[0] for level in LEVELS]
        acts = [answer.verdict == pb.VERDICT_ACT for answer in answers]
        found.append([answers[0].choice in state.right, *acts])
    return found


def measure(model: Model, train: list[Row], test: list[Row]) -> Iterator[tuple[tuple, list]]:
    examples, states = examples_of(model, train), states_of(model, test)
    baseline, groups = Baseline(model, train, test), groups_of(examples)

    @cache
    def without(left_out: frozenset[int]) -> Callable:
        kept = [group for index, group in enumerate(groups) if index not in left_out]
        return baseline.trained(kept, baseline.penalty)

    for seed, checked in product(range(SEEDS if len(train) < SMALL else 1), (True, False)):
        result = pipeline.fit(model, replace(examples, all_labels=not checked), seed)
        question, readings = result.findings.question, served(model, result, states)
        yield (checked, "`fit`"), outcomes(question, states, readings)

        (held, ours), said = result.held_out, []
        for fold in np.unique(folds := held.folds[held.whole]):
            its = [case for case, at in zip(held.cases, folds, strict=True) if at == fold]
            predict = without(frozenset(int(case.id) for case in its))
            said += predict([state for case in its for state in case.states])
        rival = issue(examples, question, held.cases, swapped(question, ours, said)).question
        theirs = swapped(question, readings, without(frozenset())(states))
        yield (checked, "Stock"), outcomes(rival, states, theirs)


def shown(found: Interval | None) -> str:
    if found is None:
        return "-"
    above = " above the bound" if found.above_bound else ""
    return f"{found.value:.1%} ({found.low:.1%} to {found.high:.1%}){above}"


def cells(table: np.ndarray, ids: np.ndarray) -> list[str]:
    right, *acted = table.T
    found = [share(right, ids)]
    for level, acts in zip(LEVELS, acted, strict=True):
        found += [share(acts, ids), error_rate(~right[acts], ids[acts], level)]
    return list(map(shown, found))


def lead(ours: np.ndarray, theirs: np.ndarray, ids: np.ndarray) -> list[str]:
    """Paired differences in points, of accuracy and of each level's coverage."""
    gains = 100 * (ours.astype(int) - theirs)
    found = bootstrap(lambda rows: dict(enumerate(gains[rows].mean(0))), ids).values()
    first, *rest = (f"{x.value:+.1f} ({x.low:+.1f} to {x.high:+.1f})" for x in found)
    return [first, *(cell for each in rest for cell in (each, ""))]


def arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    data = os.environ.get("CLINGATE_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data)
    return parser


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    given, model = parser.parse_args(), Model.load()
    levels = " | ".join(f"Acts at {level:.2f} | Error" for level in LEVELS)
    print(f"| Set | Unseen-label check | Model | Accuracy | {levels} |\n" + "|---" * 8 + "|")
    for name in given.sets:
        train, test = (
            [row for row in part if model.encoder.split(row["text"])]
            for part in SETS[name](given.data)
        )
        # A certificate counts a case once, so each is tested on one row, picked at random.
        order = np.random.default_rng(0).permutation(len(test))
        test, found = list({test[index]["case"]: test[index] for index in order}.values()), {}
        for key, rows in measure(model, train, test):
            found[key] = found.get(key, []) + rows
        for checked in (True, False):
            ours, theirs = (np.array(found[checked, each]) for each in ("`fit`", "Stock"))
            ids = np.arange(len(ours)) % len(test)
            title = f"{name}: {len(train):,} rows, {len(test):,} tests | {('off', 'on')[checked]}"
            rows = cells(ours, ids), cells(theirs, ids), lead(ours, theirs, ids)
            for method, row in zip(("`fit`", "Stock", "Lead"), rows, strict=True):
                print(f"| {title} | {method} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
