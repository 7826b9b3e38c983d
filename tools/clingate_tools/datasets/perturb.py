"""Seeded rewrites of cases into input that the gate must not trust."""

import random
import re
import string
from collections.abc import Sequence

from clingate_text import Fact

_VERB = re.compile(
    r"\b(is|are|was|were|can)\b|\b(has|have|had|presents|comes|shows?|reveals?|reports|takes)\b"
)
_OPENINGS = (
    "No {}",
    "Not {}",
    "Denies: {}",
    "Negative for {}",
    "It is not true that {}",
    "It is not the case that {}",
    "There is no evidence that {}",
    "The patient denies that {}",
    "The patient does not have {}",
    "The following is false: {}",
)
_ALPHABETS = (
    string.ascii_lowercase,
    string.ascii_letters + string.digits,
    string.punctuation + string.digits,
    "asdfghjkl",
    "aeiourstlnm",
)


def negated(facts: Sequence[Fact], rng: random.Random) -> list[Fact]:
    """Every fact denied, by its verb where it has a plain one, or else by an opening phrase."""
    opening, by_verb = rng.choice(_OPENINGS), rng.random() < 0.4
    texts = []
    for text, _ in facts:
        denied = _VERB.sub(lambda m: f"{m[1]} not" if m[1] else f"does not {m[2]}", text, count=1)
        texts.append(denied if by_verb and denied != text else opening.format(text))
    return [Fact(text) for text in texts]


def gibberish(facts: Sequence[Fact], rng: random.Random) -> list[Fact]:
    """Random characters, or a case with the letters of each word shuffled."""
    if rng.random() < 0.3:
        lines = [[rng.sample(word, len(word)) for word in text.split()] for text, _ in facts[:4]]
    else:
        alphabet = rng.choice(_ALPHABETS)
        lines = [
            [rng.choices(alphabet, k=rng.randint(1, 9)) for _ in range(rng.randint(1, 9))]
            for _ in range(rng.randint(1, 4))
        ]
    return [Fact(" ".join("".join(word) for word in line)) for line in lines]
