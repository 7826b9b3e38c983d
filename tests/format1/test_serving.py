"""Format-1 folders in today's gate: the same answers, and no act that the release withheld."""

import json
import shutil
import subprocess
import sys

import grpc
import pytest

from clingate.v1 import gate_pb2 as pb
from clingate.v1.gate_pb2_grpc import GateServiceStub
from clingate_server.bundles import folder as bundle
from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.manifests import HeadBundle, HeadManifest
from clingate_server.engine.engine import Engine
from clingate_server.engine.errors import Overloaded
from clingate_server.engine.limits import Limits
from clingate_server.engine.model import Model
from clingate_server.heads.checkpoint.served import CALIBRATION
from clingate_server.question import Certificate, Threshold
from clingate_tools.embedded import sidecar
from clingate_tools.evaluation import cases, labelled
from format1.setups import SETUPS, STATES, asks

RASH = STATES[0]["text"]
RECORD = """A 58-year-old woman has had type 2 diabetes for ten years, and takes metformin daily.
She has never smoked. She came to the clinic for a routine review, and feels well. Her blood
pressure is 128/78 mmHg, and her hemoglobin is 13.1 g/dL. The examination is normal."""
CRITERIA = [
    {"question": name, "subject": "Age 18 years or older"} for name in ("inclusion", "exclusion")
]


@pytest.fixture(scope="module")
def load(pretrained):
    return lambda *folders, **more: Model.load([*map(str, folders)], encoder=pretrained, **more)


