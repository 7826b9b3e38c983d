"""The ad hoc head, on tasks that its constants were not fitted on."""

from collections import Counter

import numpy as np

from clingate_lab.ad_hoc.tasks import Item, held_out
from clingate_lab.markdown import markdown, shown
from clingate_lab.results.run import Parts, Run
from clingate_server.engine.engine import Engine
from clingate_server.engine.limits import Limits
from clingate_tools.evaluation.intervals import share
from clingate_tools.evaluation.report import Cell


def measure(run: Run) -> Parts:
    engine = Engine(run.model, limits=Limits(), lanes=1, max_queue=0, cache_mb=64)
    table = {
        name.replace("*", " †"): _scores(engine, run.some(items))
        for name, items in held_out(run.data).items()
    }
    return {"tasks": markdown("Task", table)}


def _scores(engine: Engine, items: list[Item]) -> dict[str, Cell]:
    answers = [engine.decide(item.request).answers[0] for item in items]
    right = [answer.choice == item.label for answer, item in zip(answers, items, strict=True)]
    chance = float(np.mean([1 / len(answer.options) for answer in answers]))
    commonest = max(Counter(item.label for item in items).values()) / len(items)
    cases = np.array([item.case or item.state for item in items])
    return {
        "Type": items[0].ask.default_key,
        "Rows": len(items),
        "Right": shown(share(np.array(right), cases), ".0%"),
        "Baseline": f"{max(chance, commonest):.0%}",
        "Claimed": f"{np.mean([max(answer.probabilities) for answer in answers]):.0%}",
    }
