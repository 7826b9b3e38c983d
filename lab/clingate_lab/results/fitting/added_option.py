"""What an old log is worth once the question has gained an option."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from clingate_lab.markdown import markdown
from clingate_lab.results.fitting.fitted import acting, as_file, retrospective, served
from clingate_lab.results.run import SPLIT, Parts, Run
from clingate_server.engine.verdict import choice_of
from clingate_tools import transcripts
from clingate_tools.datasets import sources
from clingate_tools.datasets.sources import Message
from clingate_tools.evaluation.cases import State
from clingate_tools.evaluation.intervals import error_rate, share
from clingate_tools.evaluation.report import Table
from clingate_tools.fitting import log, pipeline
from clingate_tools.transcripts import topics

_ADDED, _BEFORE, _OLD, _NEW, _MAX_ERROR = "medication", "information", 1200, 300, 0.10


def measure(run: Run) -> Parts:
    pool = random.Random(0).sample([*sources.messages(run.data, "certify")], _OLD + _NEW)
    options = sorted({message.intent[0] for message in pool})
    old = [*_calls(run.some(pool[:_OLD]), [name for name in options if name != _ADDED], "01")]
    new = [*_calls(run.some(pool[_OLD:]), options, "02")]
    tests = run.some(sources.messages(run.data, SPLIT))
    states = [State(run.model.encoder.split(each.text), frozenset()) for each in tests]
    labels, cases = np.array([each.intent[0] for each in tests]), np.arange(len(tests))
    table: Table = {}
    for name, records, screened in (
        ("The new calls alone", new, True),
        ("With every old call", old + new, False),
        ("With old calls, as `fit` screens them", old + new, True),
    ):
        with as_file(records) as file:
            found = transcripts.read([file])
        assert isinstance(found, transcripts.Calls)
        examples = log.examples_of(topics.picked(found, None), run.model.encoder, "question")
        if not screened:
            runs = [
                its._replace(states=[state._replace(outdated=False) for state in its.states])
                for its in examples.runs
            ]
            examples = replace(examples, runs=runs)
        result = pipeline.fit(run.model, retrospective(examples))
        question, readings = result.findings.question, served(run.model, result, states)
        right = np.array([choice_of(question, each.estimates[0]) for each in readings]) == labels
        acts, added = acting(question, readings, _MAX_ERROR), labels == _ADDED
        table[name] = {
            "Right": share(right, cases),
            "Right on the added option": share(right[added], cases[added]),
            f"Acts at {_MAX_ERROR:.2f}": share(acts, cases),
            "Wrong among those": error_rate(~right[acts], cases[acts], _MAX_ERROR),
        }
    return {"added_option": markdown("Fitted on", table)}


def _calls(messages: Sequence[Message], options: Sequence[str], month: str) -> Iterator[object]:
    """The LLM is taken to give the best of the accepted answers that it was offered."""
    question = {"type": "choice", "instructions": "Intent?", "options": dict.fromkeys(options, "")}
    for each in messages:
        label = next((intent for intent in each.intent if intent in options), _BEFORE)
        yield {"version": 1, "kind": "call", "sampling": "shadow", "path": "answer"} | {
            "id": each.id,
            "case": each.id,
            "time": f"2026-{month}-01",
            "question": question,
            "state": {"text": each.text},
            "label": label,
        }
