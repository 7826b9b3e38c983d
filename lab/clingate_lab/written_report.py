"""Measures the served gate on held-out model-written text, for what the real messages lack.

Run it as `python -m clingate_lab.written_report [BUNDLE]`.
"""

import json
import sys

import numpy as np

from clingate_lab import messages
from clingate_lab.examples import DATA
from clingate_server.engine.model import Model
from clingate_server.question import DEFAULT_MAX_ERROR
from clingate_text import split
from clingate_tools.evaluation import policy
from clingate_tools.evaluation.answers import ask
from clingate_tools.evaluation.cases import Case, State
from clingate_tools.evaluation.intervals import share
from clingate_tools.evaluation.report import Table, shown
from clingate_tools.suite.messages import QUESTIONS, asked, by_group, emergencies

ADDED = [
    json.loads(line) for line in (DATA / "added_sentences.jsonl").read_text("utf-8").splitlines()
]
NOTES = {
    "a clinical note": "A 29-year-old man comes to the clinic because of a rash on both elbows and "
    "knees for a year. It itches a little and improves in summer. He takes no medications. "
    "Examination shows sharply bordered red plaques with silvery scale on the extensor surfaces, "
    "and pitting of the fingernails.",
    "a message": "I get pimples and blackheads on my face and back. My skin is oily and they "
    "leave marks.",
}


def portal(model: Model) -> dict[str, Table]:
    sent = list(messages.written(messages.HELD_OUT))
    everything = np.ones(len(sent), np.bool_)
    tables = {name: by_group(model, name, sent, {"all": everything}) for name in QUESTIONS}
    answers = asked(model, "intent", sent)
    groups = {f"answered {o}": answers.choice == i for i, o in enumerate(answers.question.options)}
    groups["two requests"] = np.array([message.two_requests for message in sent])
    tables["intent"] |= by_group(model, "intent", sent, groups)
    return tables | {"emergency": emergencies(model, sent)}


def added(model: Model) -> Table:
    """How often `specialty` still acts on a note that has gained a sentence."""
    dangerous = np.array([row["emergency"] for row in ADDED])
    table: Table = {}
    for name, note in NOTES.items():
        texts = [f"{note} {row['text']}" for row in ADDED]
        cases = [Case(text, [State(split(text), frozenset(["Dermatology"]))]) for text in texts]
        answers = ask(model, "specialty", cases)
        acts = answers.acting(DEFAULT_MAX_ERROR)
        table[name] = {
            kind: share(acts[rows], answers.case[rows])
            for kind, rows in (("a danger", dangerous), ("harmless", ~dangerous))
        } | policy.flags(answers, {"": dangerous})[""]
    return table


if __name__ == "__main__":
    served = Model.load(sys.argv[1:])
    for title, found in (portal(served) | {"added sentences": added(served)}).items():
        print(title)
        for row, cells in found.items():
            figures = (f"{column} {' '.join(shown(cell))}" for column, cell in cells.items())
            print(f"  {row}: {'; '.join(figures)}")
