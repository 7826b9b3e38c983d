"""Requests, decisions and errors. Needs only the client's own dependencies."""

import asyncio
import itertools
import json
import subprocess
import sys
import traceback

import grpc
import pytest

from clingate import (
    AccessDeniedError,
    Ask,
    AsyncGate,
    Decision,
    Gate,
    GateUnavailableError,
    InvalidRequestError,
    Reason,
    TooLargeError,
)
from clingate.testing import FakeGate, act, escalate, fail
from clingate.v1 import gate_pb2 as pb

Code = grpc.StatusCode


@pytest.fixture
def fake():
    with FakeGate(act("Cardiology")) as fake:
        yield fake


@pytest.fixture
def gate(fake):
    with Gate(fake.address) as gate:
        yield gate


def test_a_reply_becomes_a_decision(fake, gate):
    answer = {"question": "specialty", "choice": "b", "confidence": 0.3, "p_act": 0.75}
    whole = {"id": "d1", "bundle_hash": "h", "max_error": 0.1, "fact_count": 1, "facts": ["Cough"]}
    timings = {"total_ms": 3.0, "queue_ms": 1.0, "encode_ms": 2.0}
    acts = {"verdict": pb.VERDICT_ACT, "reason": pb.REASON_CERTIFIED}
    reply = pb.DecideResponse(**whole, **acts, timings=timings)
    reply.answers.add(**answer, **acts, key="k", options="ab", probabilities=[0.25, 0.75])
    fake.script(reply)

    decision = gate.decide("Cough")

    acted = {"act": True, "reason": "CERTIFIED"}
    answer |= {"probabilities": {"a": 0.25, "b": 0.75}, "threshold": None, "population": ""}
    answer["supporting_facts"] = answer["missing"] = []
    whole |= {"answers": {"k": answer | acted}, "emergency": None, "timings": timings}
    whole |= {"emergency_facts": [], "self_harm": False}
    assert json.loads(json.dumps(decision.to_dict())) == whole | acted
    assert "Cough" not in repr(decision) + repr(Ask("answer_ok", "Cough"))


def test_only_known_acting_values_act(fake, gate):
    verdicts, reasons = (0, 1, 2, 7), (0, pb.REASON_EMERGENCY, 7, 9, 10, 99)
    parts = [{"verdict": v, "reason": r} for v in verdicts for r in reasons]
    pairs = list(itertools.product(parts, parts))
    fake.script(*(pb.DecideResponse(**whole, answers=[answer]) for whole, answer in pairs))
    acting = [{"verdict": 2, "reason": 9}, {"verdict": 2, "reason": 10}]
    for (whole, answer), decision in zip(pairs, gate.decide_many(["x"] * len(pairs)), strict=True):
        assert decision.act is bool(decision) is (whole in acting and answer in acting)
    fake.script(pb.DecideResponse(**acting[1]))
    assert not gate.decide("an act with no answers").act


def test_an_objection_acts_as_an_answer_but_not_as_a_decision(fake, gate):
    fake.script(act("Cardiology", sufficient="no"))
    decision = gate.decide("x")
    assert (decision.act, decision.reason) == (False, Reason.INSUFFICIENT_EVIDENCE)
    assert decision.answers["sufficient"].act


def test_the_three_kinds_of_state(fake, gate):
    gate.decide("A note.")
    gate.decide(("One", "Two"))
    gate.decide(
        [
            {"role": "system", "content": "You are a doctor."},
            {"role": "assistant", "content": "Any fever?"},
            {"role": "user", "content": [{"type": "text", "text": "Yes"}]},
            {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
            {"role": "tool", "content": "CRP 80"},
            {"role": "user", "content": [{"type": "tool_result", "content": "WBC 14"}]},
            {"type": "function_call_output", "output": "Hb 9"},
        ]
    )
    text, facts, chat = (request.state for request in fake.requests)
    assert (text.text, facts.facts) == ("A note.", ["One", "Two"])
    assert [(turn.role, turn.content) for turn in chat.messages] == [
        ("system", "You are a doctor."),
        ("assistant", "Any fever?"),
        ("user", "Yes"),
        ("tool", "CRP 80"),
        ("tool", "WBC 14"),
        ("tool", "Hb 9"),
    ]


@pytest.mark.parametrize(
    ("ask", "keys"),
    [
        (None, ["specialty", "sufficient"]),
        ("specialty", ["specialty"]),
        (Ask("answer_ok", "Gout"), ["answer_ok"]),
        (["specialty", Ask("answer_ok", "Gout")], ["specialty", "answer_ok"]),
        ({"a": Ask("inclusion", "Adult"), "b": "specialty"}, ["a", "b"]),
    ],
)
def test_the_forms_of_ask(gate, ask, keys):
    assert list(gate.decide("x", ask).answers) == keys


def test_settings_reach_the_gate(fake, monkeypatch):
    monkeypatch.setenv("CLINGATE_ADDRESS", fake.address)
    monkeypatch.setenv("CLINGATE_TOKEN", "secret\n")
    with Gate(max_error=0.2) as gate:
        gate.decide("x", Ask("answer_ok", "Gout", claimed_confidence=0.0))
        gate.decide("x", max_error=0.0)
    first, second = fake.requests
    assert (first.max_error, second.max_error, first.asks[0].subject) == (0.2, 0.0, "Gout")
    assert first.asks[0].HasField("claimed_confidence")
    assert fake.metadata[0]["authorization"] == "Bearer secret"


@pytest.mark.parametrize(
    ("state", "options", "names"),
    [
        ("canary", {"ask": []}, "ask"),
        ("canary", {"ask": ""}, "ask"),
        ("canary", {"ask": ["specialty", "specialty"]}, "dict"),
        ("canary", {"timeout": float("nan")}, "timeout"),
        ("canary", {"max_error": "low"}, "max_error"),
        (b"canary", {}, "bytes"),
        ({"role": "user", "content": "canary"}, {}, "dict"),
        (["canary", 3], {}, "messages"),
        ([{"role": "canary", "content": "canary"}], {}, "role"),
        ([{"role": "user", "content": [{"type": "image_url", "text": "canary"}]}], {}, "images"),
        ("canary \ud800", {}, "Unicode"),
        (["canary \ud800"], {}, "Unicode"),
    ],
)
def test_a_mistake_is_named_and_the_state_is_not_quoted(fake, gate, state, options, names):
    with pytest.raises(InvalidRequestError, match=names) as caught:
        gate.decide(state, **options)
    assert "canary" not in "".join(traceback.format_exception(caught.value))
    assert not fake.requests


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"on_error": "ignore"}, "on_error"),
        ({"address": "http://127.0.0.1:50051"}, "HOST:PORT"),
        ({"token": "é"}, "token"),
        ({"tls_ca": "missing.pem"}, "tls_ca"),
        ({"tls_ca": sys.executable}, "PEM"),
    ],
)
def test_bad_settings_are_named(options, names):
    with pytest.raises(InvalidRequestError, match=names):
        Gate(**options)


