"""Audits that show a bound broken."""

import logging
import math
import random
from itertools import count

import pytest

from clingate import Choice, Gate, Noul, last_outcome
from clingate._recording import backlog
from clingate._recording.evidence import Evidence
from clingate.testing import FakeGate, act

DESK = Choice("Which desk?", ["skin", "gut", "ears"])
PATIENTS = count()


@pytest.fixture
def fake():
    with FakeGate(act("skin")) as fake:
        fake.info.questions.add(name="fake").certificates.add(llms=["gpt-4o-2024-08-06"])
        yield fake


@pytest.fixture
def gate(fake):
    with Gate(fake.address, timeout=30) as gate:
        yield gate


def audit(gate, replies, model="gpt-4o", text=None, ask=DESK, **options):
    for reply in replies:
        wrapped = gate.wrap(lambda text, model, said=reply: said, ask=ask, audit=1, **options)
        wrapped(text or f"Patient {next(PATIENTS)} has a zebra rash.", model=model)
    backlog.current().flush()


def cause(gate, ask=DESK):
    gate.wrap(str, ask=ask)("A rash.")
    return last_outcome().cause


@pytest.mark.parametrize("model", ["gpt-4o", "openai/gpt-4o", None])
def test_a_question_certified_on_that_llm_stops_and_says_why(gate, caplog, model):
    audit(gate, ["skin"] * 9 + ["gut"], model)
    assert (cause(gate), caplog.records) == (None, [])
    audit(gate, ["gut"] * 12, model)
    assert (cause(gate), last_outcome().action) == ("bound_broken", "llm")
    (record,) = caplog.records
    assert record.levelno == logging.ERROR
    assert "fake has stopped acting" in record.message
    assert "audited acts, and max_error is 0.1." in record.message
    assert "zebra" not in record.message


def test_an_answer_that_the_question_lacks_is_a_disagreement(gate):
    audit(gate, ["billing"] * 12)
    assert cause(gate) == "bound_broken"


@pytest.mark.parametrize("llms", [[], ["gpt-4o-mini"]], ids=["people", "another LLM"])
def test_any_other_question_alerts_once_and_goes_on(gate, fake, caplog, llms):
    fake.info.questions[0].certificates[0].llms[:] = llms
    audit(gate, ["gut"] * 20)
    (record,) = caplog.records
    assert (cause(gate), "goes on acting" in record.message) == (None, True)


def test_a_new_bundle_acts_again_and_a_rollback_does_not(gate, fake):
    def refitted(request):
        response = act("skin")(request)
        response.bundle_hash = "new"
        return response

    audit(gate, ["gut"] * 10)
    fake.script(refitted)
    assert cause(gate) is None
    fake.script(act("skin"))
    assert cause(gate) == "bound_broken"


def test_it_asks_again_if_another_replica_described_its_bundle(gate, fake):
    fake.info.bundle_hash = "other"
    audit(gate, ["gut"] * 10)
    assert cause(gate) is None
    fake.info.bundle_hash = "fake"
    audit(gate, ["skin"])
    assert cause(gate) == "bound_broken"


def test_neither_one_patients_retries_nor_a_shadow_stops_it(gate):
    audit(gate, ["gut"] * 25, text="The same rash.")
    audit(gate, ["gut"] * 25, shadow=True)
    assert cause(gate) is None


def test_a_sound_side_does_not_hide_a_broken_one(gate, fake):
    ask = Noul("Is it a rash?")
    for _ in range(8):
        fake.script(act("no"))
        audit(gate, ["no"] * 10, ask=ask)
        fake.script(act("yes"))
        audit(gate, ["no"], ask=ask)
    assert cause(gate, ask) == "bound_broken"


def stop(evidence, rates, rng):
    for number, rate in enumerate(rates, 1):
        evidence.add(rng.random() >= rate)
        if evidence.broken:
            return number
    return math.inf


def test_watching_at_the_bound_raises_no_more_false_alarms_than_promised():
    rng = random.Random(0)
    stops = [stop(Evidence(0.1, 0.2), [0.1] * 300, rng) < math.inf for _ in range(400)]
    assert 0 < sum(stops) <= 0.2 * 400


def test_a_long_sound_run_does_not_slow_it_much():
    rng = random.Random(0)
    for _ in range(5):
        assert 10_000 < stop(Evidence(0.1), [0.03] * 10_000 + [0.4] * 200, rng) < math.inf
