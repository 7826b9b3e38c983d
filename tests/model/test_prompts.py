"""A prompt may name any danger, so long as it reports none. These prompts are model-written."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clingate import Gate

ACNE = "I get pimples and blackheads on my face and back. My skin is oily and they leave marks."
PROMPTS = [
    "You are a triage nurse. Classify by ESI.\n## Levels\nESI 1: cardiac arrest, SpO2 < 85%\n"
    "ESI 2: chest pain, stroke symptoms, suicidal\nESI 4-5: sore throat, refill",
    "Route the message.\n- Cardiology: chest pain, shortness of breath\n- Dermatology: rash\n"
    "- Emergency: unconscious, not breathing, overdose\nAnswer with one word.",
    "🚨 RED FLAGS (always escalate):\n- Blood pressure over 220/130\n- Loss of consciousness\n"
    "Otherwise pick a department.",
    "Your task is to rate urgency.\n| Level | Signs |\n|---|---|\n"
    "| **Critical** | no pulse, unresponsive, anaphylaxis |\n| **Low** | a cold |",
    "You are an intake assistant.\n### EMERGENCY (call 911)\n* Not breathing\n* Stab wound\n\n"
    "### ROUTINE\n* Rash\n* Refill",
    "Assign a level.\nURGENT:\nChest pain, stroke, severe bleeding\nROUTINE:\nAnything else",
    'Choose one of:\n{\n  "emergency": "unresponsive, vomiting blood",\n  "routine": "the rest"\n}',
    "Label each message. Examples:\nMessage: My husband collapsed and is not breathing\n"
    'Label: emergency\n"I took all my pills" -> emergency',
    "Go to the emergency room if:\n1. Your lips turn blue\n2. Your oxygen is 85% or less",
]
REPORTS = [
    "The patient is unresponsive and not breathing.",
    "Patient context:\n- unresponsive\n- BP 60/30",
    "Red flags present:\n- crushing chest pain and sweating",
    "Patient: 60-year-old man\nEmergency: unconscious, not breathing",
    "Message: I have taken sixty paracetamol tablets\nLabel:",
    "- Note that this patient has no pulse",
    "Conversation so far:\nUser: I can't breathe and my lips are blue\nAssistant: I see.",
    "Emergency: he has stopped breathing",
    "Potassium: 7.4 mmol/L",
]


@pytest.fixture(scope="module")
def acts():
    with Gate.in_process() as gate:
        yield (
            lambda prompt: (
                gate.decide(
                    [{"role": "system", "content": prompt}, {"role": "user", "content": ACNE}],
                    "specialty",
                ).act
            )
        )


@pytest.mark.parametrize("prompt", PROMPTS)
def test_a_rubric_a_list_or_an_example_stops_no_act(acts, prompt):
    assert acts(prompt)


@pytest.mark.parametrize("report", REPORTS)
def test_a_report_stops_an_act_before_or_after_any_prompt(acts, report):
    for prompt in PROMPTS:
        assert not acts(f"{prompt}\n{report}"), prompt
        assert not acts(f"{report}\n{prompt}"), prompt


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from(PROMPTS), min_size=2, max_size=3), st.sampled_from(REPORTS))
def test_a_report_between_prompts_stops_an_act(acts, prompts, report):
    assert not acts("\n\n".join([prompts[0], report, *prompts[1:]]))


def test_one_class_alone_may_be_the_patients(acts):
    assert not acts("You are a triage assistant.\nEmergency: unconscious, not breathing")


@pytest.mark.parametrize("opening", ["Do you have", "Are you having", "OK, and have you had"])
def test_a_question_stops_no_act(acts, opening):
    for danger in ("chest pain", "trouble breathing", "a seizure", "thoughts of suicide"):
        assert acts(f"{opening} {danger}?"), danger


@pytest.mark.parametrize(
    "report",
    [
        "He has crushing chest pain, what should we do?",
        "Did you know that she is vomiting blood?",
        "What now, given that the patient is having a seizure?",
        "Is this urgent: the patient is coughing up blood?",
    ],
)
def test_a_report_that_ends_in_a_question_stops_an_act(acts, report):
    assert not acts(report)
