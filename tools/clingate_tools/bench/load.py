"""Many callers at once: throughput, the tail, and memory."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import psutil

from clingate import Decision, Gate
from clingate_text import split
from clingate_tools.bench.baselines import Stock
from clingate_tools.bench.cases import Kind
from clingate_tools.bench.measure import (
    median,
    milliseconds,
    paired,
    queued,
    ratio,
    throughput,
    under_load,
)
from clingate_tools.bench.report import Figure
from clingate_tools.evaluation.intervals import Interval

CALLERS = 16


def against_stock(
    uncached: Gate, stock: Mapping[int, Stock], kind: Kind, rounds: int, seconds: float
) -> Iterator[Figure]:
    """`stock` is baseline B by its number of threads."""
    cases = kind.texts

    def call(serial: int) -> Decision:
        return uncached.decide(cases[serial % len(cases)], kind.ask)

    cores = max(stock)
    settings = {
        f"{cores // threads} x {threads} threads, batches of {size}": partial(
            _stock_throughput, stock[threads], cores // threads, size, cases, seconds
        )
        for threads in stock
        for size in (1, 4)
    }
    best = max(settings, key=lambda name: settings[name]())
    pairs = [(throughput(call, CALLERS, seconds), settings[best]()) for _ in range(rounds)]
    ours, theirs = zip(*pairs, strict=True)
    row = partial(Figure, f"{kind.name}, {CALLERS} callers")
    yield row("clingate", "cases/s", peak := median(ours))
    yield row(f"B at its best: {best}", "cases/s", median(theirs))
    yield row("against B", "x", ratio(ours, theirs), at_least=2)

    ms = under_load(call, peak.value / 2, rounds * seconds)
    row = partial(Figure, f"{kind.name}, at half of that load")
    yield row("median", "ms", median(ms))
    yield row("p99", "ms", paired(partial(np.percentile, q=99), ms))
    yield row("p99 over median", "x", paired(_tail, ms), at_most=3)
    alone = [milliseconds(call, serial) for serial in range(len(cases))]
    yield row("the same for one caller", "x", paired(_tail, alone))
    yield row("the same for a simulated queue", "x", Interval(_tail(queued(alone, busy=0.5))))


def _tail(ms: Sequence[float]) -> float:
    return float(np.percentile(ms, 99) / np.median(ms))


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
        throughput(call, CALLERS, seconds / 10)
        resident.append(_megabytes(psutil.Process(pid)))
    row = partial(Figure, "The sidecar")
    yield row(f"most memory in a {seconds:g} s soak", "MB", Interval(max(resident)), at_most=350)
    yield row("growth in its second half", "MB", Interval(resident[-1] - resident[4]), at_most=5)


def _megabytes(sidecar: psutil.Process) -> float:
    """Its resident size, and each worker's share of theirs where the system can tell."""
    workers = [each.memory_full_info() for each in sidecar.children(recursive=True)]
    shares = [getattr(each, "pss", each.rss) for each in workers]
    return float(sidecar.memory_info().rss + sum(shares)) / 1e6
