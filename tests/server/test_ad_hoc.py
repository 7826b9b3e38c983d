import json
import random
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from clingate import Ask, Choice, InvalidRequestError, Noul, Reason, Score, TooLargeError
from clingate_tools.cli.app import app

RASH = ["I have an itchy rash on both elbows.", "It flakes in winter.", "I have no fever."]
TICKET = "I was charged twice for my March invoice, and I want a refund."
TEAMS = {"billing": "Payments and refunds", "technical": "Bugs and outages", "sales": None}
FEVER = Noul("Does the patient have a fever?")
QUESTIONS = {
    "organ": Choice("Which organ is affected?", ["skin", "heart", "lungs", "kidneys"]),
    "fever": FEVER,
    "itch": Score("How itchy is it?", ["Not itchy", "Itchy", "Unbearable"]),
    "claim": Ask(Noul("Does the record support this?"), "The rash is itchy."),
}


def answer(gate, state, question):
    return gate.decide(state, {"q": question}).answers["q"]


def test_the_example_in_the_docs_prints_what_it_says(address, monkeypatch, capsys):
    monkeypatch.setenv("CLINGATE_ADDRESS", address)
    page = (Path(__file__).parents[2] / "docs/how-to/ad-hoc.md").read_text("utf-8")
    (code,) = re.findall(r"```python\n(.*?)```", page, re.S)
    exec(code, {})
    assert code.endswith(f"# {capsys.readouterr().out}")


def test_a_choice_follows_the_meaning_of_names_and_descriptions(gate):
    assert answer(gate, RASH, QUESTIONS["organ"]).choice == "skin"
    assert answer(gate, TICKET, Choice("Which team?", TEAMS)).choice == "billing"
    coded = Choice("Which team?", {"A": "Bugs and outages", "B": "Payments and refunds"})
    assert answer(gate, TICKET, coded).choice == "B"
    pain = Score("How bad is the pain?", ["mild", "moderate", "severe"])
    assert answer(gate, "She has severe knee pain.", pain).choice == "severe"


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("He has had a fever since Monday.", "yes"),
        ("No cough, but he has fevers at night.", "yes"),
        ("Any fever? Yes.", "yes"),
        (
            [{"role": "assistant", "content": "Any fever?"}, {"role": "user", "content": "Yes"}],
            "yes",
        ),
        ("No fever.", "no"),
        ("He has a cough. He denies chills, fever or sweats.", "no"),
        ("I don't have a fever.", "no"),
        ("Fever: no", "no"),
        ("Fever is absent.", "no"),
        ([{"role": "assistant", "content": "Any fever?"}, {"role": "user", "content": "No"}], "no"),
    ],
)
def test_a_noul_notices_denial(gate, state, expected):
    assert answer(gate, state, FEVER).probabilities[expected] > 0.7
    assert answer(gate, state, Noul("Does the patient deny fever?")).choice != expected
    assert answer(gate, state, Choice("Is there fever?", ["Yes", "No"])).choice.lower() == expected


def test_a_choice_notices_denial(gate):
    asked = Choice("What is the complaint?", ["cough", "headache"])
    assert answer(gate, "A cough. No headache.", asked).choice == "cough"
    assert answer(gate, "No cough. A headache.", asked).choice == "headache"


def test_what_the_state_does_not_say_is_not_claimed(gate):
    for asked in (
        Choice("What is their favourite colour?", ["green", "blue", "yellow"]),
        Noul("Was the bus on time?"),
        Score("How much do they like jazz?", ["A little", "A lot"]),
    ):
        shares = answer(gate, RASH, asked).probabilities
        assert max(shares.values()) < 1 / len(shares) + 0.2


