import json
import shutil

import pytest
from typer.testing import CliRunner

from clingate.v1 import gate_pb2 as pb
from clingate_server.bundles import folder as bundle
from clingate_server.bundles.errors import BundleError
from clingate_server.engine.engine import Engine
from clingate_server.engine.limits import Limits
from clingate_server.engine.model import Model
from clingate_tools.cli.app import app
from format1 import setups

CASE = """A 68-year-old man comes to the clinic because of a resting tremor for 14 months. His
handwriting has become smaller. He takes no medications. Examination shows cogwheel rigidity of
the right arm. His gait is shuffling. Sensation and deep tendon reflexes are normal."""


def truncate(file):
    file.write_bytes(file.read_bytes()[:-100])


def edit(folder, change, name=bundle.MANIFEST):
    file = folder / name
    file.write_text(json.dumps(change(json.loads(file.read_bytes()))))


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda folder: truncate(folder / bundle.WEIGHTS), bundle.WEIGHTS),
        (lambda folder: truncate(folder / bundle.MANIFEST), bundle.MANIFEST),
        (lambda folder: edit(folder, lambda m: m | {"format": 99}), "format 99"),
        (lambda folder: truncate(folder / bundle.ENCODER_WEIGHTS), bundle.ENCODER_WEIGHTS),
        (
            lambda folder: edit(folder, lambda m: m | {"splitter": {}}, bundle.ENCODER_MANIFEST),
            bundle.ENCODER_MANIFEST,
        ),
    ],
    ids=[
        "corrupt weights",
        "corrupt manifest",
        "newer format",
        "corrupt encoder",
        "other splitter",
    ],
)
def test_a_bad_bundle_is_refused_by_name(cli, tmp_path, damage, named):
    folder = shutil.copytree(bundle.SHIPPED, tmp_path / "damaged")
    damage(folder)
    result = cli("serve", "--listen=127.0.0.1:0", "--stop-with-stdin", "--model", folder)
    assert result.returncode == 1
    assert str(folder) in result.stderr
    assert named in result.stderr
    assert "Traceback" not in result.stderr


def test_an_uncertified_threshold_acts_only_when_the_operator_names_it():
    model = Model.load()
    published = {"certificates": (), "uncertified_threshold": 0.01, "retrospective": True}
    model.questions["specialty"] = model.questions["specialty"].model_copy(update=published)
    request = pb.DecideRequest(state={"text": CASE}, asks=[{"question": "specialty"}])
    for names, reason in [
        ([], pb.REASON_UNCERTIFIED),
        (["specialty"], pb.REASON_OPERATOR_THRESHOLD),
    ]:
        engine = Engine(model, limits=Limits(), lanes=1, max_queue=0, cache_mb=0, uncertified=names)
        assert engine.decide(request).reason == reason
        assert [q.name for q in engine.info.questions if q.HasField("operator_threshold")] == names


def extra(manifest, **fields):
    sufficient = next(each for each in manifest["questions"] if each["name"] == "sufficient")
    others = [each for each in manifest["questions"] if each["name"] != fields.get("name")]
    return manifest | {"questions": [*others, sufficient | fields]}


@pytest.mark.parametrize("source", [bundle.SHIPPED, setups.DEFAULT], ids=["format 2", "format 1"])
@pytest.mark.parametrize(
    "fields",
    [
        {"name": "pregnant"},
        {"name": "domain", "options": ["a", "b", "c", "d"]},
        {"name": "specialty"},
        {"name": "sufficient", "takes_subject": True},
    ],
    ids=["unknown", "an output that is no question", "other options", "a subject"],
)
def test_a_full_bundle_with_a_question_that_cannot_be_answered_is_refused(tmp_path, source, fields):
    folder = shutil.copytree(source, tmp_path / "later")
    edit(folder, lambda manifest: extra(manifest, **fields))
    with pytest.raises(BundleError, match=f"a question, {fields['name']}, that this release"):
        Model.load([str(folder)])


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """From a question's name and a bundle's to a folder. They share one fit's weights."""
    scratch = tmp_path_factory.mktemp("fitted")
    notes = {"skin": "I have had an itchy rash for {} days.", "eyes": "My eye is red, day {}."}
    rows = [{"text": t.format(n), "label": label} for label, t in notes.items() for n in range(30)]
    (scratch / "cases.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    command = ["fit", f"{scratch}/cases.jsonl", "--name=desk", f"--out={scratch}/fit"]
    result = CliRunner().invoke(app, command)
    assert result.exit_code == 0, result.output

    def fitted(question, name):
        folder = shutil.copytree(scratch / "fit", tmp_path_factory.mktemp(name) / name)
        renamed = {"name": question, "fingerprint": ""}
        edit(folder, lambda m: m | {"name": name, "questions": [m["questions"][0] | renamed]})
        return folder

    return fitted


@pytest.mark.parametrize(
    ("question", "served"),
    [("ward", {"ward": "mine", "desk": "shipped"}), ("desk", {"desk": "mine"})],
)
def test_a_fitted_bundle_replaces_only_its_own_question(fitted, monkeypatch, question, served):
    monkeypatch.setattr(bundle, "SHIPPED_HEADS", [*bundle.SHIPPED_HEADS, fitted("desk", "shipped")])
    before = Model.load().catalogue.bundle_of
    assert before["desk"] == "shipped"
    assert Model.load([str(fitted(question, "mine"))]).catalogue.bundle_of == before | served
