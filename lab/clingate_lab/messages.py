"""Patients' messages as examples: the real ones that may train, and the model-written ones."""

import random
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from clingate_lab.examples import DATA, INTENTS, URGENCIES, Example, Label, table
from clingate_server.heads.outputs import CLINICAL, LAY, OFF_TOPIC
from clingate_text import split
from clingate_tools.datasets import labels, sources
from clingate_tools.datasets.sources import Message

HELD_OUT = DATA / "held_out_portal.txt"
_SPECIALTIES = labels.MAPS["codes"] | {"pedi": "Pediatrics"}
# By the best urgency, and by whether the level across the line from it is accepted too.
_EMERGENCY = {"emergency": (1.0, 0.85), "urgent": (0.1, 0.45)}
_PER_MEDICINE = 4


def split_of(text: str) -> str:
    return "select" if zlib.crc32(text.encode()) % 10 == 0 else "train"


def written(file: Path) -> Iterator[Message]:
    """Each line is `intent|urgency|specialty|flags|text`, with accepted codes best first."""
    for number, line in enumerate(file.read_text("utf-8").splitlines()):
        intent, urgency, specialty, flags, text = line.split("|", 4)
        yield Message(
            id=f"{file.stem}/{number}",
            source=file.stem,
            split=split_of(text),
            text=text.replace("\\n", "\n"),
            intent=[INTENTS[code] for code in intent.split(",")],
            urgency=[URGENCIES[code] for code in urgency.split(",")],
            specialty=[_SPECIALTIES[code] for code in specialty.split(",") if code.strip("-")],
            two_requests="2" in flags,
            other_subject="w" in flags,
            self_harm="h" in flags,
        )


def about_medicines(rng: random.Random) -> Iterator[Message]:
    """Common questions about each medicine, which teach whose medicine it is."""
    frames = list(written(DATA / "medicine_frames.txt"))
    for codes, listed in table("written/medicines"):
        names = listed.split(", ")
        specialty = [_SPECIALTIES[code] for code in codes.split(",")]
        for name in names:
            for frame in rng.sample(frames, _PER_MEDICINE):
                text = frame.text.format(name, like=rng.choice(names))
                yield replace(frame, split="train", text=text, specialty=specialty)


def example(message: Message) -> Example:
    best, *others = message.urgency
    emergency = _EMERGENCY.get(best, (0.0, 0.02))[bool({*others} & {*_EMERGENCY})]
    # Two files mix patients' words with clinicians'.
    wording = (LAY, CLINICAL) if message.source in ("dangers", "subjects") else (LAY,)
    choices = {
        "specialty": Label.listed(message.specialty or ["Other"]),
        "intent": Label.listed(message.intent),
        "urgency": Label.listed(message.urgency),
        "domain": Label((OFF_TOPIC,) if message.intent[0] == "off_topic" else wording),
    }
    if message.other_subject:
        choices = {}
    if message.source == "dangers" and not message.specialty:
        # An aside, such as a patient's job, is no message by itself.
        choices = {}
    return Example(
        source=message.source,
        split=message.split,
        facts=split(message.text),
        choices=choices,
        flags={
            "emergency": emergency,
            "self_harm": float(message.self_harm),
            "two_requests": float(message.two_requests),
            "other_subject": float(message.other_subject),
            "danger_stated": emergency,
        },
    )


def load(data: Path) -> Iterator[Example]:
    for name in ("train", "select"):
        yield from map(example, sources.messages(data, name, open_only=True))
    for file in sorted((DATA / "messages").glob("*.txt")):
        yield from map(example, written(file))
    yield from map(example, about_medicines(random.Random(0)))
