import random

import pytest

from clingate import question_for
from clingate_text import history, split


def covered(*turns):
    roles = ["assistant", "user"] * len(turns) if len(turns) > 1 else ["user"]
    facts = split(messages=list(zip(roles, turns, strict=False)))
    return set(history.PARTS) - set(history.missing(facts))


@pytest.mark.parametrize(
    ("turns", "parts"),
    [
        (["I have a rash."], ""),
        (["My son has a cough."], ""),
        (["I've had a cough for three days and it's getting worse."], "onset course"),
        (["A 34-year-old man has a 2-week history of back pain."], "age onset"),
        (["The pain is 7/10 and gets worse when I bend."], "severity triggers"),
        (["There is a family history of stroke."], "family_history"),
        (["I am allergic to penicillin."], "allergies"),
        (["I take lisinopril, and I don't smoke."], "medicines social_history"),
        (["Medications: none\nAllergies: none"], "medicines allergies"),
        (["Any allergies to medications?", "Uh, no."], "allergies"),
        (["Have you had any fevers or chills?", "I don't know."], "other_symptoms"),
        (["What brings you in?", "My knee.", "When did it start?", ""], ""),
    ],
)
def test_what_is_covered(turns, parts):
    assert covered(*turns) == set(parts.split())


@pytest.mark.parametrize("part", history.PARTS)
def test_answering_a_ready_question_covers_its_part_and_no_other(part):
    assert covered(question_for(part), "Not sure.") == {part}


def test_more_facts_never_leave_more_missing():
    rng = random.Random(0)
    facts = [
        fact
        for part in history.PARTS
        for fact in split(messages=[("assistant", question_for(part)), ("user", "No.")])
    ]
    for _ in range(20):
        rng.shuffle(facts)
        for end in range(len(facts)):
            assert set(history.missing(facts[: end + 1])) < set(history.missing(facts[:end]))
