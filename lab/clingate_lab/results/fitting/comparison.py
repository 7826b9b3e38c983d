"""`clingate fit` on held-out cases, beside stock MiniLM with logistic regression.

Both are fitted on the same folds, and certified by the same code behind the same vetoes.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
from sklearn.linear_model import LogisticRegression

from clingate_lab.markdown import markdown, shown
from clingate_lab.results.fitting.fitted import (
    LEVELS,
    SMALL,
    acting,
    examples_of,
    served,
    states_of,
)
from clingate_lab.results.fitting.sets import SETS, Line, split
from clingate_lab.results.run import Parts, Run
from clingate_server.encoder.encoder import unit
from clingate_server.engine.model import Model
from clingate_server.engine.verdict import choice_of
from clingate_server.question import Question
from clingate_server.reading import Reading
from clingate_tools.bench.baselines import minilm
from clingate_tools.evaluation.cases import State
from clingate_tools.evaluation.intervals import Array, bootstrap, error_rate, share
from clingate_tools.evaluation.report import Cell, Table
from clingate_tools.fitting import pipeline
from clingate_tools.fitting.certificates import issue
from clingate_tools.fitting.examples import Examples, by_case

_PENALTIES = (3, 10, 30, 100, 300)
_SEEDS = 5
_COLUMNS = ("Right", *(f"Acted on at {level:.2f}" for level in LEVELS))
# Each state's choice, and its probability.
_Said = list[tuple[str, float]]
_Predict = Callable[[Sequence[State]], _Said]


def measure(run: Run) -> Parts:
    table: Table = {}
    sizes: Table = {}
    for name, load in SETS.items():
        train, test = (
            run.some(line for line in part if run.model.encoder.split(line.text))
            for part in load(run.data)
        )
        # A certificate counts a case once, so each is tested on one line, picked at random.
        order = np.random.default_rng(0).permutation(len(test))
        test = list({test[index].case: test[index] for index in order}.values())
        draws = range(_SEEDS if len(train) < SMALL and not run.sample else 1)
        ours, theirs = map(np.vstack, zip(*_both(run.model, train, test, draws), strict=True))
        ids = np.arange(len(ours)) % len(test)
        labels = len({line.label for line in train})
        sizes[name] = {"Labels": labels, "Rows fitted on": len(train), "Cases tested": len(test)}
        table[f"{name}: `fit`"] = _cells(ours, ids)
        table[f"{name}: baseline"] = _cells(theirs, ids)
        table[f"{name}: `fit`'s lead, in points"] = _lead(ours, theirs, ids)
    return {"sizes": markdown("Set", sizes), "comparison": markdown("", table)}


def _groups(examples: Examples) -> list[list[State]]:
    return [[s for run in runs for s in run.states] for runs in by_case(examples.runs)]


class _Baseline:
    """Stock MiniLM on a line's text in one piece. Cases are weighted as `fit` weights them."""

    def __init__(self, model: Model, train: list[Line], test: list[Line]) -> None:
        stock, lines = minilm(1), train + test
        self._vectors = {
            tuple(state.facts): unit(stock(line.text)[0])
            for state, line in zip(states_of(model, lines), lines, strict=True)
        }
        inner, held = (_groups(examples_of(model, part)) for part in split(train))
        states = [group[0] for group in held]

        def area(penalty: float) -> float:
            """Under the risk-coverage curve, on a quarter of the training cases."""
            said = zip(self.trained(inner, penalty)(states), states, strict=True)
            wrong = [w for _, w in sorted((-p, choice not in s.right) for (choice, p), s in said)]
            return float((np.cumsum(wrong) / np.arange(1, len(wrong) + 1)).mean())

        self.penalty = min(_PENALTIES, key=area)

    def trained(self, groups: list[list[State]], penalty: float) -> _Predict:
        states = [state for group in groups for state in group]
        model = LogisticRegression(C=penalty, max_iter=1000, tol=1e-4).fit(
            self._of(states),
            [min(state.right) for state in states],
            [len(group) ** -0.75 for group in groups for _ in group],
        )

        def predict(states: Sequence[State]) -> _Said:
            shares = model.predict_proba(self._of(states))
            return list(zip(model.classes_[shares.argmax(1)], shares.max(1).tolist(), strict=True))

        return predict

    def _of(self, states: Sequence[State]) -> Array:
        return np.array([self._vectors[tuple(state.facts)] for state in states])


def _both(
    model: Model, train: list[Line], test: list[Line], seeds: range
) -> Iterator[tuple[Array, Array]]:
    """The outcomes of `fit` and of the baseline, for each draw of the folds."""
    examples, states = examples_of(model, train), states_of(model, test)
    baseline, groups = _Baseline(model, train, test), _groups(examples)

    @cache
    def without(left_out: frozenset[int]) -> _Predict:
        kept = [group for index, group in enumerate(groups) if index not in left_out]
        return baseline.trained(kept, baseline.penalty)

    for seed in seeds:
        result = pipeline.fit(model, examples, seed)
        question, readings = result.findings.question, served(model, result, states)
        assert result.held_out
        (held, ours), said = result.held_out, []
        for fold in np.unique(folds := held.folds[held.whole]):
            its = [case for case, at in zip(held.cases, folds, strict=True) if at == fold]
            predict = without(frozenset(int(case.id) for case in its))
            said += predict([state for case in its for state in case.states])
        rival = issue(examples, question, held.cases, _swapped(question, ours, said)).question
        theirs = _swapped(question, readings, without(frozenset())(states))
        yield _outcomes(question, states, readings), _outcomes(rival, states, theirs)


def _swapped(question: Question, readings: list[Reading], said: _Said) -> list[Reading]:
    """The baseline's answers, under our vetoes."""
    swapped = []
    for reading, (choice, p) in zip(readings, said, strict=True):
        chosen = [float(option == choice) for option in question.options]
        estimate = reading.estimates[0]._replace(probabilities=chosen, p_act=p)
        swapped.append(reading._replace(estimates=[estimate]))
    return swapped


def _outcomes(question: Question, states: list[State], readings: list[Reading]) -> Array:
    """For each state: whether the answer is right, and whether it acts at each level."""
    pairs = zip(states, readings, strict=True)
    right = [choice_of(question, reading.estimates[0]) in state.right for state, reading in pairs]
    return np.column_stack([right, *(acting(question, readings, level) for level in LEVELS)])


def _cells(outcomes: Array, ids: Array) -> dict[str, Cell]:
    right, *acted = outcomes.T
    cells: dict[str, Cell] = {_COLUMNS[0]: share(right, ids)}
    for level, column, acts in zip(LEVELS, _COLUMNS[1:], acted, strict=True):
        cells[column] = share(acts, ids)
        cells[f"Wrong at {level:.2f}"] = error_rate(~right[acts], ids[acts], level)
    return cells


def _lead(ours: Array, theirs: Array, ids: Array) -> dict[str, Cell]:
    """Paired differences, of accuracy and of each level's coverage."""
    gains = 100 * (ours.astype(int) - theirs)
    found = bootstrap(lambda rows: dict(zip(_COLUMNS, gains[rows].mean(0), strict=True)), ids)
    return {column: shown(gain, "+.1f") for column, gain in found.items()}
