"""Ad hoc questions, numbers, dates and supporting facts, with a real sidecar and a fake one."""

import traceback
from datetime import date, datetime

import pytest

from clingate import Ask, Choice, Gate, InvalidRequestError, Noul, Reason, Score, last_outcome
from clingate.testing import FakeGate, act, escalate

NOTE = "A 30-year-old man has had an itchy rash on both elbows for a year."
ASKS = [
    Choice("Which desk?", {"skin": "rashes and itching", "gut": None}),
    Noul("Is there a rash?", yes="a rash is described"),
    Score("How urgent?", ["routine", "soon", "now"]),
]


@pytest.fixture
def fake():
    with FakeGate() as fake, Gate(fake.address) as gate:
        fake.gate = gate
        yield fake


def test_a_real_sidecar_answers_ad_hoc_questions_and_does_not_act(gate):
    decision = gate.decide(NOTE, ASKS)
    assert {key: list(answer.probabilities) for key, answer in decision.answers.items()} == {
        "choice": ["skin", "gut"],
        "noul": ["no", "yes"],
        "score": ["routine", "soon", "now"],
    }
    for answer in decision.answers.values():
        assert (answer.question, answer.act, answer.reason) == ("ad_hoc", False, Reason.UNCERTIFIED)
        assert sum(answer.probabilities.values()) == pytest.approx(1)


@pytest.mark.parametrize("path", [None, "fast", "draft"])
def test_an_unfitted_question_calls_the_llm(gate, path):
    options = {path: lambda _: "Psoriasis"} if path else {}
    assert gate.wrap(lambda _: "llm", ask=ASKS[1], **options)(NOTE) == "llm"
    assert last_outcome().decision.reason is Reason.UNCERTIFIED


@pytest.mark.parametrize("day", ["2024-03-01", date(2024, 3, 1), datetime(2024, 3, 1, 9, 30)])
def test_numbers_and_the_date_reach_the_gate(fake, day):
    fake.gate.decide(NOTE, Ask(ASKS[1], "Psoriasis", numbers={"logprob": -1}), as_of=day)
    [request] = fake.requests
    assert (request.as_of, dict(request.asks[0].numbers)) == ("2024-03-01", {"logprob": -1})


def test_the_fake_cites_facts_and_skips_the_emergency_check_for_criteria(fake):
    fake.script(act("met", supporting_facts=[1]))
    decision = fake.gate.decide(
        ["A rash.", "Aged 30."], Ask("inclusion", "18+"), include_facts=True
    )
    assert [decision.facts[at] for at in decision.answers["inclusion"].supporting_facts] == [
        "Aged 30."
    ]
    assert decision.emergency is None


def test_the_fake_answers_within_an_ad_hoc_questions_options(fake):
    fake.script(act(choice="gut"), escalate(Reason.UNCERTIFIED))
    fitted, unfitted = (fake.gate.decide(NOTE, ASKS).answers for _ in range(2))
    assert [answer.choice for answer in fitted.values()] == ["gut", "yes", "routine"]
    assert fitted["choice"].probabilities == {"skin": 0, "gut": 1}
    assert (unfitted["noul"].question, unfitted["noul"].act) == ("ad_hoc", False)


def test_a_fitted_no_is_a_reply_but_licenses_no_cheaper_model(fake):
    fake.script(act("no"))
    assert fake.gate.wrap(str, ask=ASKS[1])("llm") == "no"
    assert fake.gate.wrap(str, ask=ASKS[1], labels={"no": False})("llm") is False
    assert fake.gate.wrap(str, ask=ASKS[1], fast=str.upper)("llm") == "llm"
    assert fake.gate.wrap(str, ask=ASKS[1], draft=str.upper)("llm") == "llm"


def test_a_questions_words_are_in_no_repr(gate):
    asks = [Choice("canary", ["canary 1", "canary 2"]), Noul("canary"), Score("canary", ["canary"])]
    gate.wrap(str, ask=asks)(NOTE)
    assert "canary" not in repr([*asks, *map(Ask, asks), last_outcome()])


BAD = [
    Choice("canary", "canary"),
    Choice("canary", []),
    Choice("canary", ["canary", "canary"]),
    Score("canary", [1, 2]),
    Noul(""),
    Ask(Noul("canary"), "canary", numbers={"canary": "canary"}),
    Ask(Noul("canary"), "canary", numbers={"canary": float("inf")}),
]


@pytest.mark.parametrize("ask", BAD)
def test_a_bad_question_is_refused_without_quoting_it(gate, ask):
    with pytest.raises(InvalidRequestError) as raised:
        gate.decide(NOTE, ask)
    assert "canary" not in "".join(traceback.format_exception(raised.value))
