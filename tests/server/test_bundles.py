import json
import shutil

import pytest

from clingate.v1 import gate_pb2 as pb
from clingate_server.bundles import folder as bundle
from clingate_server.engine.engine import Engine
from clingate_server.engine.limits import Limits
from clingate_server.model.model import Model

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
