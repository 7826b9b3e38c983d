import numpy as np
import pytest
import torch
from clingate_server.training.objectives import OBJECTIVES
from scipy import sparse
from scipy.stats import binomtest

from clingate_server.bundles import folder as bundle
from clingate_server.evaluation import cases
from clingate_server.evaluation.certify import Count
from clingate_server.training import certificates, corpus, held_out, linear, sources, splits


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_objective_recovers_the_true_probabilities(objective):
    torch.manual_seed(0)
    truth = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], np.float32)
    # Repeated rows average out REINFORCE's noise.
    features = sparse.csr_array(np.tile(np.eye(2, dtype=np.float32), (50, 1)))
    weight, bias = linear.fit_options(
        features, np.tile(truth, (50, 1)), np.ones(100, np.float32), 0.0, OBJECTIVES[objective]
    )
    assert torch.tensor(weight + bias).softmax(1).numpy() == pytest.approx(truth, abs=0.03)


def test_the_exam_question_is_stripped_and_a_table_after_it_is_kept():
    vignette = "A man limps. He has been in pain for a week. What is the cause?\nESR 40"
    text, question = sources.without_question(vignette)
    assert (text, question) == (
        "A man limps. He has been in pain for a week.\nESR 40",
        "What is the cause?",
    )


def test_the_bundle_is_small_and_holds_no_code():
    files = list(bundle.SHIPPED.parent.rglob("*.*"))
    assert {file.suffix for file in files} == {".json", ".safetensors", ".md"}
    assert sum(file.stat().st_size for file in files) < 20e6


def test_the_committed_splits_are_the_drawn_ones(data):
    assert splits.draw(data) == splits.committed()


def test_no_certifying_or_test_case_is_trained_on(data):
    judged = {p.cluster for p in splits.committed().values() if p.split in ("certify", "test")}
    used = {example.cluster for example in corpus.load(data)}
    assert len(used) > 3000
    assert not used & judged


def test_the_served_model_passes_the_tests_behind_its_certificates(model, data):
    question = model.questions["specialty"]
    populations = certificates.POPULATIONS["specialty"]
    for population, shipped in zip(populations, question.certificates, strict=True):
        trials = cases.trials(model, question, population.load(data, "certify"), population.name)
        assert shipped.thresholds
        for max_error, threshold in shipped.thresholds.items():
            whole, first = trials.whole(threshold.p_act), trials.first(threshold.p_act)
            assert whole.acts / shipped.cases == pytest.approx(threshold.coverage, abs=0.01)
            for acts, wrong in whole, first:
                # Another processor's rounding may move a case across a threshold.
                assert Count(acts, wrong - 1).p_value(max_error) <= 1 - shipped.confidence_level


def test_routing_stays_accurate_and_within_its_bound_on_the_test_split(model, data):
    question = model.questions["specialty"]
    trials = cases.trials(model, question, held_out.vignettes(data, "test"), "clinical")
    assert 1 - trials.wrong[:, -1].mean() >= 0.72
    thresholds = question.certificates[0].thresholds
    assert trials.whole(thresholds[0.1].p_act).acts >= 0.1 * len(trials.p_act)
    above = [
        (count.__name__, max_error)
        for max_error, threshold in thresholds.items()
        for count in (trials.whole, trials.first)
        for acts, wrong in [count(threshold.p_act)]
        if binomtest(wrong, acts, max_error, "greater").pvalue < 0.05
    ]
    # The model card reports this one. Any other is news.
    assert above == [("first", 0.25)]
