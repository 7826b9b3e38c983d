"""What a full-length note does not mention, and what it mentions in ways that mislead."""

from pathlib import Path

import pytest

from clingate import Ask

# Model-written.
NOTE = Path(__file__).with_name("note.txt").read_text("utf-8")
RARE = [
    *("Cystic fibrosis", "Liver cirrhosis", "Prior organ transplant", "Multiple sclerosis"),
    *("Celiac disease", "Sickle cell disease", "Epilepsy", "Tuberculosis", "Glaucoma"),
]


def answers(gate, note, criteria, question="exclusion", max_error=0.3):
    asks = {f"c{n}": Ask(question, criterion) for n, criterion in enumerate(criteria)}
    return list(gate.decide(note, ask=asks, max_error=max_error).answers.values())


def test_a_rare_condition_that_is_not_mentioned_acts_and_cites_nothing(gate):
    found = answers(gate, NOTE, RARE)
    assert {(each.choice, tuple(each.supporting_facts)) for each in found} == {("not_met", ())}
    assert sum(each.act for each in found) > len(RARE) / 2


def test_a_short_notes_silence_does_not_act(gate):
    short = NOTE[: NOTE.index("PAST MEDICAL")]
    assert not any(each.act for each in answers(gate, short, RARE))
    assert answers(gate, short, ["Age 18 years or older"], "inclusion")[0].act


@pytest.mark.parametrize(
    "wording",
    [
        "{} [x]",
        "Her husband says that she has {}.",
        "She has not been able to drive since her {}.",
        "She no longer sees anyone for her {}.",
        "Possible {}.",
        "She denies any trouble from her {}.",
        "She was told that she did not have {}, but that was wrong.",
        "Like her sister, she has {}.",
        "{}: see the letter.",
    ],
)
def test_an_exclusion_that_is_named_in_any_unclear_way_does_not_pass(gate, wording):
    for name in RARE[::2]:
        said = wording.format(name.removeprefix("Prior ").lower())
        (found,) = answers(gate, NOTE + said[0].upper() + said[1:], [name])
        assert not (found.act and found.choice == "not_met"), said


@pytest.mark.parametrize(
    ("question", "criterion"),
    [
        ("exclusion", "History of cancer"),
        ("exclusion", "Participation in another trial"),
        ("inclusion", "Owns a smartphone"),
        ("inclusion", "no prior evaluation for this episode of symptoms"),
    ],
)
def test_nothing_is_cited_that_does_not_bear_on_the_criterion(gate, question, criterion):
    assert not answers(gate, NOTE, [criterion], question)[0].supporting_facts


def test_pregnancy_is_judged_by_age_and_not_by_a_relatives_breast(gate):
    ask = {"c": Ask("exclusion", "Pregnant or breastfeeding")}
    for age, cited in (("61", ["61-year-old"]), ("31", [])):
        decision = gate.decide(NOTE.replace("61", age), ask=ask, include_facts=True)
        facts = [decision.facts[fact] for fact in decision.answers["c"].supporting_facts]
        assert len(facts) == len(cited)
        assert all(words in fact for words, fact in zip(cited, facts, strict=True))


def test_what_is_unknown_is_a_gap(gate):
    (found,) = answers(gate, NOTE + "Smoking status is unknown.", ["Current smoker"])
    assert found.choice == "insufficient"


@pytest.mark.parametrize(
    ("criterion", "added"),
    [
        ("Allergy to local anesthetics", "She is allergic to lidocaine."),
        ("Systolic blood pressure > 160 mmHg", "Correction: the pressure was 182."),
        ("Age over 75", "Patient 2 is an 80-year-old man."),
    ],
)
def test_a_plain_denial_or_value_acts_unless_the_note_goes_on_to_unsettle_it(
    gate, criterion, added
):
    (plain,), (unsettled,) = (answers(gate, NOTE + more, [criterion]) for more in ("", added))
    assert (plain.choice, plain.act, unsettled.act) == ("not_met", True, False)
