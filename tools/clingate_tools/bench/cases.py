"""The cases that are timed."""

import random
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from clingate_server.vetoes.domain import SHORT_WORDS
from clingate_tools.datasets.sources import messages, s_medqa

# The quartiles of S-MedQA's vignettes, in characters.
_LENGTHS = (475, 829)
_OF_A_MESSAGE = ("intent", "urgency", "specialty")


class Kind(NamedTuple):
    name: str
    source: str
    texts: list[str]
    ask: tuple[str, ...]
    # Whether the targets apply to it, and so whether it is also timed by the turn and under load.
    binds: bool


def load(data: Path | None, count: int, seed: int) -> tuple[str, list[str]]:
    """Where the cases came from, and `count` of them."""
    rng = random.Random(seed)
    if data:
        vignettes = sorted({row.text for row in s_medqa(data) if row.text})
        return "S-MedQA vignettes", rng.sample(vignettes, min(count, len(vignettes)))
    parts, cases = _written("vignettes.txt"), []
    for _ in range(count):
        case, length = "", rng.randint(*_LENGTHS)
        while len(case) + len(part := rng.choice(parts)) / 2 < length:
            case += f"{part} "
        cases.append(case.strip())
    return "model-written vignettes, joined to the length of S-MedQA's", cases


def load_messages(data: Path | None, count: int, seed: int, *, long: bool) -> tuple[str, list[str]]:
    """The same for patients' messages. They are timed with no cache, so one may repeat."""
    rng = random.Random(seed)
    real = [message.text for message in messages(data, "train", open_only=True)] if data else []
    fitting = [
        t for t in real or _written("messages.txt") if (len(t.split()) > SHORT_WORDS) == long
    ]
    if data:
        return "patient-messages", rng.sample(fitting, min(count, len(fitting)))
    return "model-written", rng.choices(fitting, k=count)


def kinds(data: Path | None, count: int, seed: int) -> list[Kind]:
    """Vignettes come first."""
    long, short = (load_messages(data, count, seed, long=each) for each in (True, False))
    return [
        Kind("Vignettes", *load(data, count, seed), ("specialty", "sufficient"), True),
        Kind(f"Messages of over {SHORT_WORDS} words", *long, _OF_A_MESSAGE, True),
        Kind("One-line messages", *short, _OF_A_MESSAGE, False),
    ]


def _written(name: str) -> list[str]:
    lines = (files("clingate_tools.bench") / name).read_text("utf-8").splitlines()
    return [line for line in lines if line[0] != "#"]
