import json
import math
import os
import time
from functools import partial
from pathlib import Path

import pytest

from clingate_tools.bench import cases, cores
from clingate_tools.bench.measure import median, queued, ratio, under_load
from clingate_tools.evaluation.intervals import Interval


@pytest.mark.slow
def test_a_short_run_gives_every_figure(cli):
    short = "--cases=20", "--rounds=1", "--seconds=0.1", "--soak=0.2", "--no-baseline-a"
    result = cli("bench", "--json", *short, "--no-baseline-c", CLINGATE_DATA="")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    figures = {(row["section"], row["name"]): row for row in report["figures"]}
    assert all(math.isfinite(row["value"]) for row in figures.values())
    assert sum(row["met"] is not None for row in figures.values()) == 18
    for kind in ("Vignettes", "Messages of over 25 words", "One-line messages"):
        unseen = {
            name: row["value"] for (at, name), row in figures.items() if at == f"{kind}, never seen"
        }
        for ours in ("in process", "through gRPC"):
            expected = unseen["B: int8 MiniLM"] / unseen[ours]
            assert unseen[f"{ours}, against B"] == pytest.approx(expected)
    assert (("More cores", "two cores against one") in figures) == cores.can_compare()
    assert report["setup"]["spans received"] > 200


def test_a_ratio_pairs_its_samples_and_skips_gaps():
    assert ratio([2, 20, math.nan, 200], [1, 10, 1e6, 100]) == Interval(2, 2, 2)
    found = median(range(101))
    assert 35 < found.low < found.value == 50 < found.high < 65


def test_latency_under_load_includes_the_backlog():
    # 32 callers cannot keep up with these arrivals, so the last must wait for nine others.
    assert max(under_load(lambda _: time.sleep(0.01), rate=320_000, seconds=0.001)) > 90


def test_the_simulated_queue_waits_as_long_as_theory_says():
    # With random arrivals, equal times and half load, the mean wait is half of one time.
    assert sum(queued([2.0], busy=0.5)) / 20_000 == pytest.approx(3, rel=0.03)


def test_written_cases_are_seeded():
    assert cases.load(None, 30, seed=1) == cases.load(None, 30, seed=1)
    assert cases.load(None, 30, seed=1) != cases.load(None, 30, seed=2)


@pytest.mark.skipif(not os.environ.get("CLINGATE_DATA"), reason="needs CLINGATE_DATA")
@pytest.mark.parametrize(
    ("load", "within"), [(cases.load, 0.1), (partial(cases.load_messages, long=True), 0.5)]
)
def test_written_cases_are_as_long_as_public_ones(load, within):
    public, written = (
        median([len(case) for case in load(data, 300, seed=0)[1]]).value
        for data in (Path(os.environ["CLINGATE_DATA"]), None)
    )
    assert written == pytest.approx(public, rel=within)
