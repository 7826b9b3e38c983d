"""Fits the criteria head's weights: a logistic regression, and a table for the rules' answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from clingate_lab.criteria.examples import Example
from clingate_server.heads.criteria import seal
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
from clingate_server.reading import Floats, Tensors

_C = 0.12
# Missing a gap in the record costs a coordinator more than checking one that is not there.
_LABEL_WEIGHTS = {INSUFFICIENT: 1.3, NOT_APPLICABLE: 1.3}
# A block's scale sets how freely it is fitted. What the two questions share is scaled by _SHARED.
_SCALES = {"numbers": 1.0, "meaning": 0.7, "words": 1.0, "bias": 3.0}
_SHARED = 0.5
# The criterion's vector is fitted along this many of its main directions.
_DIRECTIONS = 48
# Imagined rows for each of the rules' answers: right, and wrong in each way.
_RIGHT, _WRONG = 6, 0.25
# A fact is cited if physicians would cite it this often.
_CITED = 0.35
# How far past the annotated lengths a record or a criterion may go.
_LENGTH_FACTOR = 2


class Featured(NamedTuple):
    example: Example
    features: Features


def fit(rows: Sequence[Featured]) -> tuple[Tensors, Settings]:
    annotated = [row for row in rows if row.example.id >= 0]
    weights = {**_learned(rows), **_ruled(rows), **_support(annotated)}
    lengths = [row.features.record_tokens for row in annotated]
    settings = Settings(
        min_tokens=min(lengths) // _LENGTH_FACTOR,
        max_tokens=max(lengths) * _LENGTH_FACTOR,
        max_criterion_tokens=max(row.features.criterion_tokens for row in annotated),
        rules_sha256=seal.rules_hash(),
    )
    return {name: tensor.astype(np.float32) for name, tensor in weights.items()}, settings


def _learned(rows: Sequence[Featured]) -> dict[str, Floats]:
    words = np.zeros((len(rows), BUCKETS), np.float32)
    for bag, (_, features) in zip(words, rows, strict=True):
        bag[features.words] = max(len(features.words), 1) ** -0.5
    meanings = np.array([row.features.meaning for row in rows])
    directions = np.linalg.eigh(meanings.T @ meanings)[1][:, -_DIRECTIONS:]
    blocks = {
        "numbers": np.array([row.features.numbers for row in rows]),
        "meaning": meanings @ directions,
        "words": words,
        "bias": np.ones((len(rows), 1)),
    }
    inputs = sparse.hstack([sparse.csr_array(blocks[name] * s) for name, s in _SCALES.items()])
    asked = np.array([[row.example.question == name for name in QUESTIONS] for row in rows])
    written = np.array([row.example.id < 0 for row in rows])
    # The last columns absorb the model-labelled rows' own mix of labels, and are not served.
    design = [inputs * _SHARED, *(inputs.multiply(a[:, None]) for a in asked.T)]
    model = LogisticRegression(C=_C, solver="newton-cg").fit(
        sparse.hstack([*design, sparse.csr_array(asked * written[:, None] * 1.0)]).tocsr(),
        [OPTIONS.index(row.example.label) for row in rows],
        sample_weight=[_LABEL_WEIGHTS.get(row.example.label, 1) for row in rows],
    )
    shared, *own = np.split(model.coef_.T[: -len(QUESTIONS)], 1 + len(QUESTIONS))
    ends = np.cumsum([blocks[name].shape[1] for name in _SCALES])[:-1]
    weights: dict[str, Floats] = {}
    for question, its in zip(QUESTIONS, own, strict=True):
        parts = zip(_SCALES.items(), np.split(shared * _SHARED + its, ends), strict=True)
        weights |= {f"{question}.{name}": part * scale for (name, scale), part in parts}
        weights[f"{question}.meaning"] = directions @ weights[f"{question}.meaning"]
        weights[f"{question}.bias"] = weights[f"{question}.bias"][0] + model.intercept_
    return weights


def _ruled(rows: Sequence[Featured]) -> dict[str, Floats]:
    """How labels fall when the rules give each answer. The rules' answer always stays on top."""
    tables = {}
    for question in QUESTIONS:
        counts = _WRONG + _RIGHT * np.eye(len(OPTIONS), dtype=np.float32)
        for example, features in rows:
            outcome = features.finding.outcome
            if example.question == question and outcome in RULED and outcome != Outcome.CONFLICT:
                counts[OPTIONS.index(RULED[outcome]), OPTIONS.index(example.label)] += 1
        counts = np.minimum(counts, 0.95 * counts.diagonal()[:, None] + np.diag(counts.diagonal()))
        tables[f"{question}.ruled"] = counts / counts.sum(1, keepdims=True)
    return tables


def _support(rows: Sequence[Featured]) -> dict[str, Floats]:
    cited = [sentence in row.example.cited for row in rows for sentence in row.example.sentences]
    facts = np.concatenate([row.features.facts for row in rows])
    model = LogisticRegression(max_iter=1000).fit(facts, cited)
    bias = model.intercept_ - np.log(_CITED / (1 - _CITED))
    return {"support.weight": model.coef_[0], "support.bias": bias}
