"""Holding for more evidence always ends, for each patient apart. Needs only the client."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from clingate import Gate, Reason, ask_missing, last_outcome
from clingate.testing import FakeGate, act, escalate


@pytest.fixture
def fake():
    with FakeGate(act("no")) as fake:
        yield fake


@pytest.fixture
def wrap(fake):
    """The wrapped doctor replies "h" for a hold and "L" for the LLM."""
    with Gate(fake.address, timeout=10) as gate:
        yield lambda **options: gate.wrap(
            lambda *_: "L", ask="sufficient", on_insufficient=lambda *_: "h", **options
        )


def facts(patient, count):
    return [f"{patient} fact {number}" for number in range(count)]


def chat(*said):
    pairs = ((("assistant", "And?"), ("user", words)) for words in said)
    return [{"role": role, "content": text} for pair in pairs for role, text in pair]


@pytest.mark.parametrize(
    "shape", [list, lambda said: chat(*said), lambda said: "\n".join([*said, "Diagnosis?"])]
)
@pytest.mark.parametrize(("limit", "expected"), [(0, "LLLLL"), (3, "hhhLL")])
def test_holding_ends_after_max_holds(wrap, shape, limit, expected):
    doctor = wrap(max_holds=limit)
    assert "".join(doctor(shape(facts("a", count))) for count in range(1, 6)) == expected
    assert last_outcome().cause == "hold_ended"


def test_holding_ends_when_a_turn_adds_nothing(wrap):
    doctor = wrap()
    assert [doctor(["Cough"]), doctor(["Cough"])] == ["h", "L"]
    assert [doctor(chat("Rash")), doctor(chat("Rash", "Rash"))] == ["h", "L"]


def test_a_loop_that_resends_one_chat_ends(wrap):
    doctor = wrap(max_holds=2)
    assert "".join(doctor(chat("Rash")) for _ in range(5)) == "hhLLL"


def test_an_emergency_is_never_held(fake, wrap):
    doctor = wrap()
    fake.script(act("no"), escalate(Reason.EMERGENCY))
    assert [doctor(facts("a", 1)), doctor(facts("a", 2))] == ["h", "L"]


@pytest.mark.parametrize("seed", range(5))
def test_interleaved_patients_with_the_same_opening_are_counted_apart(wrap, seed):
    doctor, replies = wrap(max_holds=4), dict.fromkeys("abcd", "")
    order = list(replies) * 6
    random.Random(seed).shuffle(order)
    for patient in order:
        replies[patient] += doctor(chat("Hello", *facts(patient, len(replies[patient]))))
    assert set(replies.values()) == {"hhhhLL"}


def test_concurrent_patients_are_counted_apart(wrap):
    doctor = wrap(max_holds=2)

    def consult(patient):
        return "".join(doctor(["No fever", *facts(patient, count)]) for count in range(1, 5))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(consult, range(24))) == {"hhLL"}


def test_named_conversations_are_counted_whatever_their_facts(wrap):
    doctor = wrap(max_holds=2, state=lambda _, summary: summary, conversation=lambda name, _: name)
    replies = [doctor(name, f"Summary {turn}") for turn in range(3) for name in "ab"]
    assert "".join(replies) == "hhhhLL"


@pytest.mark.parametrize(
    "state",
    [
        lambda turn: f"Summary {turn}",
        lambda turn: chat(*facts("a", turn + 1)[-2:]),
        lambda turn: facts(f"Summary {turn // 3}", turn % 3 + 1),
    ],
    ids=["rewritten", "windowed", "summarised every third turn"],
)
def test_holding_ends_for_an_unnamed_state_that_drops_its_facts(wrap, state):
    doctor = wrap()
    assert any(doctor(state(turn)) == "L" for turn in range(61))
    assert last_outcome().cause == "hold_ended"


def test_other_patients_do_not_keep_a_rewritten_state_held(wrap):
    doctor, others, rewritten = wrap(max_holds=1), "", ""
    for turn in range(22):
        others += doctor(facts(turn, 1)) + doctor(facts(turn, 2))
        rewritten += doctor(f"Summary {turn}")
    assert "L" in rewritten
    assert others.startswith("hL" * 20)


def test_consultations_that_finish_use_up_nothing(wrap):
    doctor = wrap(max_holds=1)
    assert {doctor(facts(name, 1)) + doctor(facts(name, 2)) for name in range(50)} == {"hL"}


def test_ask_missing_asks_about_the_first_known_part_and_then_gives_way(fake):
    fake.script(act("no", missing=["from_a_newer_gate", "allergies", "age"]), act("no", missing=[]))
    with Gate(fake.address, timeout=10) as gate:
        doctor = gate.wrap(lambda _: "L", ask="sufficient", on_insufficient=ask_missing)
        assert doctor(chat("A rash.")) == "Do you have any allergies?"
        assert doctor(chat("A rash.", "No.")) == "L"
    assert last_outcome().cause == "hold_ended"
