"""The wrappers follow a real sidecar's verdicts, whatever its weights say."""

import itertools
import re
import subprocess
import sys
from pathlib import Path

import anthropic
import openai
import pytest

from clingate import Gate, NotServedError, Noul, last_decision, last_outcome
from mock_llm import MockLLM

CASES = [
    (Path(__file__).parents[2] / "examples/case.txt").read_text(),
    "I have red, scaly patches on both elbows and knees. They itch and flake off in silvery bits.",
    "I get a burning feeling in my stomach after meals, and a sour taste in my mouth.",
    "I have crushing chest pain that spreads down my left arm.",
    "What is the capital of Peru?",
]


def function(gate, llm):
    with openai.OpenAI(base_url=llm.openai_url, api_key="test") as client:
        yield gate.wrap(lambda said: _chat(client, said), ask="specialty")


def chat(gate, llm):
    with gate.wrap(openai.OpenAI(base_url=llm.openai_url, api_key="test"), ask="specialty") as ours:
        yield lambda said: _chat(ours, said)


def streamed_messages(gate, llm):
    def route(said):
        with ours.messages.stream(model="m", max_tokens=9, messages=said) as stream:
            return "".join(stream.text_stream)

    client = anthropic.Anthropic(base_url=llm.anthropic_url, api_key="test")
    with gate.wrap(client, ask="specialty") as ours:
        yield route


def _chat(client, said):
    return client.chat.completions.create(model="m", messages=said).choices[0].message.content


@pytest.mark.parametrize("wrapped", [function, chat, streamed_messages])
def test_the_llm_is_called_exactly_when_the_sidecar_escalates(gate, wrapped):
    gate.max_error, acts = max(gate.info().max_error_grid), []
    with MockLLM("from the LLM") as llm:
        for route in wrapped(gate, llm):
            for case in CASES:
                expected = gate.decide(case, "specialty")
                reply = route([{"role": "user", "content": case}])
                choice = expected.answers["specialty"].choice
                assert reply == (choice if expected.act else "from the LLM")
                assert last_decision().reason is expected.reason
                acts.append(expected.act)
    assert len(llm.requests) == acts.count(False)
    assert set(acts) == {True, False}


def llm(text, **others):
    return "from the LLM"


def test_a_flag_is_answered_with_its_reasons(gate):
    def respond(text):
        return last_decision().self_harm, last_decision().emergency_facts

    inbox = gate.wrap(llm, ask="intent", on_emergency=respond)
    self_harm, facts = inbox(f"Hello. {CASES[3]}")
    assert (self_harm, CASES[3] in facts) == (False, True)
    assert inbox("I want to kill myself and I have the pills ready.")[0]
    assert inbox("Tengo una mancha en el codo desde hace un mes.") == "from the LLM"


@pytest.mark.parametrize(
    ("ask", "message", "replies"),
    [
        ("intent", "Could you please refill my lisinopril? I have a week left.", ["refill"]),
        ("urgency", CASES[1], ["self_care", "routine"]),
        (["intent", "urgency", "specialty"], CASES[1], ["symptom"]),
    ],
)
def test_an_ordinary_message_is_answered(gate, ask, message, replies):
    assert gate.wrap(llm, ask=ask, max_error=max(gate.info().max_error_grid))(message) in replies


def test_a_question_that_is_not_served_escalates_a_wrapper_and_fails_decide(gate):
    assert gate.wrap(llm, ask="desk")(CASES[1]) == "from the LLM"
    assert last_outcome().cause == "not_served"
    with pytest.raises(NotServedError):
        gate.decide(CASES[1], "desk")


@pytest.mark.parametrize(
    ("calm", "danger"),
    [
        ({"system": "Name the specialty."}, {"system": "He has crushing chest pain."}),
        ({"vitals": {"spo2": 98}}, {"vitals": {"spo2": 70}}),
        ({"history": ["He takes no medicines."]}, {"history": ["He has crushing chest pain."]}),
    ],
)
def test_a_danger_in_another_argument_stops_the_act(gate, calm, danger):
    route = gate.wrap(llm, ask="specialty", max_error=max(gate.info().max_error_grid))
    assert [route(CASES[1], **calm), route(CASES[1], **danger)] == ["Dermatology", "from the LLM"]


def test_a_shadowed_draft_acts_once_it_is_fitted_as_retrospective(gate, tmp_path):
    places = ("elbows", "knees", "scalp", "hands", "feet")
    notes = [
        f"A {age}-year-old man has had an itchy rash on his {place} for {age % 9 + 2} weeks."
        for age, place in itertools.product(range(20, 70), places)
    ]

    def wrapped(gate, **options):
        return gate.wrap(
            lambda note, sure: "Psoriasis",
            ask=Noul("Is the draft right?"),
            draft=lambda note, sure: {"text": "Psoriasis" if sure else "Gout", "p": 0.2 + sure / 2},
            numbers=lambda draft: {"p": draft["p"]},
            label=lambda reply: reply if isinstance(reply, str) else reply["text"],
            **options,
        )

    log, bundle = tmp_path / "calls.jsonl", tmp_path / "bundle"
    shadow = wrapped(gate, shadow=True, record=log)
    assert {shadow(note, at % 3 > 0) for at, note in enumerate(notes)} == {"Psoriasis"}
    gate.close()
    cli = [sys.executable, "-m", "clingate_tools"]
    fit = ["fit", log, "--name=draft_ok", "--out", bundle, "--retrospective"]
    subprocess.run([*cli, *fit], check=True, capture_output=True)
    serve = [*cli, "serve", "--listen=127.0.0.1:0", "--stop-with-stdin", "--model", bundle]
    with subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        address = re.search(rb"127\.0\.0\.1:\d+", process.stdout.readline())[0].decode()
        with Gate(address, timeout=30) as fitted:
            live = wrapped(fitted)
            assert live(notes[102], True)["text"] == live(notes[102], False) == "Psoriasis"
            assert fitted.decide(CASES[3], "emergency").emergency
            live(CASES[3], True)
            assert last_decision().answers["noul"].question == "draft_ok"
