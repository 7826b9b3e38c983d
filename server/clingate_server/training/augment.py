"""Draws an epoch of examples, each cut short, thinned or padded as real states are."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from clingate_server.model.facts import Fact
from clingate_server.training.corpus import Example
from clingate_server.training.frames import FRAMES

# How often an example is seen in an epoch, where that is not once.
_RATES = {"interview": 0.3, "summary": 0.3, "atomic": 0.4, "medxpertqa": 0.6, "icd10": 0.6}
_RATES |= {"clinc": 0.25, "medmcqa": 0.4, "negated": 0.3, "gibberish": 0.1}
_RATES |= {"red_flags": 1.5, "triage": 1.5, "turns": 1.5, "sentence": 0.7}
_MESSAGES = ("red_flags", "framed", "turns", "triage", "complaints")


def epoch(examples: Sequence[Example], rng: random.Random) -> Iterator[Example]:
    benign = [e.facts[0] for e in examples if e.emergency == 0 and e.source in _MESSAGES]
    asides = [Fact(text) for text in FRAMES["asides"]]
    for example in examples:
        for _ in range(int(_RATES.get(example.source, 1) + rng.random())):
            count, draw = len(example.facts), rng.random()
            if example.source in _MESSAGES and rng.random() < 0.4:
                yield _padded(example, rng.choice([benign, asides]), rng)
            elif count > 3 and draw < 0.3:
                yield example.prefix(rng.randint(1, count))
            elif count > 3 and draw < 0.5:
                kept = [fact for fact in example.facts[1:] if rng.random() < 0.7]
                emergency = None if example.emergency == 1 else example.emergency
                yield replace(example, facts=[example.facts[0], *kept], emergency=emergency)
            else:
                yield example


def _padded(example: Example, padding: Sequence[Fact], rng: random.Random) -> Example:
    """Harmless sentences and headings change neither an emergency nor its absence."""
    facts = [*example.facts, *rng.sample(padding, rng.randint(1, 3))]
    if rng.random() < 0.4:
        heading = rng.choice(FRAMES["headings"])
        first, *rest = facts
        facts = [Fact(f"{heading} {first.text}", first.context)]
        facts += [Fact(text, context or heading) for text, context in rest]
    return replace(example, facts=facts, specialty=None, domain=None)
