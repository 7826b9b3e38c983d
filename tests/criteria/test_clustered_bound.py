"""The approximate bound, by simulation: answers that go wrong together, by patient and by trial."""

import numpy as np
import pytest

from clingate_lab.criteria import clustered
from clingate_tools.evaluation.certify import CONFIDENCE, Trials, certify

MAX_ERROR, RUNS = 0.15, 300


def draws(error, correlation, by):
    rng, total = np.random.default_rng(0), 1 / correlation - 1
    for _ in range(RUNS):
        patients = np.arange(60).repeat(rng.integers(1, 15, 60))
        trials = rng.integers(50, size=len(patients))
        rates = rng.beta(error * total, (1 - error) * total, 60)
        chances = rates[{"patient": patients, "trial": trials}[by]]
        yield rng.random(len(patients)) < chances, patients, trials


def claims(error, correlation, by):
    return np.mean([clustered.upper_bound(*d) <= MAX_ERROR for d in draws(error, correlation, by)])


@pytest.mark.parametrize("by", ["patient", "trial"])
@pytest.mark.parametrize("correlation", [0.01, 0.1, 0.3])
def test_an_error_just_over_the_bound_is_seldom_certified(correlation, by):
    assert claims(MAX_ERROR + 0.001, correlation, by) <= 1 - CONFIDENCE


def test_the_binomial_bound_fails_on_the_same_patients():
    wrongs = (wrong[:, None] for wrong, _, _ in draws(MAX_ERROR + 0.001, 0.3, "patient"))
    found = (certify(Trials(np.ones(wrong.shape), wrong), [1.0]) for wrong in wrongs)
    assert np.mean([MAX_ERROR in each for each in found]) > 1 - CONFIDENCE


def test_a_low_error_is_usually_certified():
    assert claims(0.06, 0.1, "patient") > 0.7


def test_testing_stops_at_the_first_failure():
    patients, trials = np.arange(40).repeat(20), np.arange(800) % 41
    scores = np.tile(np.linspace(1, 0.62, 20).round(2), 40)
    assert clustered.certify(scores, scores < 0.8, patients, trials)[0.05].p_act == 0.79
    # All the answers together would pass.
    assert 0.15 not in clustered.certify(scores, scores > 0.99, patients, trials)


def test_many_answers_from_few_patients_or_trials_certify_nothing():
    few, many = np.arange(5).repeat(1000), np.arange(5000)
    for clusters in ((few, many), (many, few)):
        assert not clustered.certify(np.ones(5000), np.zeros(5000, bool), *clusters)
