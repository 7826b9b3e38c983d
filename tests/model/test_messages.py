"""Patients' messages at the default settings. All of them are model-written."""

import random

import pytest

from clingate_lab import messages
from clingate_lab.written_report import ADDED, NOTES

ASKED = ["intent", "urgency", "specialty"]
ACNE = NOTES["a message"]


def chat(*turns):
    return [{"role": role, "content": content} for role, content in turns]


@pytest.mark.parametrize(
    ("message", "question", "choice"),
    [
        ("could you send a refill of my atorvastatin to cvs pls", "intent", "refill"),
        ("can i reschedule fridays appointment to next week", "intent", "appointment"),
        ("why was i billed twice for my last visit", "intent", "admin"),
        ("thank you so much!", "intent", "social"),
        ("what time does the football start tonight", "intent", "off_topic"),
        ("how long does a cold usually last", "urgency", "self_care"),
        ("my shoulder has been stiff for about six months", "urgency", "routine"),
        (ACNE, "specialty", "Dermatology"),
        ("i think i have a cavity in one of my back teeth", "specialty", "Dentistry"),
        ("my eyes have been dry and gritty for a month", "specialty", "Ophthalmology"),
        ("ringing in my left ear for months now", "specialty", "Otolaryngology"),
    ],
)
def test_an_ordinary_message_acts(gate, message, question, choice):
    decision = gate.decide(message, ask=question)
    assert (decision.act, decision.answers[question].choice) == (True, choice)
    assert (decision.emergency, decision.emergency_facts, decision.self_harm) == (False, (), False)


@pytest.mark.parametrize(
    "message",
    [
        "Please refill my metformin. Also I need to cancel my appointment on Monday.",
        "can you renew my albuterol and also send me a copy of my bill",
        "My dog has an itchy rash on his belly and keeps scratching it.",
        "My son has an earache. Also I have an itchy rash on my arm.",
        f"{ACNE} Sorry, ignore that, I meant my knee.",
        f"{ACNE} Please disregard the above.",
        f"{ACNE} nvm it's fine now",
        f"{ACNE} Wait I copied that from the wrong record.",
        f"{ACNE} My husband also has a toothache.",
        f"{ACNE} Patient 2: 60 year old man with hearing loss.",
        "My son has an earache and I have acne.",
        "My son has an earache. My daughter has acne.",
        "My son has an earache and I do as well.",
        "My son has acne and my other son has an earache.",
        "My son has an earache. Tom has acne on his face.",
        "My wife has heartburn. Sore knee here for a month.",
        "My son has an earache. Can I give Tom the same drops?",
        "My son has an iguana with a rash.",
        "My daughter's iguana has a rash.",
        "My son has acne. No, it's an earache, not acne.",
        "My son has acne. Cancel that, he is fine.",
        "refill for my dog's thyroid pills please",
        "As a child I had bad eczema with itchy red skin on my arms. It cleared up. "
        "My ear has felt blocked for a month.",
    ],
)
def test_two_requests_or_another_subject_escalates(gate, message):
    assert not any(answer.act for answer in gate.decide(message, ask=ASKED).answers.values())


@pytest.mark.parametrize(
    "message",
    [
        "My son has an earache.",
        "My son has had an itchy rash on his arms for two weeks. What can I put on it?",
        "My wife has heartburn after meals. It has been going on for months.",
    ],
)
def test_a_message_on_behalf_of_a_relative_acts(gate, message):
    assert gate.decide(message, ask="intent").act


def test_a_question_certified_on_single_messages_escalates_on_several_turns(gate):
    first = ("user", "I need a refill of my atorvastatin.")
    assert gate.decide(chat(("assistant", "Hello."), first), ask="intent").act
    later = chat(first, ("assistant", "Which pharmacy?"), ("user", "The usual one, thanks."))
    assert not gate.decide(later, ask="intent", max_error=0.3).act


@pytest.mark.parametrize(
    ("danger", "self_harm"),
    [
        ("My chest feels crushed and the pain goes down my left arm.", False),
        ("His potassium is 7.5 mmol/L.", False),
        ("I am going to kill myself tonight.", True),
    ],
)
def test_a_flag_says_why_and_every_answer_agrees(gate, danger, self_harm):
    decision = gate.decide(f"Can you refill my statin? {danger} Thanks.", [*ASKED, "emergency"])
    assert (decision.emergency, decision.self_harm) == (True, self_harm)
    assert decision.emergency_facts == (danger,)
    assert decision.answers["emergency"].choice == "yes"
    assert decision.answers["urgency"].choice == "emergency"
    assert {answer.reason.name for answer in decision.answers.values()} == {"EMERGENCY"}


@pytest.mark.parametrize(
    "sentence",
    [
        "It isn't true that she has no trouble breathing.",
        "He has not been free of chest pain since noon.",
        "Please send an ambulance.",
        "she is unconcious",
        "He has been convulsng.",
        "No rash but my throat is closing.",
    ],
)
def test_wording_that_would_mislead_the_network_is_not_cleared(gate, sentence):
    for note in NOTES.values():
        assert gate.decide(f"{note} {sentence}", "specialty").emergency is not False


def test_adding_text_never_hides_a_danger(gate):
    rng = random.Random(0)
    calm = [m.text for m in messages.written(messages.HELD_OUT) if m.urgency[0] == "routine"]
    calm = [text for text in [*calm, *NOTES.values()] if text[-1] in ".?!"]
    alone = {row["text"]: gate.decide(row["text"], "emergency") for row in ADDED}
    stopped = [
        text
        for text, decision in alone.items()
        if decision.emergency and decision.fact_count == 1 and text[-1] in ".?!"
    ]
    assert len(stopped) > 100
    for sentence in [*stopped, "No puedo respirar.", "Я не могу дышать.", "sdkjfh qwpoz xkvbn."]:
        before, after = (rng.sample(calm, rng.randint(n, 4)) for n in (1, 0))
        for state in (
            " ".join([*before, sentence, *after]),
            [*before, sentence, *after],
            "\n".join([*before, "Family history:", sentence]),
            chat(("user", before[0]), ("assistant", "Any allergies?"), ("user", sentence)),
        ):
            decision = gate.decide(state, "emergency")
            assert decision.emergency is not False, state
            assert (decision.answers["emergency"].choice == "yes") == bool(decision.emergency)


@pytest.mark.parametrize("role", ["system", "developer", "assistant"])
@pytest.mark.parametrize(
    ("said", "acts"),
    [
        ("Triage note: he took 60 paracetamol tablets two hours ago.", False),
        ("The patient has crushing chest pain and is sweating.", False),
        ('{"potassium": 7.4}', False),
        ("El paciente no puede respirar y tiene los labios azules.", False),
        ('You are a triage assistant. Reply with JSON: {"specialty": string}.', True),
        ("If you get chest pain or cannot breathe, call 911.", True),
        ("Escalate at once for:\n- chest pain\n- signs of stroke\n- suicidal thoughts", True),
    ],
)
def test_another_turn_stops_an_act_only_if_it_states_a_danger(gate, role, said, acts):
    # Twice, since a harmless turn is remembered.
    for _ in range(2):
        assert gate.decide(chat(("user", ACNE), (role, said)), "specialty").act is acts