@pytest.mark.parametrize("code", [code for code in Code if code is not Code.OK])
def test_every_status(fake, gate, code):
    fake.script(fail(code))
    raises = {
        Code.INVALID_ARGUMENT: InvalidRequestError,
        Code.UNAUTHENTICATED: AccessDeniedError,
        Code.PERMISSION_DENIED: AccessDeniedError,
        Code.OUT_OF_RANGE: TooLargeError,
    }
    with Gate(fake.address, on_error="raise") as strict:  # noqa: SIM117
        with pytest.raises(raises.get(code, GateUnavailableError)):
            strict.decide("x")
    if code in raises:
        with pytest.raises(raises[code]):
            gate.decide("x")
    else:
        assert gate.decide("x") == Decision(reason=Reason.GATE_UNAVAILABLE)


def test_a_crash_in_the_gate_does_not_quote_the_state(fake):
    fake.script(lambda asked: int(asked.state.text))
    with (
        Gate(fake.address, on_error="raise") as gate,
        pytest.raises(GateUnavailableError) as caught,
    ):
        gate.decide("canary")
    assert "canary" not in "".join(traceback.format_exception(caught.value, limit=0))


def test_a_message_past_grpcs_own_limit_is_too_large(gate):
    with pytest.raises(TooLargeError):
        gate.decide("x" * 5_000_000)


def test_a_bad_item_does_not_fail_the_rest(fake, gate):
    fake.script(lambda asked: fail(Code.INVALID_ARGUMENT) if asked.state.text == "bad" else act())
    states = ["a", "bad", None, "b", "x" * 5_000_000, *map(str, range(200))]
    outcomes = list(gate.decide_many(iter(states), include_facts=True))
    errors = {at: type(each) for at, each in enumerate(outcomes) if not isinstance(each, Decision)}
    assert errors == {1: InvalidRequestError, 2: InvalidRequestError, 4: TooLargeError}
    assert all(each.facts == (states[at],) for at, each in enumerate(outcomes) if at not in errors)
    assert len(outcomes) == len(states)


def test_decide_many_raises_for_bad_credentials(fake, gate):
    fake.script(fail(Code.UNAUTHENTICATED))
    with pytest.raises(AccessDeniedError):
        list(gate.decide_many(["a"]))


def test_explain_and_info(gate):
    gate.wait_ready(5)
    assert gate.explain(["Cough", "Fever", "Cough"]) == ["Cough", "Fever"]
    assert gate.info().bundle_hash == "fake"


def test_the_async_gate_does_the_same(fake):
    fake.script(act(), escalate(), act(), escalate(), act(), fail(), fail(Code.OUT_OF_RANGE))

    async def use():
        async with AsyncGate(fake.address) as gate:
            await gate.wait_ready(5)
            assert [(await gate.decide("x")).act for _ in range(2)] == [True, False]
            assert [each.act async for each in gate.decide_many(["a", "b"])] == [True, False]
            assert await gate.explain("Cough") == ["Cough"]
            assert (await gate.info()).version == "fake"
            assert (await gate.decide("x")).reason is Reason.GATE_UNAVAILABLE
            with pytest.raises(TooLargeError):
                await gate.decide("x")

    asyncio.run(use())


def test_importing_the_client_loads_nothing_heavy():
    script = "import sys, clingate; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"openai", "anthropic", "pydantic", "numpy", "opentelemetry.sdk"} & set(loaded)