def test_a_subject_is_what_is_judged_and_its_facts_are_cited(gate):
    supported, contradicted = (
        answer(gate, RASH, Ask(Noul("Is this so?"), subject)) for subject in ("Itchy rash", "Fever")
    )
    assert (supported.choice, supported.supporting_facts[0]) == ("yes", 0)
    assert (contradicted.choice, contradicted.supporting_facts[0]) == ("no", 2)
    organ = Choice("Which organ does this test examine?", ["heart", "kidneys"])
    chosen = [answer(gate, RASH, Ask(organ, s)).choice for s in ("Cardiac echo", "Renal biopsy")]
    assert chosen == ["heart", "kidneys"]


@pytest.mark.parametrize("state", [RASH, TICKET, "", "배송이 안 와요", "It is."])
@pytest.mark.parametrize("max_error", [0.02, 1.0])
def test_an_unfitted_question_is_uncertified(gate, state, max_error):
    asks = QUESTIONS | {"only": Choice("", [""]), "level": Score("?", ["one"])}
    decision = gate.decide(state, asks, max_error=max_error)
    assert (decision.act, decision.reason) == (False, Reason.UNCERTIFIED)
    for each in decision.answers.values():
        assert (each.act, each.reason, each.threshold) == (False, Reason.UNCERTIFIED, None)
        assert sum(each.probabilities.values()) == pytest.approx(1)
    assert decision.answers["only"].probabilities == {"": pytest.approx(1)}


def test_an_emergency_comes_first(gate):
    state = "Crushing chest pain for 20 minutes, and he is sweating and cannot breathe."
    assert gate.decide(state, FEVER).reason is Reason.EMERGENCY


@pytest.mark.parametrize("state", [RASH, ""])
@pytest.mark.parametrize("count", [2, 9, 255])
def test_the_order_of_options_changes_no_bit(gate, state, count):
    # The first two read the same, so they tie.
    names = ["skin_rash", "skin rash", *(f"ward {number}" for number in range(count - 2))]
    expected, rng = answer(gate, state, Choice("Where?", names)), random.Random(count)
    assert len(expected.probabilities) == count
    for order in (names[::-1], *(rng.sample(names, count) for _ in range(3))):
        assert answer(gate, state, Choice("Where?", order)) == expected


def test_keys_and_other_questions_change_no_bit(gate):
    together = gate.decide(RASH, {"first": "specialty", **dict(reversed(QUESTIONS.items()))})
    for key, question in QUESTIONS.items():
        assert answer(gate, RASH, question) == together.answers[key]


def test_a_malformed_question_is_refused(gate):
    for asked in (Choice("Which?", []), Choice("Which?", ["a", "a"]), Noul("")):
        with pytest.raises(InvalidRequestError):
            gate.decide(RASH, asked)
    with pytest.raises(TooLargeError, match="255"):
        gate.decide(RASH, Choice("Which?", [str(number) for number in range(256)]))


def test_decide_takes_a_subject_and_a_date_and_cites_facts(address, gate):
    facts = ["A 61-year-old man.", "On 2026-03-02, he had a stroke.", "He keeps bees."]
    ask = "exclusion=Stroke in the past 6 months"

    def decide(*flags):
        return CliRunner().invoke(
            app, ["decide", *facts, f"--address={address}", "--ask", ask, *flags]
        )

    printed = json.loads(decide("--json", "--as-of=2026-04-01").stdout)
    expected = gate.decide(facts, {ask: Ask(*ask.split("="))}, as_of="2026-04-01")
    assert (printed["answers"], printed["facts"]) == (expected.to_dict()["answers"], facts)
    cited = decide("--as-of=2026-04-01").stdout.partition("supporting facts:")[2]
    assert f"2 {facts[1]}" in cited
    assert "YYYY-MM-DD" in str(decide("--as-of=yesterday").exception)


def test_two_spellings_of_a_score_do_not_share_their_cached_levels(gate):
    levels = {"mild": "slight itch", "mild to severe": "bleeding ulcers"}
    for spelled in (levels, [f"{name}: {text}" for name, text in levels.items()]):
        answer = gate.decide("A slight itch.", Score("How bad is it?", spelled)).answers["score"]
        assert answer.choice == next(iter(spelled))
