"""How good the probabilities are, whatever the verdicts."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.stats import mannwhitneyu
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit

from clingate_tools.evaluation.answers import Answers
from clingate_tools.evaluation.intervals import Array, bootstrap, point, share
from clingate_tools.evaluation.report import Cell, Table

COVERAGES = (0.20, 0.35, 0.50)
_BINS = 10
_HIGH_CONFIDENCE = 0.9
_FOLDS = 5


def auroc(positive: Array, scores: Array) -> float:
    """Mann and Whitney's U as a share of the pairs. It is faster than an ROC curve."""
    yes, no = scores[positive], scores[~positive]
    if not (len(yes) and len(no)):
        return math.nan
    return float(mannwhitneyu(yes, no, method="asymptotic").statistic / (len(yes) * len(no)))


def f1(truth: Array, choice: Array, options: int) -> Array:
    """Of each option, and NaN for one that is never the label. Any other choice is just wrong."""
    hits, labelled, chosen = (
        np.bincount(each, minlength=options)[:options]
        for each in (truth[truth == choice], truth, choice)
    )
    return np.asarray(2 * hits / np.where(labelled, labelled + chosen, math.nan))


def macro_f1(truth: Array, choice: Array, options: int) -> float:
    return float(np.nanmean(f1(truth, choice, options)))


def losses(truth: Array, probabilities: Array) -> dict[str, float]:
    """Brier is summed over the options, and halved if there are two.

    As scikit-learn's, whose checks of the input would take most of a bootstrap's time.
    """
    options, least = probabilities.shape[1], np.finfo(probabilities.dtype).eps
    is_label = truth[:, None] == np.arange(options)
    return {
        "Brier": float(np.square(probabilities - is_label).sum(1).mean() / (1 + (options == 2))),
        "NLL": float(-np.log(probabilities[is_label].clip(least, 1 - least)).mean()),
    }


def reliability(outcomes: Array, probabilities: Array) -> list[tuple[float, float, int]]:
    """The mean probability, observed share and count of each of ten equal bins that has rows."""
    bins = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
    sums = (np.bincount(bins, weights).tolist() for weights in (probabilities, outcomes, None))
    return [(p / n, observed / n, n) for p, observed, n in zip(*sums, strict=True) if n]


def ece(outcomes: Array, probabilities: Array) -> float:
    bins = reliability(outcomes, probabilities)
    return sum(n * abs(p - observed) for p, observed, n in bins) / len(outcomes)


def forecast(answers: Answers) -> tuple[Array, Array]:
    """The event whose calibration is measured, and its probability."""
    if answers.yes_no:
        return answers.right[:, 1], answers.probabilities[:, 1]
    return answers.correct, answers.probabilities.max(1)


def labels(answers: Answers) -> Array:
    """Where several options are right, the likeliest of them stands as the label."""
    return np.where(answers.right, answers.probabilities, -1).argmax(1)  # type: ignore[no-any-return]


def ranks(scores: Array) -> Array:
    """Row numbers, highest score first. Ties fall at random, so the file's order cannot matter."""
    return np.lexsort((np.random.default_rng(0).random(len(scores)), -scores))


def _scores(answers: Answers, rows: Array) -> dict[str, float]:
    answers = answers[rows]
    label, options = labels(answers), np.arange(answers.right.shape[1])
    truth = label[:, None] == options
    # The other right options hand their probability to the label.
    p = answers.probabilities * ~answers.right
    p[truth] = np.clip(1 - p.sum(1), 0, 1)
    ranked = (answers.right.ravel(), answers.probabilities.ravel())
    scores = {
        "macro-F1": macro_f1(label, answers.choice, len(options)),
        **losses(label, p),
        "ECE": ece(*forecast(answers)),
        "AUROC": auroc(*(forecast(answers) if answers.yes_no else ranked)),
    }
    if answers.question.type == "score":
        scores["RPS"] = ((p - truth).cumsum(1) ** 2).sum(1).mean() / (len(options) - 1)
    return scores


def _baselines(answers: Answers) -> dict[str, Array]:
    """Probabilities from models that read no words, each fitted without the case it predicts."""
    _, first, case = np.unique(answers.case, return_index=True, return_inverse=True)
    if len(first) < 2:
        return {}
    # Cases are dealt out in order of label: unbalanced folds would put a constant below chance.
    folds = answers.right[first].argmax(1).argsort(kind="stable").argsort() % _FOLDS
    sizes, options = np.log1p(answers.size), answers.right.shape[1]
    sizes -= sizes.mean(0)
    models = {"constant": DummyClassifier(), "length only": LogisticRegression(max_iter=1000)}
    predicted = {name: np.zeros(answers.right.shape) for name in models}
    for fit, rest in PredefinedSplit(folds[case]).split():
        row, label = answers.right[fit].nonzero()
        # Half a row for every option, so that none that a fold lacks is called impossible.
        features = np.vstack([sizes[fit][row], np.zeros((options, 2))])
        weights = np.r_[1 / answers.right[fit].sum(1)[row], np.full(options, 0.5)]
        for name, model in models.items():
            model.fit(features, np.r_[label, :options], sample_weight=weights)
            predicted[name][rest] = model.predict_proba(sizes[rest])
    return predicted


def quality(answers: Answers) -> Table:
    """A row for each metric, and a column for the gate and each baseline."""
    table: Table = {}
    for name, p in {"gate": answers.probabilities, **_baselines(answers)}.items():
        model = replace(answers, probabilities=p)
        if name == "gate":
            scores = bootstrap(partial(_scores, model), model.case)
        else:
            scores = {k: point(v) for k, v in _scores(model, np.arange(len(model))).items()}
        if name == "constant":
            scores["AUROC"] = None  # it would only rank the folds
        sure = model[p.max(1) >= _HIGH_CONFIDENCE]
        cells: dict[str, Cell] = {
            "accuracy": share(model.correct, model.case),
            **scores,
            f"wrong when p ≥ {_HIGH_CONFIDENCE}": share(~sure.correct, sure.case),
        }
        for metric, cell in cells.items():
            table.setdefault(metric, {})[name] = cell
    return table


def discrimination(outcomes: Array, probabilities: Array, cases: Array) -> dict[str, Cell]:
    def scores(rows: Array) -> dict[str, float]:
        pair = outcomes[rows], probabilities[rows]
        return {"AUROC": auroc(*pair), "ECE": ece(*pair)}

    return {**bootstrap(scores, cases)}


def confidence(signals: Mapping[str, tuple[Array, Array]], cases: Array) -> Table:
    """How well each signal tells right answers from wrong ones. A signal is (right, confidence)."""
    table: Table = {}
    for name, (right, scores) in signals.items():
        cells = discrimination(right, scores, cases)
        cells = {"AUROC for being right": cells["AUROC"], "ECE": cells["ECE"]}
        for coverage in (*COVERAGES, 1):
            top = ranks(scores)[: math.ceil(coverage * len(scores))]
            cells[f"error at {coverage:.0%} coverage"] = share(~right[top], cases[top])
        for metric, cell in cells.items():
            table.setdefault(metric, {})[name] = cell
    return table
