"""Linear models that each score every option from their own part of the features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clingate_server.encoder.encoder import unit
from clingate_server.heads.fitted.features import WORDS, Features
from clingate_server.reading import Floats, Ints, Tensors

# The places in `Votes.signs`. A subject's `Features.match` follows, and then the numbers.
TOKENS, FACTS, DENIED, UNSEEN, STRANGE, TORN, SUBJECT = range(7)
# A state is compared with each option's cases by its terms, and by its first two views.
LIKENESSES = 3


class Terms(NamedTuple):
    rows: Ints
    values: Floats


class Votes(NamedTuple):
    """Of one state or, with one more axis in front, of many."""

    # A row for each expert, and a column for each option.
    scores: Floats
    # Measures of how like the fitted cases the state is.
    signs: Floats
    # A row for each way of comparing, and for each option the cosine to the mean of its cases.
    likeness: Floats

    def where(self, rows: NDArray[np.bool_] | Ints) -> "Votes":
        return Votes(*(part[rows] for part in self))


def weighted(features: Features, keys: Ints, idf: Floats) -> Terms:
    """The state's TF-IDF vector over a lexicon of sorted keys, whose row 0 is for any other."""
    rows = keys.searchsorted(features.keys, "right") - 1
    rows[keys[rows] != features.keys] = 0
    values = (1 + np.log(features.counts, dtype=np.float32)) * idf[rows]
    return Terms(rows, values / np.sqrt(values @ values))


def scalars(features: Features, numbers: Sequence[str]) -> list[float]:
    given = (features.numbers.get(name, 0.0) for name in numbers)
    return [*features.signs, *features.match, *given]


def hinges(values: Floats, knots: Floats) -> Floats:
    """How far each value is through each of its spans, so that a line in these can bend."""
    through = (values[..., None] - knots[:, :-1]) / np.maximum(np.diff(knots), 1e-9)
    return through.clip(0, 1).reshape(*values.shape[:-1], -1)  # type: ignore[no-any-return]


class Experts:
    def __init__(self, tensors: Tensors, numbers: Sequence[str]) -> None:
        # The lexicon's table is most of the bundle, so it stays in half precision.
        self._table = tensors["lexicon.weight"]
        self._keys = tensors["lexicon.keys"].astype(np.int64)
        self._weights = {
            name: tensor.astype(np.float32)
            for name, tensor in tensors.items()
            if name not in ("lexicon.weight", "lexicon.keys")
        }
        self._numbers = numbers

    def __call__(self, features: Features) -> Votes:
        weights, bias = self._weights, self._weights["experts.bias"]
        rows, values = weighted(features, self._keys, weights["lexicon.idf"])
        known = rows.nonzero()[0]
        lexical = values[known] @ self._table.take(rows[known], 0).astype(np.float32)
        lexical, shared = np.split(lexical, [2 * bias.shape[1]])
        views = (features.views[:, None] @ weights["views.weight"])[:, 0]
        measured = np.array(scalars(features, self._numbers)).clip(-1e30, 1e30).astype(np.float32)
        bent = hinges(measured, weights["scalars.knots"]) @ weights["scalars.weight"]
        # The last expert is a bias alone: how common each option is.
        scores = bias.copy()
        scores[:-1] += np.concatenate([lexical, views.ravel(), bent]).reshape(-1, bias.shape[1])

        words = rows[: features.keys.searchsorted(WORDS)]
        unseen = 1 - np.count_nonzero(words) / max(len(words), 1)
        offsets = features.views[: LIKENESSES - 1] - weights["likeness.centre"]
        explained = offsets[0] @ weights["domain.axes"]
        strange = offsets[0] @ offsets[0] - explained @ explained
        near = (unit(offsets)[:, None] @ weights["likeness.weight"])[:, 0]
        torn = self._torn(np.concatenate(features.meanings))
        signs = np.array([*features.signs, unseen, strange, torn, *measured[UNSEEN:]], np.float32)
        return Votes(scores, signs, np.vstack([shared, near]))

    def _torn(self, meanings: Floats) -> float:
        """How clearly some part of the state is about another option than its clearest part is."""
        centre, options = self._weights["likeness.centre"][0], self._weights["likeness.weight"][0]
        near = unit(meanings - centre) @ options
        leads = near - near[:, [near.max(0).argmax()]]
        return float(leads.max())
