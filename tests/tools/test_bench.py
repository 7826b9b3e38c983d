import json
import math
import os
import time
from pathlib import Path

import pytest

from clingate_tools.bench import cases
from clingate_tools.bench.measure import median, ratio, under_load
from clingate_tools.evaluation.intervals import Interval


@pytest.mark.slow
def test_a_short_run_gives_every_figure(cli):
    short = "--cases=20", "--rounds=1", "--seconds=0.1", "--soak=0.2", "--no-baseline-a"
    result = cli("bench", "--json", *short, CLINGATE_DATA="")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    figures = {(row["section"], row["name"]): row for row in report["figures"]}
    assert all(math.isfinite(row["value"]) for row in figures.values())
    assert sum(row["met"] is not None for row in figures.values()) == 10
    unseen = [row["value"] for (section, _), row in figures.items() if "never seen" in section]
    assert unseen[2] == pytest.approx(unseen[1] / unseen[0])
    assert figures["Inside an unseen case", "encoder"]["low"] > 0
    assert figures["A patient's message", "faster than B"]["low"] > 0
    assert report["setup"]["spans received"] > 200


def test_a_ratio_pairs_its_samples_and_skips_gaps():
    assert ratio([2, 20, math.nan, 200], [1, 10, 1e6, 100]) == Interval(2, 2, 2)
    found = median(range(101))
    assert 35 < found.low < found.value == 50 < found.high < 65


def test_latency_under_load_includes_the_backlog():
    # 32 callers cannot keep up with these arrivals, so the last must wait for nine others.
    assert max(under_load(lambda _: time.sleep(0.01), rate=320_000, seconds=0.001)) > 90


def test_written_cases_are_seeded():
    assert cases.load(None, 30, seed=1) == cases.load(None, 30, seed=1)
    assert cases.load(None, 30, seed=1) != cases.load(None, 30, seed=2)


@pytest.mark.skipif(not os.environ.get("CLINGATE_DATA"), reason="needs CLINGATE_DATA")
@pytest.mark.parametrize(("load", "within"), [(cases.load, 0.1), (cases.load_messages, 0.5)])
def test_written_cases_are_as_long_as_public_ones(load, within):
    public, written = (
        median([len(case) for case in load(data, 300, seed=0)[1]]).value
        for data in (Path(os.environ["CLINGATE_DATA"]), None)
    )
    assert written == pytest.approx(public, rel=within)
