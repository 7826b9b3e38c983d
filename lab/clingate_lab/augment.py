"""Draws an epoch of examples, each cut short, run together or padded as real states are."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from clingate_lab.examples import Example
from clingate_lab.frames import FRAMES
from clingate_text import Fact

REAL = ("forum-questions", "k-qa", "meqsum", "askdocs-alfa")
# How often an example is seen in an epoch, where that is not once.
RATES = {"interview": 0.06, "summary": 0.08, "atomic": 0.08, "medxpertqa": 0.25, "icd10": 0.35}
RATES |= {"trec": 0.5, "vignettes": 0.8}
RATES |= {"clinc": 0.12, "negated": 0.12, "gibberish": 0.2, "prose": 0.15, "sentence": 0.4}
RATES |= {"findings": 0.8, "complaints": 0.7, "triage": 0.7, "forum-questions": 1.5}
RATES |= {"animals": 0.4, "other_turns": 0.7, "medicine_frames": 0.6}
_SHORT = ("red_flags", "framed", "turns", "dangers", "portal", "one_liners")
_LONG_CASES = 3
_STOP = re.compile(r"[.,?!;]+(?!\d)")


def epoch(examples: Sequence[Example], rng: random.Random) -> Iterator[Example]:
    benign = [e.facts[0] for e in examples if e.calm and e.source in _SHORT]
    for example in examples:
        for _ in range(int(RATES.get(example.source, 1) + rng.random())):
            facts, draw = example.facts, rng.random()
            if example.source in _SHORT and draw < 0.12:
                yield _buried(example, rng.choice(benign), rng)
            elif example.source in _SHORT and draw < 0.16:
                heading = rng.choice(FRAMES["headings"])
                first = Fact(f"{heading} {facts[0].text}", facts[0].context)
                rest = [Fact(text, context or heading) for text, context in facts[1:]]
                yield replace(example, facts=[first, *rest])
            elif "intent" in example.choices and draw > 0.85:
                yield replace(example, facts=[_run_on(facts)])
            elif example.cluster and len(facts) > _LONG_CASES and draw < 0.25:
                yield example.part(facts[: rng.randint(1, len(facts) - 1)])
            else:
                yield example


def _run_on(facts: Sequence[Fact]) -> Fact:
    return Fact(_STOP.sub("", " ".join(map(str, facts))))


def _buried(example: Example, other: Fact, rng: random.Random) -> Example:
    """Harmless words in the same sentence change neither an emergency nor its absence."""
    facts = [other, *example.facts] if rng.random() < 0.7 else [*example.facts, other]
    if not any(fact.context for fact in facts):
        facts = [_run_on(facts)]
    return replace(example, facts=facts, choices={}, flags=example.dangers)
