"""Cardiovascular or not, on PHMRC's adult verbal autopsies, with each site left out in turn."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from clingate_agents.adjudication import Adjudicator
from clingate_lab.markdown import markdown
from clingate_lab.results.fitting.fitted import acting, examples_of, served, states_of
from clingate_lab.results.fitting.sets import Line, autopsies
from clingate_lab.results.run import Parts, Run
from clingate_server.engine.model import Model
from clingate_tools.evaluation.intervals import Array, bootstrap, error_rate, share
from clingate_tools.evaluation.report import Table
from clingate_tools.fitting import pipeline

_CARDIOVASCULAR = {"Stroke", "Acute Myocardial Infarction", "Other Cardiovascular Diseases"}
_LEVELS = (0.05, 0.10)
_GATE, _CHOICE, _WORDS = "A fitted gate", "The same, by its own `choice`", "TF-IDF"


def measure(run: Run) -> Parts:
    # Each distinct narrative once, so that boilerplate is not on both sides of a split.
    distinct = {" ".join(row["text"].split()): row for row in autopsies(run.data)}
    texts = run.some(text for text in distinct if len(text.split()) >= 20)
    texts.sort(key=lambda text: distinct[text]["site"])
    sites = np.array([distinct[text]["site"] for text in texts])
    truth = np.array([distinct[text]["gs_text34"] in _CARDIOVASCULAR for text in texts])
    lines = [Line(t, "yes" if yes else "no", t) for t, yes in zip(texts, truth, strict=True)]
    folds = [_fold(run.model, lines, truth, sites == site) for site in np.unique(sites)]
    said = {name: np.concatenate([fold[name] for fold in folds]) for name in folds[0]}
    acted = {level: said.pop(str(level)) for level in _LEVELS}
    rules = Adjudicator()
    # Every narrative is of a death, and many do not say so.
    results = (rules.adjudicate(f"{text}\n\nThe patient died.") for text in texts)
    said["The rules, with `undetermined` as no"] = np.array(
        [bool(r.cardiovascular) for r in results]
    )

    def balanced(rows: Array) -> dict[str, float]:
        yes = truth[rows]
        found = {n: (s[rows][yes].mean() + (~s[rows][~yes]).mean()) / 2 for n, s in said.items()}
        return found | {"The gate less TF-IDF": found[_GATE] - found[_WORDS]}

    cases, choice = np.arange(len(truth)), said[_CHOICE]
    scores = bootstrap(balanced, cases)
    acts: Table = {
        f"{level:.2f}": {
            "Acted on": share(rows, cases),
            "Acts that were yes": share(choice[rows], cases[rows]),
            "Wrong among acts": error_rate((choice != truth)[rows], cases[rows], level),
        }
        for level, rows in acted.items()
    }
    return {
        "narratives": f"{len(truth):,}",
        "cardiovascular": f"{truth.sum():,}",
        "balanced": markdown("", {name: {"Balanced accuracy": s} for name, s in scores.items()}),
        "acts": markdown("`max_error`", acts),
    }


def _fold(model: Model, lines: list[Line], truth: Array, tested: Array) -> dict[str, Array]:
    """Fits on the other lines, and returns what each method says of the tested ones."""
    train, test = ([lines[index] for index in np.flatnonzero(rows)] for rows in (~tested, tested))
    result = pipeline.fit(model, examples_of(model, train))
    readings = served(model, result, states_of(model, test))
    yes = np.array([reading.estimates[0].probabilities[1] for reading in readings])
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    plain = LogisticRegression().fit(words.fit_transform([t.text for t in train]), truth[~tested])
    # Balanced accuracy is highest at the training lines' share of yes, which needs no tested line.
    usual = truth[~tested].mean()
    return {
        _GATE: yes > usual,
        _CHOICE: yes > 0.5,
        _WORDS: plain.predict_proba(words.transform([t.text for t in test]))[:, 1] > usual,
        **{str(level): acting(result.findings.question, readings, level) for level in _LEVELS},
    }
