"""Learn-then-Test for answers that come in clusters: one patient's, and one trial's.

The binomial test is run on an effective sample size (Korn and Graubard's method), so the bound is
approximate. A simulation in the tests checks it.
"""

from collections import Counter
from functools import partial

import numpy as np
from scipy.stats import beta, norm, t

from clingate_server.question import MAX_ERROR_GRID, Threshold
from clingate_tools.evaluation.certify import CONFIDENCE, loosest
from clingate_tools.evaluation.intervals import Array

# A few errors cannot show how they cluster, so this much is always assumed within a patient.
MIN_CORRELATION = 0.05
_MIN_CLUSTERS = 10
_THRESHOLDS = np.arange(99, 59, -1) / 100
# Testing starts where this many answers act, since fewer cannot pass, but not below _LOWEST_START.
_STARTS, _LOWEST_START = (50, 150), 0.85


def upper_bound(
    wrong: Array, patients: Array, trials: Array, level: float = 1 - CONFIDENCE
) -> float:
    """The share of wrong answers is above this with a chance of `level`."""
    count = min(len(np.unique(patients)), len(np.unique(trials)))
    if count < _MIN_CLUSTERS or wrong.all():
        return 1.0
    effect = 1 + _excess(wrong, patients, MIN_CORRELATION) + _excess(wrong, trials, 0)
    size = len(wrong) / effect * (norm.isf(level) / t.isf(level, count - 1)) ** 2
    return float(beta.isf(level, size * wrong.mean() + 1, size * (1 - wrong.mean())))


def _excess(wrong: Array, clusters: Array, correlation: float) -> float:
    """What the clusters add to the variance, as a multiple of the binomial's."""
    _, cluster, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    rate, assumed = wrong.mean(), (sizes @ sizes / len(wrong) - 1) * correlation
    if not rate:
        return float(assumed)
    residuals = np.bincount(cluster, wrong) - rate * sizes
    spread = residuals @ residuals * len(sizes) / (len(sizes) - 1)
    return float(max(assumed, spread / (len(wrong) * rate * (1 - rate)) - 1))


def certify(scores: Array, wrong: Array, patients: Array, trials: Array) -> dict[float, Threshold]:
    """The loosest threshold at each max_error. The order of the tests depends on no label."""
    acts = [scores >= threshold for threshold in _THRESHOLDS]
    counts, lowest = [each.sum() for each in acts], (_THRESHOLDS > _LOWEST_START).sum()
    starts = Counter(int(min(np.searchsorted(counts, least), lowest)) for least in _STARTS)
    shares = {index: count / len(_STARTS) for index, count in starts.items()}

    def passes(max_error: float, index: int, level: float) -> bool:
        its = acts[index]
        return upper_bound(wrong[its], patients[its], trials[its], level) <= max_error

    return {
        max_error: Threshold(p_act=_THRESHOLDS[index], coverage=round(acts[index].mean(), 4))
        for max_error in MAX_ERROR_GRID
        if (index := loosest(len(acts), partial(passes, max_error), shares)) >= 0
    }
