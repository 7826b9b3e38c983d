"""Learn-then-Test for answers that come in clusters, such as one patient's criteria.

The binomial test is run on an effective sample size (Korn and Graubard's method), so the bound is
approximate. A simulation in the tests checks it.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.stats import beta, norm, t

from clingate_server.question import MAX_ERROR_GRID, Threshold
from clingate_tools.evaluation.certify import CONFIDENCE, loosest
from clingate_tools.evaluation.intervals import Array

# A few errors cannot show how they cluster, so this much correlation is always assumed.
MIN_CORRELATION = 0.05
# The served head is not one of those that were tested, so the bound must clear max_error by this.
CROSS_FITTING_MARGIN = 0.10
_MIN_CLUSTERS = 10


def upper_bound(wrong: Array, clusters: Array) -> float:
    """An upper confidence limit for the share of wrong answers."""
    _, cluster, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    count = len(sizes)
    if count < _MIN_CLUSTERS or wrong.all():
        return 1.0
    rate = wrong.mean()
    effect = 1 + (sizes @ sizes / len(wrong) - 1) * MIN_CORRELATION
    if rate:
        residuals = np.bincount(cluster, wrong) - rate * sizes
        spread = residuals @ residuals * count / (count - 1)
        effect = max(effect, spread / (len(wrong) * rate * (1 - rate)))
    size = len(wrong) / effect * (norm.ppf(CONFIDENCE) / t.ppf(CONFIDENCE, count - 1)) ** 2
    return float(beta.ppf(CONFIDENCE, size * rate + 1, size * (1 - rate)))


def certify(
    scores: Array, wrong: Array, clusters: Array, thresholds: Sequence[float]
) -> dict[float, Threshold]:
    """The loosest threshold at each max_error, testing the strictest first until one fails."""
    bounds = [upper_bound(wrong[scores >= each], clusters[scores >= each]) for each in thresholds]

    def passes(max_error: float, index: int, _: float) -> bool:
        return bounds[index] <= max_error * (1 - CROSS_FITTING_MARGIN)

    return {
        max_error: Threshold(
            p_act=thresholds[index], coverage=round(float(np.mean(scores >= thresholds[index])), 4)
        )
        for max_error in MAX_ERROR_GRID
        if (index := loosest(len(bounds), partial(passes, max_error))) >= 0
    }
