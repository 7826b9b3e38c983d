"""The approximate bound, by simulation: 43 patients whose answers go wrong together."""

import numpy as np
import pytest

from clingate_lab.criteria import clustered
from clingate_tools.evaluation.certify import CONFIDENCE, Trials, certify

MAX_ERROR, RUNS = 0.15, 300
THRESHOLDS = [0.8, 0.6, 0.4, 0.2, 0.0]


def draws(error, correlation):
    """Errors do not depend on the score, so `error` is the true error at every threshold."""
    rng, total = np.random.default_rng(0), 1 / correlation - 1
    for _ in range(RUNS):
        patients = np.arange(43).repeat(rng.integers(2, 30, 43))
        rates = rng.beta(error * total, (1 - error) * total, 43)
        # Half of the patients seldom score highly, as when a note is unlike the others.
        scores = rng.random(len(patients)) ** np.where(patients % 2, 0.2, 3)
        yield scores, rng.random(len(patients)) < rates[patients], patients


def claims(error, correlation):
    found = (clustered.certify(*draw, THRESHOLDS[:1]) for draw in draws(error, correlation))
    return np.mean([MAX_ERROR in each for each in found])


@pytest.mark.parametrize("correlation", [0.01, 0.1, 0.3])
def test_an_error_just_over_the_bound_is_seldom_certified(correlation):
    assert claims(MAX_ERROR + 0.001, correlation) <= 1 - CONFIDENCE


def test_the_binomial_bound_fails_on_the_same_patients():
    trials = (Trials(s[:, None], w[:, None]) for s, w, _ in draws(MAX_ERROR + 0.001, 0.3))
    assert np.mean([MAX_ERROR in certify(t, THRESHOLDS[:1]) for t in trials]) > 1 - CONFIDENCE


def test_a_low_error_is_usually_certified():
    assert claims(0.04, 0.1) > 0.7


def test_testing_stops_at_the_first_failure():
    patients = np.arange(40).repeat(20)
    scores = np.tile(np.linspace(1, 0, 20), 40)
    assert clustered.certify(scores, scores < 0.3, patients, THRESHOLDS)[0.05].p_act == 0.4
    assert 0.15 not in clustered.certify(scores, scores > 0.99, patients, THRESHOLDS)


def test_many_answers_from_few_patients_certify_nothing():
    patients = np.arange(5).repeat(1000)
    assert not clustered.certify(np.ones(5000), np.zeros(5000, bool), patients, [0.5])
