"""Whether more cores help: the sidecar and its callers, held to one core and then to two."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import psutil

from clingate import Gate
from clingate_tools.bench.load import CALLERS
from clingate_tools.bench.measure import connect, median, ratio, throughput
from clingate_tools.bench.report import Figure
from clingate_tools.embedded import sidecar
from clingate_tools.evaluation.intervals import Interval

_ONE, _TWO, _WORKERS = "one core", "two cores", "two cores, with --workers 2"
_SETUPS = {_ONE: (1, 0), _TWO: (2, 0), _WORKERS: (2, 2)}


def can_compare() -> bool:
    return hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) > 1


def one_against_two(cases: Sequence[str], rounds: int, seconds: float) -> Iterator[Figure]:
    rates: dict[str, list[float]] = {name: [] for name in _SETUPS}
    with ExitStack() as stack:
        gates, pids = {}, {}
        for name, (cores, workers) in _SETUPS.items():
            with _held_to(cores):
                started = stack.enter_context(sidecar("--cache-mb=0", f"--workers={workers}"))
            gates[name], pids[name] = (
                stack.enter_context(connect(started.address)),
                started.process.pid,
            )
            _calls(gates[name], cases, seconds / 10)
        family = [front := psutil.Process(pids[_WORKERS]), *front.children(recursive=True)]
        passing, deciding = [], []
        for _ in range(rounds):
            before, calls = [*map(_cpu_ms, family)], {}
            for name, (cores, _) in _SETUPS.items():
                with _held_to(cores):
                    rate, calls[name] = _calls(gates[name], cases, seconds)
                rates[name].append(rate)
            spent = [_cpu_ms(each) - then for each, then in zip(family, before, strict=True)]
            passing.append(spent[0] / calls[_WORKERS])
            deciding.append(sum(spent[1:]) / calls[_WORKERS])
        memory = sum(each.memory_full_info().pss for each in family) / 1e6

    section = "More cores"
    for name, sample in rates.items():
        yield Figure(section, name, "cases/s", median(sample))
    yield Figure(section, "two cores against one", "x", ratio(rates[_TWO], rates[_ONE]))
    yield Figure(section, "CPU time of a call, in its worker", "ms", inner := median(deciding))
    yield Figure(section, "and in the process that passes it on", "ms", outer := median(passing))
    # That process is one thread at a time, however many workers it has.
    expected = 1e3 / max((inner.value + outer.value) / 8, outer.value)
    yield Figure(section, "so on eight cores, expect at most", "cases/s", Interval(expected))
    yield Figure(section, "memory with two workers", "MB", Interval(memory))


def _calls(gate: Gate, cases: Sequence[str], seconds: float) -> tuple[float, int]:
    """How many a second, and how many in all."""
    serials = itertools.count()
    rate = throughput(lambda _: gate.decide(cases[next(serials) % len(cases)]), CALLERS, seconds)
    return rate, next(serials)


def _cpu_ms(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2]) * 1e3


@contextmanager
def _held_to(cores: int) -> Iterator[None]:
    """Every thread of this process, and what they start."""

    def hold(chosen: Sequence[int]) -> None:
        for thread in psutil.Process().threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, chosen)

    allowed = sorted(os.sched_getaffinity(0))
    hold(allowed[:cores])
    try:
        yield
    finally:
        hold(allowed)