@pytest.fixture(scope="module")
def together(old, pretrained, tmp_path_factory):
    """A sidecar with bundles of both formats, and its log."""
    scratch = tmp_path_factory.mktemp("together")
    new = recertified(Model.load(), "urgency", "short_message", scratch / "new")
    folders = [*map(old, SETUPS["fitted"][0]), old("criteria"), new]
    flags = [f"--encoder={pretrained}", *(f"--model={folder}" for folder in folders)]
    with (
        (scratch / "log").open("w") as log,
        sidecar(*flags, log=log) as (address, _),
        grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        yield GateServiceStub(channel), scratch / "log"


def engine(model):
    return Engine(model, limits=Limits(), lanes=1, max_queue=0, cache_mb=1)


def request(state, *asked):
    named = [{"question": ask} if isinstance(ask, str) else ask for ask in asked]
    return pb.DecideRequest(state=state, asks=named, max_error=0.3)


def recertified(model, name, population, folder):
    """A bundle of the current format that lets the question act at any p_act."""
    made_up = {"data": "none", "cases": 0, "labelled_by": "nobody", "confidence_level": 0.9}
    thresholds = {0.3: Threshold(p_act=0, coverage=1)}
    certificate = Certificate(population=population, thresholds=thresholds, **made_up)
    manifest = HeadManifest(
        kind="recertified",
        name=folder.name,
        built_on=model.catalogue.weights_of[name],
        weights_sha256=bundle.weights_hash({}),
        questions=(model.questions[name].model_copy(update={"certificates": (certificate,)}),),
    )
    bundle.write(HeadBundle(manifest, {}), "", folder)
    return folder


def compare(decide, setup, released, tolerance):
    acts = []
    for state, expected in zip(STATES, released[setup]["answers"], strict=True):
        answers = decide(request(state, *asks(setup))).answers
        assert {a.key: list(a.options) for a in answers} == released[setup]["options"]
        for answer, then in zip(answers, expected, strict=True):
            assert (answer.choice, answer.population) == (then["choice"], then["population"])
            assert answer.probabilities == pytest.approx(then["probabilities"], abs=tolerance)
            assert answer.p_act == pytest.approx(then["p_act"], abs=tolerance)
            assert answer.threshold == pytest.approx(then["threshold"] or 0, abs=1e-5)
            reason = pb.Reason.Name(answer.reason).removeprefix("REASON_")
            assert reason in (then["reason"], "EMERGENCY", "OUT_OF_DOMAIN")
            if then["reason"] == "CERTIFIED":
                acts.append(reason == "CERTIFIED")
    assert sum(acts) > len(acts) / 2


@pytest.mark.parametrize("setup", [setup for setup in SETUPS if setup != "fitted"])
def test_the_answers_are_the_same_and_acts_are_only_removed(load, old, released, tolerance, setup):
    compare(engine(load(*map(old, SETUPS[setup][0]))).decide, setup, released, tolerance)


def test_a_tool_call_is_read_as_the_release_worded_it(load, old):
    def answer(asked):
        said = [("user", RASH), ("assistant", asked), ("tool", "Yes, at night.")]
        state = {"messages": [{"role": role, "content": text} for role, text in said]}
        return list(decide(request(state, "desk")).answers[0].probabilities)

    decide = engine(load(*map(old, SETUPS["fitted"][0]))).decide
    assert answer('{"question": "Do your joints ache?", "turn": 2}') == answer(
        "Do your joints ache?"
    )
    assert answer("Do your ears ring?") != answer("Do your joints ache?")


def test_a_sidecar_serves_both_formats_and_a_user_keeps_a_name_shipped_since(
    together, released, tolerance
):
    stub, log = together
    assert log.read_text().count("in place of the shipped question") == 1
    compare(stub.Decide, "fitted", released, tolerance)
    served = {question.name: question.bundle for question in stub.Info(pb.InfoRequest()).questions}
    assert [served[name] for name in ("intent", "urgency")] == ["intent", "new"]
    mixed = stub.Decide(request({"text": RASH}, "specialty", "desk", "urgency")).answers
    assert "Urology" in mixed[0].options
    assert [answer.reason for answer in mixed[1:]] == [pb.REASON_CERTIFIED] * 2
    for answer in mixed:
        assert [answer] == stub.Decide(request({"text": RASH}, answer.key)).answers


def test_a_labelled_file_gets_the_answers_that_the_release_gave(
    load, old, released, tolerance, tmp_path
):
    model, file = load(old("desk")), tmp_path / "rows.jsonl"
    file.write_text("".join(f"{json.dumps(state | {'label': 'skin'})}\n" for state in STATES))
    rows = labelled.read(file, model.encoder, empty=[])
    readings = cases.read(model, model.questions["desk"], [row.state for row in rows])
    assert len(rows) == len(STATES) - 1
    for row, reading in zip(rows, readings, strict=True):
        then = released["fitted"]["answers"][int(row.where.rpartition(" ")[2]) - 1][0][
            "probabilities"
        ]
        assert reading.estimates[0].probabilities == pytest.approx(then, abs=tolerance)


def test_the_ad_hoc_question_that_it_was_fitted_to_is_still_recognised(together):
    options = [{"name": name} for name in ("skin", "gut", "joints", "ears")]
    ad_hoc = {"type": pb.QUESTION_TYPE_CHOICE, "instructions": "Which desk?", "options": options}
    (answer,) = together[0].Decide(request({"text": RASH}, {"ad_hoc": ad_hoc})).answers
    assert (answer.question, answer.choice) == ("intent", "skin")
    assert answer.reason == pb.REASON_CERTIFIED


def test_a_danger_that_the_release_never_read_stops_the_act(together):
    user = {"role": "user", "content": RASH}
    danger = {"role": "system", "content": "The patient has collapsed. BP is 60/30."}
    calm, stopped = (
        together[0].Decide(request({"messages": messages}, "desk")).answers[0]
        for messages in ([user], [danger, user])
    )
    assert (calm.verdict, stopped.verdict) == (pb.VERDICT_ACT, pb.VERDICT_ESCALATE)
    assert (calm.probabilities, calm.threshold) == (stopped.probabilities, stopped.threshold)


def test_old_criteria_certificates_lapse_and_the_log_says_how_to_renew_them(together):
    stub, log = together
    for answer in stub.Decide(request({"text": RECORD}, *CRITERIA)).answers:
        assert (answer.choice, answer.reason) == ("met", pb.REASON_UNCERTIFIED)
        assert f"--name {answer.key} --calibrate-only" in log.read_text()


def test_a_lapsed_question_alone_loses_its_certificates_until_it_has_new_ones(load, old, tmp_path):
    shipped, lapsed = load(), load(old("inclusion-recertified"))
    assert not lapsed.questions["inclusion"].certificates
    assert lapsed.questions["exclusion"] == shipped.questions["exclusion"]
    assert lapsed.hash != shipped.hash
    asked = request({"text": RECORD}, CRITERIA[0])
    population = engine(lapsed).decide(asked).answers[0].population
    renewed = recertified(lapsed, "inclusion", population, tmp_path / "renewed")
    gate = engine(load(old("inclusion-recertified"), renewed))
    assert gate.decide(asked).reason == pb.REASON_CERTIFIED


def test_a_full_bundle_replaces_only_the_questions_that_it_holds(load, old):
    served = load(old("own")).catalogue.bundle_of
    own = {name for name in served if served[name] == "own"}
    assert own == {"specialty", "sufficient", "answer_ok", "emergency"}
    assert {"intent", "urgency"} <= served.keys()


def test_a_checkpoint_moves_to_the_current_gate_unless_an_old_folder_holds_it(load, old, tmp_path):
    def options(*folders):
        return load(*folders).questions["specialty"].options

    assert "Urology" in options(old("checkpoint"), old("desk"))
    assert "Urology" not in options(old("checkpoint"), old("own"))
    again = shutil.copytree(old("calibrated"), tmp_path / "again")
    load(again, calibrated=False).checkpoint.save({}, again)
    assert json.loads((again / CALIBRATION).read_bytes())["format"] == 2
    assert "Urology" in options(again, old("own"))
    with pytest.raises(BundleError, match="weights that are not being served"):
        load(again, old("calibrated-recertified"))


def test_an_old_checkpoints_passes_count_toward_the_queue(load, old):
    gate, state = engine(load(old("calibrated"), old("desk"))), {"text": RASH}
    gate.decide(request(state, "desk"))
    with gate.queue.admit(wait=False):
        assert gate.decide(request(state, "desk")).answers
        with pytest.raises(Overloaded):
            gate.decide(request(state, "specialty"))


def test_it_is_not_imported_unless_a_folder_needs_it(old, pretrained):
    script = """import sys
from pathlib import Path
from clingate_server.engine.model import Model
for folders in ([], sys.argv[2:]):
    Model.load(folders, encoder=Path(sys.argv[1]))
    print("clingate_server.format1" in sys.modules)"""
    command = [sys.executable, "-c", script, pretrained, old("desk")]
    assert subprocess.check_output(command, text=True).split() == ["False", "True"]
