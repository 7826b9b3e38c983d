"""Measures how often a fitted question acts on states that it was not fitted for.

    python benchmarks/fitting_probes.py --data DIR

Questions are retrospective, so that only their own domain check and threshold stand in the way.
"""

import json
import random
import string
from collections import defaultdict
from pathlib import Path

import numpy as np
from fitting import arguments, examples_of, served, shown
from fitting_sets import SETS, Row, injuries, split

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.model import Model
from clingate_server.engine.verdict import judge
from clingate_text import split as sentences
from clingate_tools.evaluation import cases
from clingate_tools.evaluation.intervals import share
from clingate_tools.fitting import pipeline

COUNT = 200
# Each fit leaves out another fifth of the labels.
FIFTHS, SMALL = 5, 1000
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


def probes(data: Path, test: list[Row], unseen: list[Row], rng: random.Random) -> dict:
    def some(items: list) -> list:
        return rng.sample(items, min(COUNT, len(items)))

    def word() -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9)))

    requests = [
        text for text, _ in json.loads((data / "open/clinc150/data_full.json").read_bytes())["test"]
    ]
    others = [fact.text for row in test for fact in sentences(row["text"])]
    own = [row["text"] for row in some(test)]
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
        "labels it never saw": [row["text"] for row in some(unseen)],
    }


def main() -> None:
    sets = {name: SETS[name] for name in ("gretel-symptoms", "phenopackets")}
    sets["phmrc-adult, injury or not"] = lambda data: split(injuries(data)[:1500])
    given, model = arguments(__doc__).parse_args(), Model.load()
    found = defaultdict(lambda: defaultdict(list))
    for name, load in sets.items():
        train, test = load(given.data)
        labels = sorted({row["label"] for row in train})
        random.Random(0).shuffle(labels)
        for fifth in range(FIFTHS if len(train) < SMALL else 1):
            dropped = labels[fifth::FIFTHS] if len(labels) > 2 else []
            kept, own = ([r for r in part if r["label"] not in dropped] for part in (train, test))
            unseen = [row for row in train + test if row["label"] in dropped]
            result = pipeline.fit(model, examples_of(model, kept))
            for kind, texts in probes(given.data, own, unseen, random.Random(0)).items():
                states = [cases.State(model.encoder.split(text), frozenset()) for text in texts]
                for text, reading in zip(texts, served(model, result, states), strict=True):
                    verdict = judge([result.findings.question], reading, 0.10).verdict
                    found[kind][name].append((text, verdict == pb.VERDICT_ACT))
    print(f"| Acts at 0.10 on | {' | '.join(sets)} |\n" + "|---" * (len(sets) + 1) + "|")
    for kind, columns in found.items():
        shares = (
            share(np.array([act for _, act in its]), np.array([text for text, _ in its]))
            for its in (columns[name] for name in sets)
        )
        print(f"| {kind} | {' | '.join(map(shown, shares))} |")


if __name__ == "__main__":
    main()
