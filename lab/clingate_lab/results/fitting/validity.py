"""How often a cross-fitted certificate is wrong: fits on small draws, and tests on a large pool."""

import random
from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np

from clingate_lab.markdown import markdown
from clingate_lab.results.fitting.fitted import examples_of, served, states_of
from clingate_lab.results.fitting.sets import Line, injuries, phenopackets
from clingate_lab.results.run import Parts, Run
from clingate_tools.evaluation.cases import Case, trials_of
from clingate_tools.evaluation.report import Table
from clingate_tools.fitting import certificates, pipeline

_POOL, _CASES, _DRAWS = 1500, 300, 20


def measure(run: Run) -> Parts:
    table: Table = {}
    for name, load in {"phenopackets": _patients, "phmrc-adult, injury or not": injuries}.items():
        lines = list({line.text: line for line in load(run.data)}.values())
        random.Random(0).shuffle(lines)
        for margin, ratios in _ratios(run, lines).items():
            table[f"{name}, margin {1 - margin:.0%}"] = {
                "Thresholds": len(ratios),
                "Over the bound": sum(ratio > 1 for ratio in ratios),
                "Mean error, as a share of the bound": f"{np.mean(ratios):.2f}",
                "Worst": f"{max(ratios):.2f}",
            }
    return {"validity": markdown("", table)}


def _patients(data: Path) -> list[Line]:
    """The 25 commonest diseases. Patients are drawn, so each is a case."""
    lines = phenopackets(data)
    common = dict(Counter(line.label for line in lines).most_common(25))
    return [line._replace(case=str(n)) for n, line in enumerate(lines) if line.label in common]


def _ratios(run: Run, lines: list[Line]) -> dict[float, list[float]]:
    """By margin: each certified threshold's error in the pool, over its max_error."""
    states, ratios = states_of(run.model, run.some(lines[:_POOL])), defaultdict(list)
    pool = [Case("", [state]) for state in states]
    for draw in range(1 if run.sample else _DRAWS):
        examples = examples_of(run.model, random.Random(draw).sample(lines[_POOL:], _CASES))
        result = pipeline.fit(run.model, examples, draw)
        assert result.held_out
        question, (held, readings) = result.findings.question, result.held_out
        said = served(run.model, result, states)
        for margin in (certificates.MARGIN, 1.0):
            with patch.object(certificates, "MARGIN", margin):
                issued = certificates.issue(examples, question, held.cases, readings)
            for each in issued.question.certificates:
                trials = trials_of(said, question, pool, each.population, each.option)
                for level, threshold in each.thresholds.items():
                    acts, wrong = trials.whole(threshold.p_act)
                    ratios[margin].append(wrong / max(acts, 1) / level)
    return ratios
