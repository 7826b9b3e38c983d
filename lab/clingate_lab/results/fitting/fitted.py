"""Fits a retrospective question as `clingate fit` does, and asks it as the sidecar does."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from clingate.v1 import gate_pb2 as pb
from clingate_lab.results.fitting.sets import Line
from clingate_server.engine.model import Model
from clingate_server.engine.verdict import judge
from clingate_server.question import Question
from clingate_server.reading import Reading
from clingate_tools.evaluation.cases import State, read
from clingate_tools.evaluation.intervals import Array
from clingate_tools.fitting.examples import Examples, from_file
from clingate_tools.fitting.pipeline import Result

LEVELS = (0.10, 0.20)
# Where a threshold falls depends on the folds, most of all in a set with fewer lines than this.
SMALL = 1000


@contextmanager
def as_file(records: Iterable[object]) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        file = Path(folder, "rows.jsonl")
        file.write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
        yield file


def retrospective(examples: Examples) -> Examples:
    return replace(examples, question=examples.question.model_copy(update={"retrospective": True}))


def examples_of(model: Model, lines: Sequence[Line]) -> Examples:
    with as_file(line._asdict() for line in lines) as file:
        return retrospective(from_file(file, model.encoder, "question"))


def states_of(model: Model, lines: Sequence[Line]) -> list[State]:
    return [State(model.encoder.split(line.text), frozenset([line.label])) for line in lines]


def served(model: Model, result: Result, states: Sequence[State]) -> list[Reading]:
    beside = Model(model.full, beside=[result.bundle])
    return read(beside, result.findings.question, states)


def acting(question: Question, readings: Iterable[Reading], max_error: float) -> Array:
    verdicts = [judge([question], reading, max_error).verdict for reading in readings]
    return np.array([verdict == pb.VERDICT_ACT for verdict in verdicts], np.bool_)
