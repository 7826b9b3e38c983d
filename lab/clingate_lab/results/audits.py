"""Simulates audits through the client's own test: how soon it stops a question, and how rarely."""

import math
from copy import deepcopy

import numpy as np
from scipy.stats import binom

from clingate._recording.watch import Trial
from clingate_lab.markdown import markdown
from clingate_lab.results.run import Parts, Run
from clingate_tools.evaluation.intervals import Array, share
from clingate_tools.evaluation.report import Table

_RUNS, _AUDITS, _SOUND_FIRST = 1000, 5000, 5000
_BROKEN = {0.05: (0.10, 0.20), 0.10: (0.15, 0.20, 0.30, 0.50, 1.0), 0.20: (0.30, 0.50)}
# max_error, the true rate, and how many audits in a row are of one patient and have one result.
_SOUND = ((0.05, 0.05, 1), (0.10, 0.05, 1), (0.10, 0.10, 1), (0.20, 0.20, 1), (0.10, 0.10, 5))
_HISTORIES = 50
_LEAST_AUDITS, _LEVEL = 30, 0.01


def measure(run: Run) -> Parts:
    runs, rng = min(run.sample or _RUNS, _RUNS), np.random.default_rng(0)
    return {
        "runs": f"{runs:,}",
        "audits": f"{_AUDITS:,}",
        "delays": markdown("", _delays(runs, rng)),
        "false_stops": markdown("", _false_stops(runs, rng)),
    }


def _stop(trial: Trial, wrong: Array, turns: int = 1, prefix: str = "") -> float:
    """The audit at which the question stops, or infinity."""
    for index, each in enumerate(wrong.tolist()):
        trial.add(f"{prefix}{index // turns}", not each)
        if trial.broken:
            return index + 1
    return math.inf


def _delays(runs: int, rng: np.random.Generator) -> Table:
    table: Table = {}
    for bound, rates in _BROKEN.items():
        seasoned = [Trial(bound) for _ in range(_HISTORIES)]
        for trial in seasoned:
            _stop(trial, rng.random(_SOUND_FIRST) < bound / 2, prefix="earlier")
        starts = {"From the start": [Trial(bound)], f"After {_SOUND_FIRST:,} sound": seasoned}
        for rate in rates:
            row = table[f"max_error {bound:.2f}, true rate {rate:.2f}"] = {}
            for name, trials in starts.items():
                stops = [
                    _stop(deepcopy(trials[n % len(trials)]), rng.random(_AUDITS) < rate)
                    for n in range(runs)
                ]
                row[f"{name}: median"] = _quantile(stops, 0.5)
                row[f"{name}: nine in ten"] = _quantile(stops, 0.9)
    return table


def _quantile(stops: list[float], level: float) -> str:
    """With the order statistics that hold it at 95%."""
    ranks = binom.ppf([0.5, 0.025, 0.975], len(stops), level).astype(int)
    value, low, high = (f"{sorted(stops)[rank - 1]:,.0f}" for rank in ranks)
    return f"{value} ({low} to {high})"


def _false_stops(runs: int, rng: np.random.Generator) -> Table:
    table: Table = {}
    for bound, rate, turns in _SOUND:
        draws = (rng.random((runs, _AUDITS // turns)) < rate).repeat(turns, 1)
        ours = np.array([_stop(Trial(bound), wrong, turns) < math.inf for wrong in draws])
        limits = binom.isf(_LEVEL, np.arange(1, _AUDITS + 1), bound)
        theirs = (draws.cumsum(1) > limits)[:, _LEAST_AUDITS - 1 :].any(1)
        repeats = f", each patient {turns} times" if turns > 1 else ""
        table[f"max_error {bound:.2f}, true rate {rate:.2f}{repeats}"] = {
            "Stopped by clingate": share(ours, np.arange(runs)),
            "By a binomial test after each audit": share(theirs, np.arange(runs)),
        }
    return table
