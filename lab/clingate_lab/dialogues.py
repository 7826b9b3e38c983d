"""Examples that teach the encoder to read dialogue. All labels are a model's.

The emergency check takes the worst of a state's facts, and an interview has a hundred. So single
exchanges teach what each means, and runs of them teach that length is no danger.
"""

import hashlib
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from clingate_lab import messages, spoken
from clingate_lab.examples import Example, Label, table
from clingate_server.heads.outputs import LAY
from clingate_text import Fact, split
from clingate_tools.datasets import labels, sources, splits

_EMERGENCY = {"E": 1.0, "U": 0.1, "R": 0.0}
_RUNS, _RUN_LENGTH, _GRAVE_RUNS = 260, (4, 24), 0.25


def load(data: Path) -> Iterator[Example]:
    rng = random.Random(0)
    told = [
        _example("spoken", split(messages=[("assistant", asked), ("user", reply)]), urgency, codes)
        for codes, urgency, asked, reply in spoken.exchanges(rng)
    ]
    single = [*told, *_exchanges(data)]
    yield from chain(single, _dialogues(data), _runs(single, rng))


def _example(source: str, facts: Sequence[Fact], urgency: str, codes: str = "-") -> Example:
    choices = {}
    if codes != "-":
        accepted = [labels.MAPS["codes"][code] for code in codes.split("/")]
        choices = {"specialty": Label.listed(accepted), "domain": Label([LAY])}
    flags = {"emergency": _EMERGENCY[urgency]}
    return Example(source=source, split="train", facts=facts, choices=choices, flags=flags)


def _dialogues(data: Path) -> Iterator[Example]:
    known = {id: (urgency, codes) for id, codes, urgency in table("dialogue_labels")}
    for id, turns, _ in sources.mts_dialog(data):
        if id in known:
            example = _example("dialogue", sources.conversation(turns), *known[id])
            yield replace(example, split=messages.split_of(id), cluster=id)


def _exchanges(data: Path) -> Iterator[Example]:
    """Recorded exchanges that sound grave, most of which are not. They are named by their hash."""
    known = {row[0]: row[1] for row in table("exchange_labels")}
    places = splits.committed()
    recorded = [d.turns for d in sources.mts_dialog(data) if messages.split_of(d.id) == "train"]
    recorded += [
        record["multiturn_conversation"]
        for record in sources.recorded(data, "dialogues", sources.INTERVIEWERS[0])
        if record["trial"] == 0 and places[f"craft-md/{record['case_id']}"].split == "train"
    ]
    for fact in chain(*map(sources.conversation, recorded)):
        if urgency := known.pop(hashlib.sha256(str(fact).encode()).hexdigest()[:10], None):
            yield _example("exchange", [fact], urgency)


def _runs(single: Sequence[Example], rng: random.Random) -> Iterator[Example]:
    """A complaint and many calm exchanges, in some runs with one emergency among them."""
    openings = [e for e in single if e.calm and e.choices]
    calm = [e for e in single if e.calm and not e.choices]
    grave = [e for e in single if e.flags["emergency"] == 1]
    for _ in range(_RUNS):
        opening, rest = rng.choice(openings), rng.sample(calm, rng.randint(*_RUN_LENGTH))
        run = replace(opening, source="spoken_run", choices={"domain": Label([LAY])})
        if rng.random() < _GRAVE_RUNS:
            rest.append(rng.choice(grave))
            run = replace(run, flags={"emergency": 1.0})
        yield replace(run, facts=[fact for e in (opening, *rest) for fact in e.facts])
