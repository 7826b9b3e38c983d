"""JSON states over HTTP, against the answers that release 0.1 gave. Never record them again."""

import json

import pytest
from starlette.testclient import TestClient

from clingate_server.engine.engine import Engine
from clingate_server.engine.limits import Limits
from clingate_server.engine.live import Live
from clingate_server.engine.model import Model
from clingate_server.transports.http_app import HttpApp
from clingate_server.transports.listener import Security
from format1.setups import HERE, POSTED, SETUPS, body


@pytest.fixture(scope="module")
def post(old, pretrained):
    model = Model.load([str(old(name)) for name in SETUPS["recertified"][0]], encoder=pretrained)
    limits = Limits(max_request_bytes=20_000)
    engine = Engine(model, limits=limits, lanes=1, max_queue=0, cache_mb=1)
    with TestClient(HttpApp(Live(lambda: engine), Security(), (), None).asgi) as client:
        yield lambda body: client.post("/v1/systemone", json=body)


def test_the_answers_are_the_same_and_acts_are_only_removed(post, tolerance):
    released, acts = json.loads((HERE / "posted_answers.json").read_bytes()), []
    for state, expected in zip(POSTED, released, strict=True):
        for name, answer in post(body(state)).json()["answers"].items():
            then = expected[name]
            assert answer["choice"] == then["choice"]
            assert answer["probabilities"] == pytest.approx(then["probabilities"], abs=tolerance)
            assert answer["x_p_act"] == pytest.approx(then["x_p_act"], abs=tolerance)
            assert answer["x_threshold"] == pytest.approx(then["x_threshold"], abs=1e-5)
            assert answer["x_reason"] in (then["x_reason"], "EMERGENCY", "OUT_OF_DOMAIN")
            if then["x_act"]:
                acts.append(answer["x_act"])
    assert sum(acts) > len(acts) / 2


def test_a_current_question_beside_them_reads_the_current_words(post):
    alone = {"state": POSTED[2], "questions": {"q": {"x_question": "intent"}}}
    mixed = alone | {"questions": alone["questions"] | body(None)["questions"]}
    assert post(mixed).json()["answers"]["q"] == post(alone).json()["answers"]["q"]


@pytest.mark.parametrize(
    ("state", "status"),
    [
        ([*POSTED[9][:2], {"role": "tool", "content": [{"pulse": 70}]}], 422),
        ({"rash" + " " * 9 + "x" * 500: [*range(100)]}, 400),
    ],
)
def test_what_the_release_refused_is_refused_for_its_questions_alone(post, state, status):
    assert post(body(state)).status_code == status
    assert post({"state": state, "questions": {"q": {"x_question": "intent"}}}).status_code == 200
