"""The certification procedure itself, on simulated cases whose true error is known."""

import numpy as np
import pytest
from mapie.risk_control import BinaryClassificationController
from mapie.risk_control._base_controller import ltt_procedure
from scipy.stats import binomtest

from clingate_server.question import MAX_ERROR_GRID
from clingate_tools.evaluation.certify import CONFIDENCE, NEVER, Trials, certify, sequence

RUNS, CASES, TURNS = 300, 500, 4
MAX_ERROR = 0.10


def calibrated(rng, count):
    """Confidence grows with the evidence, and some states are vetoed."""
    p_act = 1 - 0.5 * rng.random((count, TURNS)) * np.linspace(1.6, 1, TURNS)
    wrong = rng.random(p_act.shape) > p_act
    return Trials(np.where(rng.random(p_act.shape) < 0.1, NEVER, p_act), wrong)


def overconfident_early(rng, count):
    """Whole cases are safe, but short states are as confident and far more often wrong."""
    p_act = rng.random((count, TURNS))
    return Trials(p_act, rng.random(p_act.shape) < np.array([0.3, 0.3, 0.3, 0.03]))


def just_unsafe(rng, count):
    """The hardest world: every threshold is a little over the bound, so any claim is false."""
    wrong = rng.random((count, 1)) < MAX_ERROR + 0.005
    return Trials(rng.random((count, 1)), wrong)


def simulate(world, view=lambda trials: trials):
    """Runs that certified, and runs whose threshold truly fails on whole cases and first acts."""
    rng = np.random.default_rng(0)
    population = world(rng, 200_000)
    thresholds = sequence(world(rng, 250).p_act[:, -1])
    found = [certify(view(world(rng, CASES)), thresholds).get(MAX_ERROR) for _ in range(RUNS)]
    chosen = [threshold.p_act for threshold in found if threshold]
    failures = []
    for count in (population.whole, population.first):
        unsafe = {t: (c := count(t)).wrong > MAX_ERROR * c.acts for t in set(chosen)}
        failures.append(sum(unsafe[threshold] for threshold in chosen))
    return len(chosen), *failures


def test_the_bound_holds_on_whole_cases_and_first_acts():
    certified, whole, first = simulate(calibrated)
    assert certified > RUNS / 2
    assert max(whole, first) <= (1 - CONFIDENCE) * RUNS


def test_the_bound_holds_where_every_claim_is_false():
    certified, whole, first = simulate(just_unsafe)
    assert certified == whole == first
    assert 0 < certified <= (1 - CONFIDENCE) * RUNS


def test_whole_cases_alone_would_not_protect_first_acts():
    def whole_only(trials):
        return Trials(trials.p_act[:, -1:], trials.wrong[:, -1:])

    _, whole, first = simulate(overconfident_early, whole_only)
    assert (whole, first > RUNS / 2) == (0, True)
    assert simulate(overconfident_early)[2] <= (1 - CONFIDENCE) * RUNS


@pytest.mark.parametrize("max_error", MAX_ERROR_GRID)
def test_too_few_cases_cannot_certify_even_without_an_error(max_error):
    def flawless(count):
        return certify(Trials.of([[(0.99, False)]] * count), [0.9])

    needed = int(np.ceil(np.log(1 - CONFIDENCE) / np.log(1 - max_error)))
    assert max_error not in flawless(needed - 1)
    assert max_error in flawless(needed)
    assert flawless(0) == {}


def test_first_whole_and_last_acts_of_cases_of_unequal_length():
    trials = Trials.of([[(0.9, True), (0.95, False), (0.2, True)], [(0.9, False)], [(NEVER, True)]])
    assert (trials.first(0.8), trials.whole(0.8), trials.last(0.8)) == ((2, 1), (1, 0), (2, 0))


def test_a_p_value_is_the_exact_binomial_test():
    count = calibrated(np.random.default_rng(0), CASES).whole(0.8)
    expected = binomtest(count.wrong, count.acts, MAX_ERROR, alternative="less").pvalue
    assert count.p_value(MAX_ERROR) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_mapie_certifies_the_same_thresholds(seed):
    rng = np.random.default_rng(seed)
    thresholds, trials = sequence(calibrated(rng, 250).p_act[:, -1]), calibrated(rng, CASES)
    counts = [[count(t) for t in thresholds] for count in (trials.whole, trials.first)]
    acts, wrong = np.moveaxis(counts, -1, 0)
    # MAPIE takes the ceiling of risk times count, which a rounding error would raise by one.
    risks = (wrong - 1e-9).clip(0) / acts
    bounds = np.array([MAX_ERROR_GRID] * 2)
    # Its plain "fixed_sequence" takes one risk only, and reorders by the data.
    valid, _ = ltt_procedure(risks, bounds, 1 - CONFIDENCE, acts, True, "split_fixed_sequence")
    theirs = {e: thresholds[max(v)] for e, v in zip(MAX_ERROR_GRID, valid, strict=True) if v}
    assert theirs
    assert {e: found.p_act for e, found in certify(trials, thresholds).items()} == theirs


@pytest.mark.parametrize("seed", range(5))
def test_mapies_controller_agrees_from_raw_cases(seed):
    """Precision, with acting as the positive class, is one less the error among acts."""
    rng = np.random.default_rng(seed)
    p_act = 1 - 0.5 * rng.random(2000)
    wrong = rng.random(len(p_act)) > p_act
    thresholds = [0.9, 0.85, 0.8, 0.75, 0.7, 0.6]
    controller = BinaryClassificationController(
        lambda p: np.column_stack([1 - p, p]),
        "precision",
        1 - MAX_ERROR,
        CONFIDENCE,
        list_predict_params=np.array(thresholds),
        fwer_method="fixed_sequence",
    )
    controller.calibrate(p_act, (~wrong).astype(int))
    ours = certify(Trials(p_act[:, None], wrong[:, None]), thresholds)[MAX_ERROR]
    assert ours.p_act == min(controller.valid_predict_params)


def test_the_bound_holds_for_cases_that_any_act_can_make_wrong():
    def world(count):
        """Each act alone is wrong well within the bound, but a case has four."""
        p_act = rng.random((count, TURNS))
        return Trials(p_act, rng.random(p_act.shape) < 0.08 * (1 - p_act))

    rng = np.random.default_rng(0)
    population, thresholds = world(100_000), np.linspace(0.7, 0, 15).tolist()
    unsafe = {t for t in thresholds if (c := population.ever(t)).wrong > MAX_ERROR * c.acts}
    chosen = [
        certify(world(CASES), thresholds, claimed=lambda trials, t: [trials.ever(t)])[MAX_ERROR]
        for _ in range(50)
    ]
    assert sum(each.p_act in unsafe for each in chosen) <= 5
    assert certify(world(5000), thresholds)[MAX_ERROR].p_act in unsafe
