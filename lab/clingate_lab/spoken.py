"""Model-written exchanges of spoken interviews, with the hesitations of real speech."""

import random
import tomllib
from collections.abc import Iterator

from clingate_lab.examples import DATA, table

_PARTS: dict[str, list[str]] = tomllib.loads((DATA / "spoken.toml").read_text("utf-8"))
# For each kind of symptom: how it is asked about and answered, how often, and the urgency.
_REVIEW = (
    ("serious", "asks", "denies", 24, "R"),
    ("grave", "asks", "denies", 8, "R"),
    ("grave", "asks_now", "denies", 8, "R"),
    ("grave", "asks_now", "affirms", 16, "E"),
    ("mild", "asks", "denies", 3, "R"),
    ("mild", "asks_now", "affirms_mildly", 8, "R"),
)
_TELLINGS = 5
_FILLED, _REPEATED = 0.06, 0.04


def exchanges(rng: random.Random) -> Iterator[tuple[str, str, str, str]]:
    """The specialty's code, the urgency, the doctor's question and the patient's reply."""
    for kind, asks, replies, count, urgency in _REVIEW:
        for symptom in _PARTS[kind] * count:
            others = {"other": rng.choice(_PARTS["serious"]), "mild": rng.choice(_PARTS["mild"])}
            question, reply = (
                rng.choice(_PARTS[part]).format(symptom, **others) for part in (asks, replies)
            )
            yield "-", urgency, *_aloud(question, reply, rng)
    for codes, urgency, text in table("written/spoken"):
        question, _, reply = (part.strip() for part in text.rpartition("||"))
        for _ in range(_TELLINGS):
            yield codes, urgency, *_aloud(question, reply, rng)


def _aloud(question: str, reply: str, rng: random.Random) -> tuple[str, str]:
    if rng.random() < 0.25:
        return question, reply
    return _hesitant(question, "doctor_opens", rng), _hesitant(reply, "patient_opens", rng)


def _hesitant(text: str, opens: str, rng: random.Random) -> str:
    words = [rng.choice(_PARTS[opens])] if text and rng.random() < 0.7 else []
    for word in text.split():
        draw = rng.random()
        if draw < _FILLED:
            words.append(rng.choice(_PARTS["fillers"]))
        elif draw < _FILLED + _REPEATED and word.isalpha():
            words.append(word)
        words.append(word)
    return " ".join(words)
