"""Trains the experts. Each is a linear solve or a count, so there is no learning rate to tune."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigh, solve

from clingate_server.encoder.encoder import unit
from clingate_server.heads.fitted.experts import LIKENESSES, hinges, scalars, weighted
from clingate_server.heads.fitted.features import WINDOWS, WORDS, Features
from clingate_tools.evaluation.intervals import Array

# Keeps the lexicon's table under 8 MB, however many options there are.
_MAX_WEIGHTS, _MAX_KEYS = 1_300_000, 100_000
_RIDGE, _STEPS = 1.0, 12
_AXES = 32
_KNOTS = (0.01, 0.25, 0.5, 0.75, 0.99)


class Lessons(NamedTuple):
    """A row for each labelled state."""

    features: Sequence[Features]
    labels: Array
    cases: Array

    def where(self, keep: Array) -> "Lessons":
        kept = list(compress(self.features, keep))
        return Lessons(kept, self.labels[keep], self.cases[keep])


def experts(
    lessons: Lessons, options: int, numbers: Sequence[str], trained: Array
) -> dict[str, Array]:
    """The tensors that `Experts` reads, in the precision in which they are stored.

    `trained` has a column for each direction in which the shipped questions read a window.
    """
    # A case with many rows says more than a case with one, but far from in proportion.
    weights = np.bincount(lessons.cases)[lessons.cases].astype(np.float32) ** -0.75
    targets = np.eye(options, dtype=np.float32)[lessons.labels]

    keys, idf = _lexicon(lessons, min(_MAX_WEIGHTS // options, _MAX_KEYS))
    vectors = [weighted(each, keys, idf) for each in lessons.features]
    rows, values = map(np.concatenate, zip(*vectors, strict=True))
    ends = np.cumsum([0, *(len(each.rows) for each in vectors)])
    terms = sparse.csr_array((values * (rows > 0), rows, ends), (len(targets), len(keys)))
    terms.eliminate_zeros()
    telling = _telling(terms, targets, weights)
    ridge = _ridge(sparse.csr_array(terms.multiply(telling)), targets, weights) * telling[:, None]
    members = targets * weights[:, None]
    table = np.hstack([ridge, _bayes(terms, targets, weights), unit((terms.T @ members).T).T])

    views = np.stack([each.views for each in lessons.features], 1)
    measured = np.array([scalars(each, numbers) for each in lessons.features]).clip(-1e30, 1e30)
    knots = np.quantile(measured, _KNOTS, 0).T.astype(np.float32)
    dense = [*views, hinges(measured, knots).astype(np.float32)]
    fitted = (_discriminant(each, targets, weights) for each in dense)
    slopes, biases = map(list, zip(*fitted, strict=True))
    # Few cases cannot find those directions among hundreds, and most questions lie along them.
    slope, bias = _discriminant(views[WINDOWS] @ trained, targets, weights)
    slopes[WINDOWS] = slopes[WINDOWS] / 2 + trained @ slope
    biases[WINDOWS] = biases[WINDOWS] / 2 + bias
    prior = np.log(weights @ targets + 0.1)
    centres = weights @ views[: LIKENESSES - 1] / weights.sum()
    offsets = views[: LIKENESSES - 1] - centres[:, None]
    axes = eigh(offsets[0].T @ offsets[0])[1][:, -_AXES:]
    return {
        "lexicon.keys": keys.astype(np.int32),
        "lexicon.idf": idf,
        "lexicon.weight": table.astype(np.float16),
        "views.weight": np.array(slopes[:-1], np.float32),
        "scalars.knots": knots,
        "scalars.weight": slopes[-1].astype(np.float32),
        "experts.bias": np.vstack(
            [np.zeros((2, options)), *biases, prior - prior.mean()], dtype=np.float32
        ),
        "likeness.centre": centres,
        "likeness.weight": unit(members.T @ offsets).swapaxes(1, 2).astype(np.float16),
        "domain.axes": axes.astype(np.float16),
    }


def _lexicon(lessons: Lessons, limit: int) -> tuple[Array, Array]:
    """The commonest keys, behind a row for all others. One that a single case has is not kept."""
    sizes = [len(each.keys) for each in lessons.features]
    keys = np.concatenate([each.keys for each in lessons.features])
    pairs = np.sort(keys << 32 | lessons.cases.repeat(sizes))
    keys, cases = np.unique(pairs[np.diff(pairs, prepend=-1) > 0] >> 32, return_counts=True)
    kept = np.argsort(-cases * np.where(keys < WORDS, 4, 1), kind="stable")
    kept = np.sort(kept[cases[kept] > 1][:limit])
    idf = 1 + np.log(len(set(lessons.cases.tolist())) / np.r_[1, cases[kept]])
    return np.r_[-1, keys[kept]], idf.astype(np.float32)


def _telling(terms: sparse.csr_array, targets: Array, weights: Array) -> Array:
    """How far each term moves the odds of the options, so that one word can decide a long text."""
    prior = (weights @ targets + 0.1) / (weights @ targets + 0.1).sum()
    given = terms.sign().T @ (targets * weights[:, None]) + 3 * prior
    given /= given.sum(1, keepdims=True)
    scale = (given * np.log(given / prior)).sum(1).clip(1e-4) ** 0.4
    return scale / np.sqrt((terms.power(2) @ scale**2).mean() + 1e-9)  # type: ignore[no-any-return]


def _ridge(terms: sparse.csr_array, targets: Array, weights: Array) -> Array:
    """Least squares by conjugate gradients, for all options at once, which SciPy's cannot do."""
    root = np.sqrt(weights)[:, None]
    terms = sparse.csr_array(terms.multiply(root))
    residual = (targets - weights @ targets / weights.sum()) * root
    dual, direction = np.zeros_like(residual), residual.copy()
    size = (residual**2).sum(0)
    for _ in range(_STEPS):
        image = terms @ (terms.T @ direction) + _RIDGE * direction
        step = size / ((direction * image).sum(0) + 1e-12)
        dual += step * direction
        residual -= step * image
        size, before = (residual**2).sum(0), size
        direction = residual + size / (before + 1e-12) * direction
    return terms.T @ dual  # type: ignore[no-any-return]


def _bayes(terms: sparse.csr_array, targets: Array, weights: Array) -> Array:
    """Naive Bayes, smoothed towards the whole set. It learns most from an option with few cases."""
    counts = terms.T @ (targets * weights[:, None])
    overall = counts.sum(1, keepdims=True) + 0.1
    overall /= overall.sum()
    smoothing = counts.sum() / targets.shape[1] + 1e-6
    return np.log((counts + smoothing * overall) / (counts.sum(0) + smoothing) / overall)  # type: ignore[no-any-return]


def _discriminant(rows: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    """Linear discriminant analysis with shrinkage, and with weights, which scikit-learn's lacks."""
    centre = weights @ rows / weights.sum()
    members = targets * weights[:, None]
    means = members.T @ (rows - centre) / (members.sum(0)[:, None] + 1)
    spread = (rows - centre - targets @ means) * np.sqrt(weights / weights.sum())[:, None]
    covariance = (spread.T @ spread).astype(np.float64)
    width = len(covariance)
    shrinkage = min(2, 0.1 + 4 * width / weights.sum()) * covariance.trace() / width + 1e-6
    slopes = solve(covariance + shrinkage * np.eye(width), means.T, assume_a="pos")
    return slopes, -((centre + means / 2).T * slopes).sum(0)
