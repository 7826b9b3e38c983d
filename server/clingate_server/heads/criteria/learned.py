"""The learned head. One regression says what silence on the criterion would mean. A second, and a
forest, then weigh that with what the record has, and their answers are averaged."""

from typing import NamedTuple

import numpy as np

from clingate_server.heads.criteria.features import Features, Wording
from clingate_server.heads.odds import softmax
from clingate_server.reading import Floats, Ints, Tensors

_FOREST_SHARE = 0.7


class Inputs(NamedTuple):
    """What a regression reads. Its weights have the same names."""

    numbers: Floats
    meaning: Floats
    words: Ints


def of_criterion(wording: Wording, meaning: Floats) -> Inputs:
    return Inputs(wording.numbers, meaning, wording.words)


def of_pair(weights: Tensors, question: str, features: Features) -> Inputs:
    alone = of_criterion(features.wording, features.meaning)
    silence = _regression(weights, f"silence.{question}", alone)
    numbers = [features.numbers, alone.numbers, 3 * silence, np.log(silence + 0.01) / 2]
    return alone._replace(numbers=np.concatenate(numbers))


def for_forest(weights: Tensors, exclusion: bool, inputs: Inputs, written: bool = False) -> Floats:
    """`written` marks model-written training rows, whose mix of labels is their own."""
    along = inputs.meaning @ weights["forest.directions"]
    return np.concatenate([inputs.numbers, along, [exclusion, written]], dtype=np.float32)


def probabilities(weights: Tensors, question: str, features: Features) -> Floats:
    inputs = of_pair(weights, question, features)
    forest = _forest(weights, for_forest(weights, features.exclusion, inputs))
    return _FOREST_SHARE * forest + (1 - _FOREST_SHARE) * _regression(weights, question, inputs)


def _regression(weights: Tensors, name: str, inputs: Inputs) -> Floats:
    return softmax(
        inputs.numbers @ weights[f"{name}.numbers"]
        + inputs.meaning @ weights[f"{name}.meaning"]
        + weights[f"{name}.words"][inputs.words].sum(0) / max(len(inputs.words), 1) ** 0.5
        + weights[f"{name}.bias"]
    )


def _forest(weights: Tensors, row: Floats) -> Floats:
    """All trees descend at once. A node's first child follows it, and a leaf leads to itself."""
    reads, cuts, skips = (weights[f"forest.{name}"] for name in ("reads", "cuts", "skips"))
    nodes = weights["forest.roots"].astype(np.intp)
    while (ahead := skips[nodes]).any():
        nodes += np.where(row[reads[nodes]] <= cuts[nodes], ahead > 0, ahead)
    votes: Floats = weights["forest.votes"][nodes].sum(0, np.float32)
    votes /= votes.sum()
    return votes
