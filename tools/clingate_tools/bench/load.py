"""Many callers at once: throughput, the tail, and memory."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import psutil

from clingate import Gate
from clingate_text import split
from clingate_tools.bench.baselines import Stock
from clingate_tools.bench.measure import (
    median,
    paired,
    ratio,
    throughput,
    under_load,
)
from clingate_tools.bench.report import Figure
from clingate_tools.evaluation.intervals import Interval

_CALLERS = 16


def against_stock(
    uncached: Gate, stock: Mapping[int, Stock], cases: Sequence[str], rounds: int, seconds: float
) -> Iterator[Figure]:
    """`stock` is baseline B by its number of threads."""

    def call(serial: int) -> None:
        uncached.decide(cases[serial % len(cases)])

    cores = max(stock)
    settings = {
        f"{cores // threads} x {threads} threads, batches of {size}": partial(
            _stock_throughput, stock[threads], cores // threads, size, cases, seconds
        )
        for threads in stock
        for size in (1, 4)
    }
    best = max(settings, key=lambda name: settings[name]())
    pairs = [(throughput(call, _CALLERS, seconds), settings[best]()) for _ in range(rounds)]
    ours, theirs = zip(*pairs, strict=True)
    row = partial(Figure, f"{_CALLERS} callers, unseen cases")
    yield row("clingate", "cases/s", peak := median(ours))
    yield row(f"B at its best: {best}", "cases/s", median(theirs))
    yield row("more than B", "x", ratio(ours, theirs), at_least=2)

    ms = under_load(call, peak.value / 2, rounds * seconds)
    row = partial(Figure, "At half of that load")
    yield row("median", "ms", median(ms))
    yield row("p99", "ms", paired(partial(np.percentile, q=99), ms))
    tail = paired(lambda sample: np.percentile(sample, 99) / np.median(sample), ms)
    yield row("p99 over median", "x", tail, at_most=4)


def _stock_throughput(
    stock: Callable[..., object], callers: int, size: int, cases: Sequence[str], seconds: float
) -> float:
    # Sorted, so that B pads as little as it can; shuffled, so that a short round is a fair sample.
    ordered = sorted(cases, key=len)
    starts = np.random.default_rng(0).permutation(len(ordered) // size) * size
    batches = [ordered[start : start + size] for start in starts]
    return size * throughput(lambda n: stock(*batches[n % len(batches)]), callers, seconds)


def soak(cached: Gate, pid: int, cases: Sequence[str], seconds: float) -> Iterator[Figure]:
    """Every fact is made new, so the cache fills and then turns over."""
    states = [split(case) for case in cases]
    serials = itertools.count()

    def call(_: int) -> None:
        serial = next(serials)
        cached.decide([f"{serial} {fact}" for fact in states[serial % len(states)]])

    resident = []
    for _ in range(10):
        throughput(call, _CALLERS, seconds / 10)
        resident.append(psutil.Process(pid).memory_info().rss / 1e6)
    row = partial(Figure, "The sidecar")
    yield row(f"most memory in a {seconds:g} s soak", "MB", Interval(max(resident)), at_most=300)
    yield row("growth in its second half", "MB", Interval(resident[-1] - resident[4]), at_most=5)
