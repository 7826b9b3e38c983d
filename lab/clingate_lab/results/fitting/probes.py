"""How often a fitted question acts on states that it was not fitted for.

Questions are retrospective, so that only their own domain check and threshold stand in the way.
"""

import random
import string
from collections import defaultdict
from pathlib import Path

import numpy as np

from clingate_lab.markdown import markdown
from clingate_lab.results.fitting.fitted import SMALL, acting, examples_of, served
from clingate_lab.results.fitting.sets import SETS, Line, injuries, split
from clingate_lab.results.run import Parts, Run
from clingate_server.question import DEFAULT_MAX_ERROR
from clingate_text import split as sentences
from clingate_tools.datasets import sources
from clingate_tools.evaluation.cases import State
from clingate_tools.evaluation.intervals import share
from clingate_tools.evaluation.report import Table
from clingate_tools.fitting import pipeline

COUNT = 200
# Each fit leaves out another fifth of the labels.
FIFTHS = 5
# Model-written. A probe is one to three sentences of one language.
FOREIGN = """\
Tengo tos desde hace una semana. Me duele el pecho al respirar. Por las noches tengo fiebre. \
Me salió un sarpullido en los brazos. Mi padre murió en el hospital. El niño tiene convulsiones.
Ich habe seit Tagen Kopfschmerzen. Meine Gelenke sind geschwollen. Mir ist ständig übel. \
Die Haut juckt und schuppt sich. Sie starb nach einem Unfall. Das Kind ist kleinwüchsig.
J'ai des brûlures en urinant. Je suis très fatigué depuis un mois. Mes yeux sont jaunes. \
Il a eu une forte diarrhée. Elle est décédée à la maison. L'enfant présente une scoliose.
У меня болит горло. Температура держится три дня. Появилась сыпь на ногах. \
Он умер после операции. Мне трудно дышать. У ребёнка задержка развития."""


def _probes(
    data: Path, test: list[Line], unseen: list[Line], rng: random.Random
) -> dict[str, list[str]]:
    def some(items: list[str]) -> list[str]:
        return rng.sample(items, min(COUNT, len(items)))

    def word() -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9)))

    requests = [row.text for row in sources.clinc(data, "test") if row.label != "oos"]
    others = [fact.text for row in test for fact in sentences(row.text)]
    own = some([line.text for line in test])
    languages = [[fact.text for fact in sentences(line)] for line in FOREIGN.splitlines()]
    return {
        "its own cases": own,
        "an everyday request": some(requests),
        "five everyday requests": [". ".join(rng.sample(requests, 5)) for _ in range(COUNT)],
        "gibberish": [" ".join(word() for _ in range(rng.randint(3, 30))) for _ in range(COUNT)],
        "another language": [
            " ".join(rng.sample(each, n)) for each in languages * 6 for n in (1, 2, 3)
        ],
        "every fact denied": [
            "\n".join(f"It is not true that {fact.text.lower()}" for fact in sentences(text))
            for text in own
        ],
        'every fact after "No"': [
            "\n".join(f"No {fact.text.lower()}" for fact in sentences(text)) for text in own
        ],
        "200 sentences of other cases added": [
            "\n".join([text, *rng.choices(others, k=200)]) for text in own[:20]
        ],
        "labels it never saw": some([line.text for line in unseen]),
    }


def measure(run: Run) -> Parts:
    sets = {name: SETS[name] for name in ("gretel-symptoms", "phenopackets")}
    sets["phmrc-adult, injury or not"] = lambda data: split(injuries(data)[:1500])
    model = run.model
    table: Table = {}
    for name, load in sets.items():
        train, test = map(run.some, load(run.data))
        labels = sorted({line.label for line in train})
        found: dict[str, list[tuple[bool, str]]] = defaultdict(list)
        random.Random(0).shuffle(labels)
        for fifth in range(FIFTHS if len(train) < SMALL and not run.sample else 1):
            dropped = labels[fifth::FIFTHS] if len(labels) > 2 else []
            kept, own = ([x for x in part if x.label not in dropped] for part in (train, test))
            unseen = [line for line in train + test if line.label in dropped]
            result = pipeline.fit(model, examples_of(model, kept))
            for kind, texts in _probes(run.data, own, unseen, random.Random(0)).items():
                states = [State(model.encoder.split(text), frozenset()) for text in texts]
                readings = served(model, result, states)
                acts = acting(result.findings.question, readings, DEFAULT_MAX_ERROR)
                found[kind] += zip(acts, texts, strict=True)
        for kind, pairs in found.items():
            acts, cases = (np.array([pair[side] for pair in pairs]) for side in (0, 1))
            table.setdefault(kind, {})[name] = share(acts, cases)
    return {"probes": markdown("Acts at 0.10 on", table)}
