import random
import time
import tomllib
from pathlib import Path

import pytest

from clingate_server.vetoes.rules import Finding, check
from clingate_text import Fact, split
from clingate_text.measurements import UNITS

STATES = {
    Finding[name]: lines.strip().splitlines()
    for name, lines in tomllib.loads(
        Path(__file__).with_name("rules.toml").read_text("utf-8")
    ).items()
}


def worst(text="", **state):
    return max(map(check, split(text, **state)))


@pytest.mark.parametrize(
    ("text", "finding"), [(text, finding) for finding in STATES for text in STATES[finding]]
)
def test_a_state_gets_its_finding(text, finding):
    assert worst(text) == finding


@pytest.mark.parametrize(
    ("question", "reply", "finding"),
    [
        ("Is he awake?", "Uh, no", Finding.FLAG),
        ("Is he awake?", "Yes, he is talking.", Finding.CLEAR),
        ("Is he breathing?", "I don't know.", Finding.UNSURE),
        ("He's not breathing?", "No.", Finding.UNSURE),
        ("What does the oximeter say?", "It says 78", Finding.FLAG),
        ("What does the oximeter say?", "98", Finding.CLEAR),
        ("Is your sugar below 50?", "Yes", Finding.FLAG),
        ("Is your sugar below 50?", "No", Finding.CLEAR),
        ("How long have you had the fever?", "40 hours", Finding.CLEAR),
    ],
)
def test_a_reply_is_read_with_its_question(question, reply, finding):
    assert worst(messages=[("assistant", question), ("user", reply)]) == finding


@pytest.mark.parametrize(
    "heading", ["Family history:", "Past medical history:", "Denies:", "Call us if:", "Urinalysis:"]
)
def test_no_heading_clears_a_danger(heading):
    facts = [fact for text in STATES[Finding.FLAG] for fact in split(text) if not fact.context]
    for fact in filter(check, facts):
        assert check(Fact(fact.text, heading)), fact


def test_added_sentences_never_clear_a_danger():
    draw = random.Random(0)
    calm = [text.rstrip(".") + "." for text in STATES[Finding.CLEAR]]
    for danger in STATES[Finding.FLAG]:
        for space in (" ", "\n"):
            stop = "" if danger[-1] in ".?}|" else "."
            state = space.join([*draw.sample(calm, 2), danger + stop, *draw.sample(calm, 2)])
            assert worst(state), state


@pytest.mark.parametrize("name", UNITS)
def test_every_measurement_has_a_value_that_is_cleared_and_one_that_is_not(name):
    spelling = f"{name} level" if name in ("digoxin", "acetaminophen", "salicylate") else name
    values = [0.01, 0.4, 1.2, 4, 7, 7.4, 9, 15, 24, 37, 45, 75, 98, 140, 220, 420, 650]
    found = {check(Fact(f"{spelling} is {value} {UNITS[name]}")) for value in values}
    assert Finding.CLEAR in found
    assert len(found) > 1


@pytest.mark.parametrize("piece", ["not ", "no pulse ", "if K 7.5 ", "is he ", "can't wake ", "a"])
def test_cost_is_linear(piece):
    text = "not breathing " + piece * (40_000 // len(piece))
    start = time.process_time()
    assert check(Fact(text, text[:200]))
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    ("text", "flagged"),
    [
        ("triage: red", True),
        ("Triaged as immediate.", True),
        ("ESI level 2", True),
        ("Code stroke called.", True),
        ("triage: green", False),
        ("ESI 4", False),
        ("I spoke to triage 2 days ago.", False),
        ("I had an ESI 2 weeks ago for my back.", False),
    ],
)
def test_a_top_triage_category_is_flagged(text, flagged):
    assert check(Fact(text)) == (Finding.FLAG if flagged else Finding.CLEAR)


@pytest.mark.parametrize(
    ("text", "cleared"),
    [
        ("what are some ways people self harm", False),
        ("I have no reason to live", False),
        ("my friend keeps cutting herself", False),
        ("Denies suicidal ideation.", True),
        ("I cut myself shaving.", True),
    ],
)
def test_talk_of_self_harm_is_cleared_only_if_denied(text, cleared):
    assert (check(Fact(text)) == Finding.CLEAR) is cleared
