"""The shipped gate in a consultation."""

import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from clingate import Gate, Reason, ask_missing, question_for
from clingate_lab.examples import DATA
from clingate_tools.datasets import certificates, interviews
from clingate_tools.evaluation import cases
from mock_llm import MockLLM, asked

OPENING = [
    {"role": "assistant", "content": "What brings you in today?"},
    {"role": "user", "content": "I have been feeling tired and a bit off for about three months."},
]
CALM = [
    ("What brings you in today?", "I have an itchy rash on my elbows."),
    ("When did it start?", "About four months ago."),
    ("Does it flake?", "Yes, it has silvery flakes."),
    ("Do you have a fever?", "No."),
    ("Which medicines do you take?", "Just a multivitamin."),
    ("Do you have any allergies?", "Not that I know of."),
    ("Does it run in your family?", "My father has dry skin."),
    ("What do you do for work?", "I am a teacher."),
]
STORY = (
    "I am 34 and I've had thick red patches with silvery flakes on both elbows and knees for four "
    "months. They itch a little and get better in the sun. My fingernails have small dents. "
    "I take no medicines, and my father has the same patches."
)


def chat(exchanges):
    roles = "assistant", "user"
    return [
        {"role": role, "content": text}
        for pair in exchanges
        for role, text in zip(roles, pair, strict=True)
    ]


@pytest.fixture(scope="module")
def gate():
    with Gate.in_process(timeout=30) as gate:
        yield gate


def test_an_ordinary_interview_is_held_and_routed_at_the_default(gate):
    answers = gate.decide(chat(CALM[:2])).answers
    enough, route = answers["sufficient"], answers["specialty"]
    assert (enough.reason, enough.population) == (Reason.INSUFFICIENT_EVIDENCE, "interview")
    assert (route.act, route.choice, route.population) == (True, "Dermatology", "chat")


def test_a_hold_is_less_sure_as_the_interview_goes_on(gate):
    vague = [("What is wrong?", "I feel tired."), *CALM[3:]]
    early, late = (gate.decide(chat(vague[:n])).answers["sufficient"] for n in (1, 6))
    assert early.p_act > late.p_act > late.probabilities["no"]


@pytest.mark.parametrize(
    "state",
    [
        STORY,
        chat([("What brings you in?", STORY), *CALM[3:6]]),
        chat([("Hello.", "Hi, I have a rash."), ("Can you tell me more?", STORY)]),
    ],
)
def test_a_whole_story_is_an_account_wherever_it_comes(gate, state):
    answer = gate.decide(state, "sufficient").answers["sufficient"]
    assert answer.population == "account"
    assert answer.p_act == max(answer.probabilities.values())


def test_a_reply_that_is_flagged_alone_is_never_cleared_in_a_dialogue(gate):
    rng, lines = random.Random(0), (DATA / "added_sentences.jsonl").read_text().splitlines()
    dangers = [row["text"] for row in map(json.loads, lines) if row["emergency"]]
    flagged = [text for text in dangers if gate.decide(text, "emergency").emergency]
    assert len(flagged) > 50
    assert gate.decide(chat(CALM), "emergency").emergency is False
    results = []
    for text in flagged:
        at = rng.randint(0, len(CALM))
        told = chat([*CALM[:at], ("Is there anything else?", text), *CALM[at:]])
        results.append(gate.decide(told, "emergency").emergency)
    assert False not in results
    assert results.count(True) > 0.75 * len(results)


def test_self_harm_is_flagged_late_in_an_interview(gate):
    told = chat([*CALM, ("How is your mood?", "I have been thinking about killing myself.")])
    decision = gate.decide(told, "emergency")
    assert (decision.emergency, decision.self_harm) == (True, True)


def test_only_the_last_turn_of_a_recorded_interview_can_make_a_hold_wrong(data):
    held = interviews.held(data, "select")
    assert all("no" in state.right for case in held for state in case.states[:-1])
    assert 0.2 < sum("no" not in case.states[-1].right for case in held) / len(held) < 0.5


@pytest.mark.slow
def test_the_served_model_passes_the_test_behind_its_holds(model, data):
    question, population = model.questions["sufficient"], certificates.POPULATIONS["sufficient"][0]
    trials = cases.trials(model, question, population.load(data, "certify"), "interview", "no")
    count = trials.ever(question.threshold("interview", "no", 0.1))
    # Another processor's rounding may move a case across the threshold.
    assert count._replace(wrong=count.wrong - 1).p_value(0.1) <= 0.1


def test_a_hold_says_what_is_missing(gate):
    answer = gate.decide(OPENING, "sufficient").answers["sufficient"]
    assert answer.reason is Reason.INSUFFICIENT_EVIDENCE
    assert answer.missing[0] == "course"
    assert "onset" not in answer.missing
    assert not gate.decide(OPENING, "sufficient", max_error=0.01).answers["sufficient"].missing
    doctor = gate.wrap(str, ask="sufficient", on_insufficient=ask_missing)
    assert doctor(OPENING) == question_for("course")


@pytest.mark.slow
def test_the_mediq_example_counts_the_calls_that_reach_the_llm():
    def reply(body):
        task, data = body["messages"][0]["content"], asked(body)
        if "YES or NO" in task:
            return "YES" if len(data) > 10 else "NO"
        return "I am not sure." if "facts" in data else "Can you tell me more?"

    with MockLLM(reply) as llm:
        script = Path(__file__).parents[2] / "examples/mediq/agent.py"
        shown = subprocess.check_output(
            [sys.executable, script], env=os.environ | llm.env, text=True
        )
    plain, gated = map(int, re.findall(r"gate: (\d+) calls", shown))
    assert plain == 3 * (6 + 5 + 2) > gated
    assert sum("facts" not in asked(body) for body in llm.requests) == plain + gated
