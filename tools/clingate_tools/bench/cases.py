"""The cases that are timed."""

import random
from importlib.resources import files
from pathlib import Path

from clingate_tools.datasets.sources import messages, s_medqa

# The quartiles of S-MedQA's vignettes, in characters.
_LENGTHS = (475, 829)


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


def load_messages(data: Path | None, count: int, seed: int) -> tuple[str, list[str]]:
    """The same for patients' messages. They are timed with no cache, so one may repeat."""
    rng = random.Random(seed)
    if data:
        real = [message.text for message in messages(data, "train", open_only=True)]
        return "patient-messages", rng.sample(real, min(count, len(real)))
    return "model-written", rng.choices(_written("messages.txt"), k=count)


def _written(name: str) -> list[str]:
    lines = (files("clingate_tools.bench") / name).read_text("utf-8").splitlines()
    return [line for line in lines if line[0] != "#"]
