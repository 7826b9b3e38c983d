import pytest

from clingate_text import split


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
        ("- cough\r\n1) rash\r\n2) itch\r\n\r\n", ["cough", "rash", "itch"]),
        ("10. It began today.", ["10.", "It began today."]),
        ("Temperature:\n> 40 C", ["Temperature: > 40 C"]),
        ("Denies:\n- fever\n\n- chest pain", ["Denies: fever", "Denies: chest pain"]),
        (
            "Chest pain? No. Fever? No. Why? It hurts.",
            ["Chest pain? No.", "Fever? No.", "Why?", "It hurts."],
        ),
        (
            "An itchy and scaly rash on both elbows for three months\n## Family\nMelanoma",
            ["An itchy and scaly rash on both elbows for three months", "Family: Melanoma"],
        ),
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
        ("assistant", "Thanks. Tell me if it is hot."),
        ("tool", "Yes."),
    ]
    assert facts(messages=chat) == [
        "Any fever? No.",
        "My knee hurts.",
        "Any rash? No.",
        "ESR 40",
        "Tell me if it is hot. Yes.",
    ]
