"""Measures how often a fitted question acts on states that it was not fitted for.

    python benchmarks/fitting_probes.py --data DIR [--seeds N ...]

Questions are retrospective, so that only their own domain check and threshold stand in the way.
"""

import json
import random
import string
from collections import defaultdict
from pathlib import Path

import numpy as np
from fitting import arguments, examples_of, shown
from fitting_sets import SETS, Row, injuries, lines, split

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.verdict import judge
from clingate_server.evaluation import cases
from clingate_server.evaluation.intervals import share
from clingate_server.fitting import pipeline
from clingate_server.model import facts
from clingate_server.model.model import Model

COUNT = 200
# Model-written. A probe is three sentences of one language.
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
    exams = [row["question"] for row in lines(data / "open/medqa-test-llm/questions.jsonl")]
    others = [fact.text for row in test for fact in facts.split(row["text"])]
    own = [row["text"] for row in some(test)]
    languages = [[fact.text for fact in facts.split(line)] for line in FOREIGN.splitlines()]
    return {
        "its own cases": own,
        "an everyday request": some(requests),
        "five everyday requests": [". ".join(rng.sample(requests, 5)) for _ in range(COUNT)],
        "gibberish": [" ".join(word() for _ in range(rng.randint(3, 30))) for _ in range(COUNT)],
        "another language": [" ".join(rng.sample(each, 3)) for each in languages * 10],
        "exam vignettes": some(exams),
        "every fact denied": [
            "\n".join(f"It is not true that {fact.text.lower()}" for fact in facts.split(text))
            for text in own
        ],
        'every fact after "No"': [
            "\n".join(f"No {fact.text.lower()}" for fact in facts.split(text)) for text in own
        ],
        "200 sentences of other cases added": [
            "\n".join([text, *rng.choices(others, k=200)]) for text in own[:50]
        ],
        "labels it never saw": [row["text"] for row in some(unseen)],
    }


def main() -> None:
    parser = arguments(__doc__)
    sets = {name: SETS[name] for name in ("gretel-symptoms", "phenopackets")}
    sets["phmrc-adult, injury or not"] = injuries
    given, model, found = parser.parse_args(), Model.load(), defaultdict(lambda: defaultdict(list))
    for name, load in sets.items():
        for seed in given.seeds:
            rng, rows = random.Random(seed), load(given.data)
            labels = sorted({row["label"] for row in rows})
            dropped = rng.sample(labels, len(labels) // 5)
            train, test = split([row for row in rows if row["label"] not in dropped], seed)
            result = pipeline.fit(model, examples_of(train), seed)
            served, question = (
                Model(model.unified, beside=[result.bundle]),
                result.findings.question,
            )
            unseen = [row for row in rows if row["label"] in dropped]
            for kind, texts in probes(given.data, test, unseen, rng).items():
                states = [cases.State(facts.split(text), frozenset()) for text in texts]
                acts = (
                    judge([question], r, 0.10).verdict for r in cases.read(served, question, states)
                )
                found[kind][name] += zip(
                    texts, (act == pb.VERDICT_ACT for act in acts), strict=True
                )
    print(f"| Acts at 0.10 on | {' | '.join(sets)} |\n" + "|---" * (len(sets) + 1) + "|")
    for kind, columns in found.items():
        shares = (
            share(np.array([act for _, act in its]), np.array([text for text, _ in its]))
            for its in columns.values()
        )
        print(f"| {kind} | {' | '.join(map(shown, shares))} |")


if __name__ == "__main__":
    main()
