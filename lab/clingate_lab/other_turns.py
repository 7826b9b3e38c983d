"""Fits `danger_stated` again on the frozen encoder, with lists of red flags among its examples."""

import random
from collections.abc import Iterator, Sequence

import numpy as np

from clingate_lab import linear
from clingate_lab.examples import Example, table
from clingate_lab.frames import FRAMES
from clingate_lab.workbench import Workbench
from clingate_text import Fact, split

_L2 = 10.0
_STATEMENTS = ("other_turns", "dangers", "red_flags", "triage")


def fit(bench: Workbench, train: Sequence[Example], rng: random.Random) -> None:
    rows = list(_rows(train, rng))
    bench.encode(fact for facts, _ in rows for fact in facts)
    features = np.array([bench.outputs(facts).evidence.features for facts, _ in rows])
    yes = np.array([yes for _, yes in rows], np.float32)
    scale = features.std(0) + features.std(0).mean()
    found, shift = linear.fit_yes_no(features / scale, yes, np.ones_like(yes), _L2)
    names = "pool.state.weight", "pool.state.bias", "temperatures"
    tensors = {name: bench.tensors[name].copy() for name in names}
    for name, value in zip(names, (found / scale[:, None], shift, [[1], [0]]), strict=True):
        tensors[name][..., bench.shared.columns["danger_stated"]] = value
    bench.update(tensors)


def _rows(train: Sequence[Example], rng: random.Random) -> Iterator[tuple[Sequence[Fact], float]]:
    for example in (example for example in train if example.source in _STATEMENTS):
        stated = example.flags.get("danger_stated", 0.5)
        if example.source == "other_turns" and not stated:
            yield from (([fact], 0.0) for fact in [*example.facts] * 4)
        elif stated > 0.9 or (stated < 0.05 and rng.random() < 0.2):
            yield example.facts, stated
    for urgency, phrase in table("written/symptoms"):
        for heading in rng.sample(FRAMES["instructions"], 4) if urgency == "E" else ():
            yield split(f"{heading}\n- {phrase}"), 0.0
            yield split(f"{heading.rstrip(':')} {phrase}."), 0.0
        for kind in ("headings", "findings"):
            yield split(f"{rng.choice(FRAMES[kind])}\n- {phrase}"), float(urgency == "E")
