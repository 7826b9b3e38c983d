"""`eval` and `fit` judge the served policy, so they read assistant and system turns as it does."""

import csv
import json
from pathlib import Path

import pytest

from clingate import Gate
from clingate_server.engine.model import Model
from clingate_tools.evaluation import cases, labelled
from clingate_tools.fitting import pipeline
from clingate_tools.fitting.examples import from_file

EXAMPLE = Path(__file__).parents[2] / "examples/fit/messages.csv"
DANGER = "The patient's oxygen saturation is 70%."


@pytest.fixture(scope="module")
def model():
    return Model.load()


@pytest.fixture
def chats(tmp_path):
    """A labelled file of chats. Every third has a danger in a turn that is no evidence."""
    with EXAMPLE.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:60]
    others = [("system", DANGER), ("system", "Name the desk."), ("developer", "Be brief.")]
    others += [("assistant", DANGER), *others[1:]]
    records = []
    for index, row in enumerate(rows):
        turns = [("user", row["text"]), others[index % len(others)]]
        messages = [{"role": role, "content": text} for role, text in turns]
        records.append({"messages": messages, "label": row["label"]})
    (file := tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, records)))
    with Gate.in_process(timeout=30) as gate:
        served = [gate.decide(record["messages"]).emergency for record in records]
    assert False in served
    assert False not in served[::3]
    return file, served


def test_eval_clears_what_the_gate_clears(model, chats):
    file, served = chats
    states = [row.state for row in labelled.read(file, model.encoder)]
    readings = cases.read(model, model.questions["specialty"], states)
    assert [reading.emergency.flagged for reading in readings] == served


def test_fit_clears_what_the_gate_clears(model, chats):
    file, served = chats
    _, readings = pipeline.fit(model, from_file(file, model.encoder, "desk")).held_out
    assert sum(reading.emergency.flagged is False for reading in readings) == served.count(False)
