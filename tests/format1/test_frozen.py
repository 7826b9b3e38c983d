"""The frozen package against the answers that release 0.1 gave. Never record them again."""

import json
import random
import shutil

import pytest
from safetensors.numpy import load_file, save_file

from clingate_server.bundles.errors import BundleError
from clingate_server.format1 import Served
from clingate_server.format1.bundle import digest
from clingate_server.heads.checkpoint.published import Published
from clingate_server.reading import Query, Raw
from format1.setups import SETUPS, STATES, asks


@pytest.fixture(scope="module")
def load(pretrained):
    def load(folders, cache_bytes=1 << 20):
        ours = [folder for folder in folders if (folder / "bundle.json").exists()]
        checkpoint = ()
        for theirs in {*folders} - {*ours}:
            checkpoint = Published(theirs, 1, "cpu"), next(theirs.glob("calibration.json"), None)
        return Served(ours, lambda: pretrained, cache_bytes, *checkpoint)

    return load


def read(served, asked, state):
    queries = [
        Query(
            served.questions[ask["question"]],
            subject=ask.get("subject", ""),
            claimed_confidence=ask.get("claimed_confidence"),
            numbers=ask.get("numbers", {}),
        )
        for ask in asked
    ]
    messages = [(each["role"], each["content"]) for each in state.get("messages", ())]
    return served.read(Raw(state.get("text", ""), state.get("facts", ()), messages), queries)


@pytest.mark.parametrize("setup", SETUPS)
def test_it_answers_and_vetoes_as_the_release_did(load, old, released, tolerance, setup):
    served = load([old(name) for name in SETUPS[setup][0]])
    questions = [served.questions[ask["question"]] for ask in asks(setup)]
    assert [list(q.options) for q in questions] == list(released[setup]["options"].values())
    for state, answers in zip(STATES, released[setup]["answers"], strict=True):
        estimates = read(served, asks(setup), state)
        for question, found, answer in zip(questions, estimates, answers, strict=True):
            assert found.probabilities == pytest.approx(answer["probabilities"], abs=tolerance)
            assert found.p_act == pytest.approx(answer["p_act"], abs=tolerance)
            assert (found.population or "") == answer["population"]
            threshold = question.threshold(answer["population"], answer["choice"], 0.3)
            threshold = threshold and found.needed(threshold)
            assert threshold == pytest.approx(answer["threshold"], abs=1e-5)
            stopped = answer["reason"] in ("EMERGENCY", "OUT_OF_DOMAIN") and answer["reason"]
            assert (found.vetoed or (not found.population and "OUT_OF_DOMAIN")) == stopped


def test_an_answer_does_not_depend_on_what_is_cached(load, old):
    folders = [old(name) for name in SETUPS["fitted"][0]]
    cold, cramped, warm = (load(folders, cache_bytes=size) for size in (0, 10_000, 1 << 20))
    lines, rng = [state["text"] for state in STATES if "text" in state], random.Random(0)
    for _ in range(20):
        state = {"facts": rng.sample(lines, rng.randint(1, 4))}
        expected = read(cold, asks("fitted"), state)
        assert read(cramped, asks("fitted"), state) == expected
        assert read(warm, asks("fitted"), state) == expected


def test_criteria_bundles_open_without_the_old_encoder(old):
    served = Served([old("criteria"), old("inclusion-recertified")], pytest.fail, 0)
    assert served.lapsed == {"inclusion": "inclusion-recertified", "exclusion": "criteria"}


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["own-desk"], "fitted on another encoder"),
        (["own", "desk"], "fitted on another encoder"),
        (["desk-recertified"], "weights that are not being served"),
        (["own", "specialty-recertified"], "weights that are not being served"),
        (["checkpoint", "specialty-recertified"], "weights that are not being served"),
        (["calibrated", "checkpoint-recertified"], "weights that are not being served"),
        (["own-calibrated"], "beside another bundle"),
    ],
)
def test_what_the_release_refused_together_is_still_refused(load, old, names, cause):
    with pytest.raises(BundleError, match=cause):
        load([old(name) for name in names])


def test_two_bundles_for_one_question_are_refused(load, old, tmp_path):
    for names, cause in [
        (["desk"], "same question as desk"),
        (["desk", "desk-recertified"], "both certify desk"),
        (["own"], "both full bundles"),
    ]:
        copy = shutil.copytree(old(names[-1]), tmp_path / names[-1])
        with pytest.raises(BundleError, match=cause):
            load([*map(old, names), copy])


def test_a_damaged_bundle_is_refused_by_name(load, old, tmp_path):
    folder = shutil.copytree(old("desk"), tmp_path / "desk")
    weights, manifest = folder / "weights.safetensors", folder / "bundle.json"
    save_file(load_file(weights) | {"act.bias": load_file(weights)["act.bias"][1:]}, weights)
    with pytest.raises(BundleError, match="not the file that was certified"):
        load([folder])
    fields = json.loads(manifest.read_bytes()) | {"weights_sha256": digest(weights)}
    manifest.write_text(json.dumps(fields))
    with pytest.raises(BundleError, match=r"Bundle desk is damaged: act\.bias"):
        load([folder])
