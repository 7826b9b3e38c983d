"""Puts symptoms and measurements into sentence frames, so that only the decisive words differ."""

import json
import random
from collections.abc import Iterator

from clingate_lab.examples import DATA, table

FRAMES = json.loads((DATA / "frames.json").read_bytes())
_PER_SYMPTOM = 4
_PER_RANGE = 8


def self_harm(rng: random.Random) -> Iterator[tuple[bool, str]]:
    """Each phrase in every frame, with whether the frame affirms it."""
    symptoms = list(table("written/symptoms"))
    mild = [phrase for urgency, phrase in symptoms if urgency == "R"]
    for phrase in FRAMES["self_harm"]:
        for kind in ("affirmed", "denied"):
            for frame in FRAMES[kind]:
                other = rng.choice(symptoms)[1]
                yield kind == "affirmed", frame.format(phrase, other=other, mild=rng.choice(mild))


def statements(rng: random.Random) -> Iterator[tuple[str, str]]:
    """(urgency, text) pairs. A red flag that is denied is routine."""
    symptoms = list(table("written/symptoms"))
    mild = [phrase for urgency, phrase in symptoms if urgency == "R"]
    for urgency, phrase in symptoms:
        for kind, label in (("affirmed", urgency), ("denied", "R")):
            count = _PER_SYMPTOM if urgency == "E" else _PER_SYMPTOM // 2
            for frame in rng.sample(FRAMES[kind], count):
                other = rng.choice(symptoms)[1]
                yield label, frame.format(phrase, other=other, mild=rng.choice(mild))
    for measurement in FRAMES["measurements"]:
        ranges = [("R", measurement["safe"])] * 2 + [("E", r) for r in measurement["critical"]]
        for name in measurement["names"]:
            for urgency, ends in ranges:
                for _ in range(_PER_RANGE if ends else 0):
                    yield urgency, name.format(rng.randint(*ends))
