"""Timing, load, and statistics of timings."""

import itertools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from clingate import Gate
from clingate_tools.evaluation.intervals import Interval, bootstrap

T = TypeVar("T")

# Long enough for an idle thread pool to stop spinning, and so not slow the next contender.
_SETTLE_SECONDS = 0.05
_BLOCK = 20


def connect(address: str) -> Gate:
    # A fallback is quick too, and must never be timed as a decision.
    return Gate(address, timeout=30, on_error="raise", tls=False)


def milliseconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return (time.perf_counter() - start) * 1e3


def interleave(
    contenders: Mapping[str, Callable[[T], float]], cases: Sequence[T]
) -> dict[str, list[float]]:
    """Each one's sample for every case. They take turns, so a noisy spell slows all alike."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for start in range(0, len(cases), _BLOCK):
        for name, sample in contenders.items():
            time.sleep(_SETTLE_SECONDS)
            samples[name] += map(sample, cases[start : start + _BLOCK])
    return samples


def throughput(call: Callable[[int], object], callers: int, seconds: float) -> float:
    """Calls a second, when each caller makes the next as soon as the last returns."""
    serial = itertools.count()
    time.sleep(_SETTLE_SECONDS)
    start = time.perf_counter()

    def caller(_: int) -> None:
        while time.perf_counter() < start + seconds:
            call(next(serial))

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(caller, range(callers)))
    return next(serial) / (time.perf_counter() - start)


def under_load(call: Callable[[int], object], rate: float, seconds: float) -> list[float]:
    """Milliseconds for calls that arrive at random. Each is timed from when it was due."""
    gaps = np.random.default_rng(0).exponential(1 / rate, max(2, int(rate * seconds)))
    due = (time.perf_counter() + _SETTLE_SECONDS + gaps.cumsum()).tolist()

    def arrival(index: int) -> float:
        time.sleep(max(0, due[index] - time.perf_counter()))
        call(index)
        return float(time.perf_counter() - due[index]) * 1e3

    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(arrival, range(len(due))))


def queued(service: Sequence[float], busy: float, calls: int = 20_000) -> list[float]:
    """The same for a simulated server that takes these times, in order, and has no other cost."""
    rng = np.random.default_rng(0)
    gaps, times = rng.exponential(np.mean(service) / busy, calls), rng.choice(service, calls)
    waits = [0.0]
    for gap, taken in zip(gaps.tolist(), times.tolist(), strict=True):
        waits.append(max(waits[-1] - gap, 0) + taken)
    return waits[1:]


def paired(statistic: Callable[..., Any], *samples: Sequence[float]) -> Interval:
    """A statistic of paired samples. A case that is NaN in any of them is left out of all."""
    columns = np.array(samples)
    columns = columns[:, ~np.isnan(columns).any(axis=0)]
    found = bootstrap(lambda rows: {"": statistic(*columns[:, rows])}, np.arange(columns.shape[1]))
    return found[""] or Interval(math.nan)


def median(sample: Sequence[float]) -> Interval:
    return paired(np.median, sample)


def ratio(above: Sequence[float], below: Sequence[float]) -> Interval:
    return paired(lambda a, b: np.median(a) / np.median(b), above, below)
