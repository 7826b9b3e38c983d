"""The search for thresholds, on simulated cases whose true error is known."""

import numpy as np
import pytest

from clingate_tools.evaluation.certify import NEVER, Trials
from clingate_tools.fitting.certificates import search


def draw(rng, cases, floor, slope):
    """Scores are uniform, and error rises in a line from `floor` as they fall."""
    scores = rng.random((cases, 1))
    return Trials(scores, rng.random((cases, 1)) < floor + slope * (1 - scores))


@pytest.mark.parametrize("cases", [100, 1000])
@pytest.mark.parametrize(("floor", "slope"), [(0, 0.5), (0.08, 0.1), (0.101, 0)])
def test_at_most_one_certificate_in_ten_is_false(cases, floor, slope):
    rng = np.random.default_rng(0)
    found = [search(draw(rng, cases, floor, slope))[0.10].threshold for _ in range(100)]
    assert sum(floor + slope * (1 - t) / 2 > 0.10 for t in found if t is not None) <= 10


def test_a_small_set_certifies_and_so_does_a_small_easy_share_of_a_large_one():
    rng = np.random.default_rng(0)
    assert search(draw(rng, 30, 0, 0))[0.10].whole.acts == 30
    hard = draw(rng, 5000, 0.5, 0)
    hard.wrong[hard.p_act > 0.95] = False
    assert 250 <= search(hard)[0.10].whole.acts <= 350


def test_if_every_case_is_sure_a_new_one_need_not_be_surer_than_the_least():
    assert search(Trials.of([[(0.999, False)]] * 50))[0.10].threshold == 0.9
    assert search(Trials.of([[(0.95, True), (0.999, False)]] * 50))[0.10].threshold == 0.999


def test_a_threshold_that_fails_on_first_acts_is_not_certified():
    scores = np.random.default_rng(0).random(500).tolist()
    assert search(Trials.of([[(NEVER, True), (p, False)] for p in scores]))[0.10].threshold
    assert not search(Trials.of([[(p, True), (p, False)] for p in scores]))[0.30].threshold


def test_the_estimate_of_cases_needed_is_of_the_right_size():
    rng = np.random.default_rng(0)
    needed = search(draw(rng, 60, 0, 0))[0.02].more_cases
    assert needed < 500
    assert search(draw(rng, 60 + needed, 0, 0))[0.02].threshold
    assert search(draw(rng, 500, 0.4, 0))[0.10].more_cases is None


def test_many_rows_of_a_few_cases_are_not_evidence():
    trials = draw(np.random.default_rng(0), 600, 0, 0)
    assert not search(trials, np.arange(600) % 20)[0.10].threshold
    trials.p_act[:300] = NEVER
    assert search(trials, np.arange(600) % 30)[0.10].whole.acts > 250


def test_noise_in_the_labels_seldom_ends_the_search_early():
    rng = np.random.default_rng(0)
    assert sum(search(draw(rng, 1000, 0.05, 0))[0.10].whole.acts > 900 for _ in range(20)) >= 18
