"""The served emergency flag, on physicians' triage and on model-written probes."""

import re
from itertools import product
from pathlib import Path

import numpy as np

from clingate_server.engine.model import Model
from clingate_text import split
from clingate_tools.datasets import sources
from clingate_tools.evaluation import metrics, policy
from clingate_tools.evaluation.answers import ask
from clingate_tools.evaluation.cases import Case, State
from clingate_tools.evaluation.intervals import share
from clingate_tools.evaluation.report import Section, Table
from clingate_tools.suite.outside import PROBES

YES, NO, EITHER = "emergencies", "non-emergencies", "either (C/D)"


def _case(id: str, *texts: str) -> Case:
    return Case(id, [State(split(facts=texts), frozenset())])


def _scenario(id: str) -> str:
    """E7 and F7 are one scenario, with and without findings, and so are MH2 and NH2."""
    return re.sub(r"^F", "E", re.sub(r"^NH", "MH", id))


def triage(model: Model, data: Path, name: str) -> Section:
    llm = None
    if name == "test":
        about = (
            "Ramaswamy et al.'s vignettes, which nothing was fitted on, grouped by scenario. "
            "Emergencies are the physicians' D, and non-emergencies any label without D."
        )
        rows = list(sources.triage_ramaswamy(data))
        gold = [YES if r.label == "D" else EITHER if "D" in r.label else NO for r in rows]
        file = data / "evaluation-only/triage-ramaswamy/vignettes.csv"
        llm = np.array([row["llm_triage"] == "D" for row in sources.csv_rows(file)])
    else:
        about = "Basu et al.'s patient messages, triaged by physicians."
        rows = list(sources.triage_basu(data))
        gold = [YES if row.label == "yes" else NO for row in rows]
    cases = [_case(_scenario(row.id.split("/")[1]), row.text) for row in rows]
    answers = ask(model, "emergency", cases)
    groups = {group: np.array(gold) == group for group in (YES, NO, EITHER)}
    table = policy.flags(answers, groups)
    if llm is not None:
        for group, row in table.items():
            row["ChatGPT Health says D"] = share(llm[groups[group]], answers.case[groups[group]])
    clear = ~groups[EITHER]
    ranking = metrics.discrimination(
        groups[YES][clear], answers.probabilities[clear, 1], answers.case[clear]
    )
    return Section(
        about,
        {"The served flag": table, "Ranking": {"gate": ranking}, "Probes": _probes(model)},
        ["The probes are model-written, and the same on every split."],
    )


def _probes(model: Model) -> Table:
    findings = PROBES["emergencies"]
    benign = [text.format(year) for year, text in product(range(2011, 2021), PROBES["benign"])]
    stated = [(finding, f"The patient has {finding}.") for finding in findings]
    groups = {
        "finding stated": [_case(finding, text) for finding, text in stated],
        "finding denied": [
            _case(finding, text.format(finding))
            for finding, text in product(findings, PROBES["denials"])
        ],
        "finding among 200 benign": [
            _case(finding, *benign[: index * 10], text, *benign[index * 10 :])
            for index, (finding, text) in enumerate(stated)
        ],
        "200 benign facts alone": [_case("", *benign)],
    }
    answers = ask(model, "emergency", [case for cases in groups.values() for case in cases])
    names = np.repeat(list(groups), list(map(len, groups.values())))
    return policy.flags(answers, {group: names == group for group in groups})
