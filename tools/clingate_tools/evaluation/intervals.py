"""Estimates with 95% intervals. Rows of one case are not independent, so cases are resampled."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

RESAMPLES = 400
# A share costs next to nothing to resample.
_SHARE_RESAMPLES = 2000


@dataclass(frozen=True)
class Interval:
    value: float
    low: float | None = None
    high: float | None = None
    # Of a share: its numerator and denominator.
    count: int | None = None
    of: int | None = None
    # Of an error rate: whether it is significantly above max_error.
    above_bound: bool | None = None


def point(value: float) -> Interval | None:
    return None if math.isnan(value) else Interval(float(value))


def share(hits: Array, cases: Array, level: float = 0.95) -> Interval | None:
    """An exact binomial interval, widened to the grouped bootstrap's where cases repeat."""
    from scipy.stats import binomtest  # `clingate bench` resamples, and runs without scipy

    if not len(hits):
        return None
    count, of = int(hits.sum()), len(hits)
    _, case, sizes = np.unique(cases, return_inverse=True, return_counts=True)
    # Resampling finds no spread in rows that all agree, so each case then counts once.
    trials = len(sizes) if count in (0, of) else of
    low, high = binomtest(count * trials // of, trials).proportion_ci(level)
    if len(sizes) < of:
        drawn = np.random.default_rng(0).integers(len(sizes), size=(_SHARE_RESAMPLES, len(sizes)))
        shares = np.bincount(case, hits)[drawn].sum(1) / sizes[drawn].sum(1)
        lower, upper = np.quantile(shares, [(1 - level) / 2, (1 + level) / 2])
        low, high = min(low, lower), max(high, upper)
    return Interval(count / of, float(low), float(high), count, of)


def error_rate(wrong: Array, cases: Array, max_error: float) -> Interval | None:
    """The share of wrong acts, tested against the bound one-sided at 5%."""
    rate, narrow = share(wrong, cases), share(wrong, cases, 0.90)
    return rate and narrow and replace(rate, above_bound=(narrow.low or 0) > max_error)


def bootstrap(
    statistics: Callable[[Array], Mapping[str, float]], cases: Array
) -> dict[str, Interval | None]:
    """Percentile intervals for `statistics` of row numbers. NaN stands for undefined."""
    _, case, sizes = np.unique(cases, return_inverse=True, return_counts=True)
    rows, rng = np.arange(len(cases)), np.random.default_rng(0)
    samples = []
    for _ in range(RESAMPLES if len(sizes) > 1 else 0):
        copies = np.bincount(rng.integers(len(sizes), size=len(sizes)), minlength=len(sizes))
        samples.append(statistics(rows.repeat(copies[case])))
    intervals = {}
    for name, value in statistics(rows).items():
        intervals[name] = point(value)
        if defined := [sample[name] for sample in samples if not math.isnan(sample[name])]:
            intervals[name] = Interval(float(value), *np.quantile(defined, [0.025, 0.975]).tolist())
    return intervals
