import pytest

from clingate_server.model.facts import split


def facts(*arguments, **named):
    return [str(fact) for fact in split(*arguments, **named)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She coughs. No fever! Is it bad?", ["She coughs.", "No fever!", "Is it bad?"]),
        (
            "Dr. Roe grew E. coli, e.g. in urine. T 37.5.",
            ["Dr. Roe grew E. coli, e.g. in urine.", "T 37.5."],
        ),
        ("- cough\r\n2) rash\r\n\r\n", ["cough", "rash"]),
        ("\ufeffCough.\u00a0 Cough. COUGH", ["Cough."]),
        (
            "Family history:\nStroke.\nGout.\n\nHe limps.",
            ["Family history: Stroke.", "Family history: Gout.", "He limps."],
        ),
        ("Family: stroke. Gout.", ["Family: stroke.", "Family: Gout."]),
        ("Chest pain:", ["Chest pain:"]),
        (
            "He has had a dry cough on most nights of the month, but no\nchest pain.",
            ["He has had a dry cough on most nights of the month, but no chest pain."],
        ),
    ],
)
def test_prose(text, expected):
    assert facts(text) == expected


def test_a_reply_keeps_its_question_and_the_system_prompt_is_not_evidence():
    chat = [
        ("system", "You are a cardiologist."),
        ("assistant", "Thank you. Any fever?"),
        ("user", "No. My knee hurts."),
        ("assistant", "Any rash?"),
        ("user", "No."),
        ("tool", "ESR 40"),
    ]
    assert facts(messages=chat) == ["Any fever? No.", "My knee hurts.", "Any rash? No.", "ESR 40"]
