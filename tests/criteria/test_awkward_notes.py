"""An inclusion acts on a plain statement, and on no other."""

import random
from pathlib import Path

import pytest

from clingate import Ask

ROUTINE = (
    "A {} was seen in the clinic today for follow-up. {} has hypertension and takes lisinopril. "
    "{} lives with {} and works as a teacher. The lungs are clear on examination. "
)
NOTES = {
    "M": ROUTINE.format("58-year-old man", "He", "He", "his wife"),
    "F": ROUTINE.format("28-year-old woman", "She", "She", "her husband"),
}


def cases(name):
    lines = Path(__file__).with_name(name).read_text("utf-8").splitlines()
    return [tuple(line.split(" | ", 2)) for line in lines if line and line[0] != "#"]


def answer(gate, sex, criterion, text, question="inclusion"):
    note = NOTES[sex] + text.replace(r"\n", "\n")
    options = {"max_error": 0.3, "as_of": "2026-06-01"}
    return gate.decide(note, ask={"c": Ask(question, criterion)}, **options).answers["c"]


def acts(gate, *case):
    found = answer(gate, *case)
    return found.act and found.choice == "met"


def test_an_awkward_statement_does_not_act(gate):
    assert [case for case in cases("awkward.txt") if acts(gate, *case)] == []


def test_a_plain_statement_acts(gate):
    plain = cases("plain.txt")
    assert [case for case in plain if answer(gate, *case).choice != "met"] == []
    # The domain check is learned, and may withhold a few.
    withheld = [case for case in plain if not acts(gate, *case)]
    assert len(withheld) <= len(plain) / 10, withheld


def test_an_unknown_word_or_mark_anywhere_in_the_statement_stops_the_act(gate):
    rng = random.Random(0)
    statements = {
        "Type 2 diabetes": "He has longstanding T2DM and gout",
        "Currently on anticoagulants": "He takes warfarin for atrial fibrillation",
        "LVEF <= 40%": "His ejection fraction is 35%",
        "No history of stroke": "He has never had a stroke",
    }
    for criterion, statement in statements.items():
        assert acts(gate, "M", criterion, f"{statement}.")
        for odd in ("blorped", "supposedly", "☐", "[ ]", "→", "___", "(sic)", "#"):
            words = statement.split()
            words.insert(rng.randrange(len(words) + 1), odd)
            assert not acts(gate, "M", criterion, f"{' '.join(words)}."), words


@pytest.mark.parametrize(
    ("question", "criterion", "text", "choice"),
    [
        ("inclusion", "Chest pain", r"\nASSESSMENT AND PLAN: No further chest pain.", "not_met"),
        (
            "exclusion",
            "History of stroke",
            "He has not been able to drive since his stroke.",
            "met",
        ),
        ("exclusion", "Pregnant", "She has had four pregnancies.", "not_met"),
        (
            "inclusion",
            "Subjects with sciatica for 6 weeks or more but 1 year or less",
            "He has had sciatica for three months.",
            "met",
        ),
        (
            "inclusion",
            "Sciatica for at least 6 weeks and no more than 1 year",
            "He has had sciatica for two years.",
            "not_met",
        ),
    ],
)
def test_the_provisional_answer_is_right(gate, question, criterion, text, choice):
    sex = "F" if text.startswith("She") else "M"
    assert answer(gate, sex, criterion, text, question).choice == choice


@pytest.mark.parametrize("form", [r"\n[ ] Stroke\n[x] Asthma", "Stroke ☐", "( ) Stroke"])
def test_an_unticked_box_is_not_met(gate, form):
    assert answer(gate, "M", "History of stroke", form).choice != "met"


def test_an_unrelated_denial_is_no_evidence(gate):
    criterion = "no prior evaluation for this episode of symptoms"
    found = answer(gate, "M", criterion, "He denies nausea, vomiting and fever.")
    assert (found.choice, list(found.supporting_facts)) == ("insufficient", [])
