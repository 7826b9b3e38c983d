"""`specialty`, `intent` and `urgency` on patients' messages."""

import numpy as np

from clingate_lab import messages as written
from clingate_lab.markdown import markdown
from clingate_lab.results.acts import accuracy, acts, picked
from clingate_lab.results.run import SPLIT, Parts, Run
from clingate_tools.datasets import sources
from clingate_tools.evaluation.report import Table
from clingate_tools.suite.messages import QUESTIONS, asked, by_group, doctors

_OTHER_LEVELS = (0.05, 0.15, 0.20)
_RARE = ("refill", "admin", "social")
_ACTS = {
    "Acted on": "at 0.10: coverage",
    "Wrong among acts": "at 0.10: error",
    "Acts that gave the best answer": "acts with the best answer",
}


def measure(run: Run) -> Parts:
    real = run.some(sources.messages(run.data, SPLIT))
    answers = {name: asked(run.model, name, real) for name in QUESTIONS}
    default = {
        f"`{name}`, {group}": cells
        for name in QUESTIONS
        for group, cells in by_group(run.model, name, real).items()
    }
    levels = {
        f"`{name}` at {level:.2f}": acts(its, level)
        for name, its in answers.items()
        for level in _OTHER_LEVELS
    }
    return {
        "count": f"{len(real):,}",
        "default": markdown("Question and messages", picked(default, _ACTS)),
        "accuracy": markdown("Question", {f"`{n}`": accuracy(a) for n, a in answers.items()}),
        "levels": markdown("Question and `max_error`", levels),
        "doctors": markdown("Messages", doctors(run.model, run.data)),
        "portal": markdown("At 0.10", _portal(run)),
    }


def _portal(run: Run) -> Table:
    sent = run.some(written.written(written.HELD_OUT))
    answers = {name: asked(run.model, name, sent) for name in QUESTIONS}
    intent = answers["intent"]
    groups = {f"`{name}`": its for name, its in answers.items()}
    for option in _RARE:
        chosen = intent.choice == intent.question.options.index(option)
        groups[f"`intent`, where it answers `{option}`"] = intent[chosen]
    groups["`intent`, on two requests"] = intent[np.array([each.two_requests for each in sent])]
    return {name: {"Messages": len(its), **acts(its)} for name, its in groups.items()}
