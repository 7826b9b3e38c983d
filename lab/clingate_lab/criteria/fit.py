"""Fits the criteria head's weights: regressions, a forest, and a table for the rules' answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from clingate_lab.criteria.examples import Example
from clingate_server.heads.criteria import learned, seal
from clingate_server.heads.criteria.answers import (
    INSUFFICIENT,
    NOT_APPLICABLE,
    OPTIONS,
    QUESTIONS,
    RULED,
    Settings,
)
from clingate_server.heads.criteria.conditions import Outcome
from clingate_server.heads.criteria.features import BUCKETS, Features
from clingate_server.heads.criteria.learned import Inputs
from clingate_server.reading import Floats, Tensors
from clingate_tools.evaluation.intervals import Array

# A block's scale sets how freely it is fitted. What the two questions share is scaled by _SHARED.
_PAIR_SCALES = {"numbers": 0.35, "meaning": 0.25, "words": 0.35, "bias": 1.0}
_SILENCE_SCALES = {"numbers": 0.25, "meaning": 1.2, "words": 1.2, "bias": 1.0}
_PAIR_SHARED, _SILENCE_SHARED = 0.5, 1.4
# Missing a gap in the record costs a coordinator more than checking one that is not there.
_LABEL_WEIGHTS = {INSUFFICIENT: 1.3, NOT_APPLICABLE: 1.3}
# The criterion's vector is fitted along this many of its main directions.
_PAIR_DIRECTIONS, _SILENCE_DIRECTIONS, _FOREST_DIRECTIONS = 48, 160, 16
_TREES, _LEAF, _COLUMNS_TRIED = 100, 2, 0.15
# Imagined rows for each of the rules' answers: right, and wrong in each way.
_RIGHT, _WRONG = 6, 0.25
# A fact is cited if physicians would cite it this often.
_CITED = 0.2
# Less than this is a fragment, and not a record.
_MIN_TOKENS = 37


class Featured(NamedTuple):
    example: Example
    features: Features


def silence(questions: Sequence[str], inputs: Sequence[Inputs], labels: Sequence[str]) -> Tensors:
    """What silence on a criterion means. `fit` builds on these weights."""
    ones, none = np.ones(len(labels)), np.zeros((len(labels), 0))
    fitted = _regression(
        questions, inputs, labels, _SILENCE_SCALES, _SILENCE_SHARED, _SILENCE_DIRECTIONS, ones, none
    )
    return {f"silence.{name}": tensor for name, tensor in fitted.items()}


def fit(rows: Sequence[Featured], base: Tensors) -> Tensors:
    questions = [row.example.question for row in rows]
    inputs = [learned.of_pair(base, row.example.question, row.features) for row in rows]
    labels = [OPTIONS.index(row.example.label) for row in rows]
    weights = np.array([_LABEL_WEIGHTS.get(row.example.label, 1) for row in rows])
    # These columns absorb the model-written rows' own mix of labels, and are not served.
    written = np.array(
        [[(e.question, e.split) == (name, "written") for name in QUESTIONS] for e, _ in rows]
    )
    return {
        **base,
        **_regression(
            questions,
            inputs,
            labels,
            _PAIR_SCALES,
            _PAIR_SHARED,
            _PAIR_DIRECTIONS,
            weights,
            written,
        ),
        **_forest(rows, inputs, labels),
        # The other splits call much "not applicable" that the certifying labels call "not met".
        **_ruled([row for row in rows if row.example.split == "train"]),
        **_support([row for row in rows if row.example.split == "annotated"]),
    }


def settings(rows: Sequence[Featured]) -> Settings:
    """From the certifying rows. A statement is read alike in a record of any length, but what
    silence means is not."""
    lengths = [row.features.record_tokens for row in rows]
    return Settings(
        min_tokens=_MIN_TOKENS,
        min_silent_tokens=min(lengths),
        max_tokens=max(lengths) * 2,
        max_criterion_tokens=max(row.features.criterion_tokens for row in rows),
        rules_sha256=seal.rules_hash(),
    )


def _directions(meanings: Floats, count: int) -> Floats:
    return np.linalg.eigh(meanings.T @ meanings)[1][:, -count:].astype(np.float32)


def _regression(
    questions: Sequence[str],
    inputs: Sequence[Inputs],
    labels: Sequence[object],
    scales: dict[str, float],
    shared: float,
    directions: int,
    weights: Array,
    unserved: Array,
) -> dict[str, Floats]:
    words = np.zeros((len(inputs), BUCKETS), np.float32)
    for bag, each in zip(words, inputs, strict=True):
        bag[each.words] = max(len(each.words), 1) ** -0.5
    meanings = np.array([each.meaning for each in inputs])
    main = _directions(meanings, directions)
    blocks = {
        "numbers": np.array([each.numbers for each in inputs]),
        "meaning": meanings @ main,
        "words": words,
        "bias": np.ones((len(inputs), 1)),
    }
    scaled = sparse.hstack([sparse.csr_array(blocks[name] * s) for name, s in scales.items()])
    asked = np.array(questions)[:, None]
    design = [scaled * shared, *(scaled.multiply(asked == name) for name in QUESTIONS)]
    model = LogisticRegression(solver="newton-cg").fit(
        sparse.hstack([*design, sparse.csr_array(unserved / 3)]).tocsr(), labels, weights
    )
    common, *own = np.split(model.coef_.T[: len(design) * scaled.shape[1]], len(design))
    ends = np.cumsum([blocks[name].shape[1] for name in scales])[:-1]
    fitted: dict[str, Floats] = {}
    for question, its in zip(QUESTIONS, own, strict=True):
        parts = zip(scales.items(), np.split(common * shared + its, ends), strict=True)
        fitted |= {f"{question}.{name}": part * scale for (name, scale), part in parts}
        fitted[f"{question}.meaning"] = main @ fitted[f"{question}.meaning"]
        fitted[f"{question}.bias"] = fitted[f"{question}.bias"][0] + model.intercept_
    return {name: tensor.astype(np.float32) for name, tensor in fitted.items()}


def _forest(rows: Sequence[Featured], inputs: Sequence[Inputs], labels: list[int]) -> Tensors:
    meanings = np.array([each.meaning for each in inputs])
    main = {"forest.directions": _directions(meanings - meanings.mean(0), _FOREST_DIRECTIONS)}
    table = [
        learned.for_forest(main, row.features.exclusion, each, row.example.split == "written")
        for row, each in zip(rows, inputs, strict=True)
    ]
    model = ExtraTreesClassifier(
        _TREES,
        criterion="entropy",
        min_samples_leaf=_LEAF,
        max_features=_COLUMNS_TRIED,
        random_state=0,
    ).fit(table, labels)
    return {**main, **packed(model)}


def packed(model: ExtraTreesClassifier) -> Tensors:
    """The trees end to end. scikit-learn grows each depth first, and gives a leaf no child."""
    trees = [each.tree_ for each in model.estimators_]
    skips = [np.maximum(tree.children_right - np.arange(tree.node_count), 0) for tree in trees]
    votes = np.concatenate([tree.value[:, 0] for tree in trees])
    return {
        "forest.roots": np.cumsum([0, *(tree.node_count for tree in trees[:-1])]),
        "forest.reads": np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.uint8),
        "forest.cuts": np.concatenate([tree.threshold for tree in trees]).astype(np.float32),
        "forest.skips": np.concatenate(skips).astype(np.uint16),
        "forest.votes": (255 * votes).round().astype(np.uint8),
    }


def _ruled(rows: Sequence[Featured]) -> dict[str, Floats]:
    """How labels fall when the rules give each answer. The rules' answer always stays on top."""
    tables = {}
    for question in QUESTIONS:
        counts = _WRONG + _RIGHT * np.eye(len(OPTIONS), dtype=np.float32)
        for example, features in rows:
            outcome = features.finding.outcome
            # What may act is what the table must be right about.
            counted = outcome in RULED and features.legible and outcome != Outcome.CONFLICT
            if example.question == question and counted:
                counts[OPTIONS.index(RULED[outcome]), OPTIONS.index(example.label)] += 1
        counts = np.minimum(counts, 0.95 * counts.diagonal()[:, None] + np.diag(counts.diagonal()))
        tables[f"{question}.ruled"] = counts / counts.sum(1, keepdims=True)
    return tables


def _support(rows: Sequence[Featured]) -> dict[str, Floats]:
    cited = [sentence in row.example.cited for row in rows for sentence in row.example.sentences]
    facts = np.concatenate([row.features.facts for row in rows])
    model = LogisticRegression(max_iter=1000).fit(facts, cited)
    bias = model.intercept_ - np.log(_CITED / (1 - _CITED))
    weights = {"support.weight": model.coef_[0], "support.bias": bias}
    return {name: tensor.astype(np.float32) for name, tensor in weights.items()}
