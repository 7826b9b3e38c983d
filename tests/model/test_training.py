import numpy as np
import pytest
import torch
from scipy import sparse

from clingate_lab import corpus, linear, messages, splitting, withdrawal
from clingate_lab.objectives import OBJECTIVES
from clingate_server.bundles import folder as bundle
from clingate_server.engine.model import Model
from clingate_server.question import Threshold
from clingate_text import split
from clingate_tools.datasets import certificates, sources, splits
from clingate_tools.evaluation import cases
from clingate_tools.evaluation.certify import Count
from clingate_tools.suite.messages import QUESTIONS, by_group


@pytest.fixture(scope="module")
def model():
    return Model.load(threads=2)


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


def test_the_bundles_are_small_and_hold_no_code():
    folders = {file.parent for file in bundle.SHIPPED.parents[1].rglob(bundle.MANIFEST)}
    files = [file for folder in folders for file in folder.iterdir()]
    assert {file.suffix for file in files} == {".json", ".safetensors", ".md"}
    assert sum(file.stat().st_size for file in files) < 40e6


def test_the_committed_splits_are_the_drawn_ones(data):
    assert splitting.draw(data) == splits.committed()


def test_no_certifying_or_test_case_is_trained_on(data):
    judged = {p.cluster for p in splits.committed().values() if p.split in ("certify", "test")}
    examples = corpus.load(data)
    used = {example.cluster for example in examples}
    assert len(used) > 3000
    assert not used & judged
    real = {message.source for message in sources.messages(data, "certify")}
    trained = {tuple(e.facts) for e in examples if e.source in real and e.split == "train"}
    assert trained == {
        tuple(split(m.text)) for m in sources.messages(data, "train", open_only=True)
    }
    assert not {e.source for e in examples} & {"meddialog", messages.HELD_OUT.stem}


@pytest.mark.parametrize("name", QUESTIONS)
def test_the_served_model_passes_the_tests_behind_its_certificates(model, data, name):
    question = model.questions[name]
    for population, shipped in zip(
        certificates.POPULATIONS[name], question.certificates, strict=True
    ):
        trials = cases.trials(model, question, population.load(data, "certify"), population.name)
        for max_error, threshold in shipped.thresholds.items():
            whole, first = trials.whole(threshold.p_act), trials.first(threshold.p_act)
            assert whole.acts / shipped.cases == pytest.approx(threshold.coverage, abs=0.015)
            for acts, wrong in whole, first:
                # Another processor's rounding may move a few cases across a threshold.
                slack = 1 + acts // 250
                assert Count(acts, wrong - slack).p_value(max_error) <= 1 - shipped.confidence_level


@pytest.mark.parametrize("name", QUESTIONS)
def test_real_messages_are_acted_on_at_the_default_and_within_the_bound(model, data, name):
    for group, row in by_group(model, name, list(sources.messages(data, "test"))).items():
        assert row["at 0.10: coverage"].value > 0.3, group
        assert not row["at 0.10: error"].above_bound, group


def test_a_threshold_that_the_test_split_contradicts_is_withdrawn(model, data):
    question = model.questions["urgency"]
    anything = dict.fromkeys([0.02, 0.3], Threshold(p_act=0, coverage=1))
    loose = question.certificates[0].model_copy(update={"thresholds": anything})
    question = question.model_copy(update={"certificates": (loose,)})
    (kept,) = withdrawal.without_contradicted(model, question, data).certificates
    assert list(kept.thresholds) == [0.3]
