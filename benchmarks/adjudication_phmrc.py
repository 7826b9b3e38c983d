"""Cardiovascular or not, on PHMRC's adult verbal autopsies, through `clingate fit` and the gate.

    python benchmarks/adjudication_phmrc.py --data DATA --work FOLDER

Finished folds are kept in FOLDER, so a run can be resumed. What is fitted there must not ship.
docs/adjudication-measures.md gives the method.
"""

import csv
import json
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from adjudication_extraction import show
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from clingate_agents.adjudication import Adjudicator
from clingate_tools.connect import open_gate
from clingate_tools.evaluation.intervals import Array, bootstrap, error_rate, share

CARDIOVASCULAR = {"Stroke", "Acute Myocardial Infarction", "Other Cardiovascular Diseases"}
MAX_ERRORS = (0.05, 0.10)
NAME = "cardiovascular"


def read(data: Path) -> tuple[Array, Array, Array]:
    """Each distinct narrative once, so that boilerplate is not on both sides of a split."""
    with (data / "evaluation-only/phmrc-adult/redacted_adult.csv").open(
        encoding="utf-8-sig"
    ) as file:
        rows = {
            " ".join(r["open_response"].replace("_x000D_", " ").split()): r
            for r in csv.DictReader(file)
        }
    rows = {text: row for text, row in rows.items() if len(text.split()) >= 20}
    labels = [row["gs_text34"] in CARDIOVASCULAR for row in rows.values()]
    return np.array([*rows], object), np.array(labels), np.array([r["site"] for r in rows.values()])


def fold(folder: Path, texts: Array, labels: Array, test: Array) -> dict[str, Array]:
    """Fits on the other rows, and returns what each method says of the test rows."""
    if not (kept := folder / "answers.npz").exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        rows = zip(texts[~test], np.where(labels[~test], "yes", "no"), strict=True)
        lines = (json.dumps({"text": text, "label": label}) + "\n" for text, label in rows)
        (folder / "train.jsonl").write_text("".join(lines))
        fit = [sys.executable, "-m", "clingate_tools", "fit", folder / "train.jsonl"]
        flags = ["--name", NAME, "--out", folder / "bundle", "--retrospective"]
        subprocess.run([*fit, *flags], check=True, stdout=subprocess.DEVNULL)
        found = {}
        with open_gate(None, [str(folder / "bundle")], timeout=120) as gate:
            for max_error in MAX_ERRORS:
                decisions = gate.decide_many(list(texts[test]), NAME, max_error=max_error)
                answers = [decision.answers[NAME] for decision in decisions]
                found[f"acts {max_error}"] = np.array([answer.act for answer in answers])
        yes = np.array([answer.probabilities["yes"] for answer in answers])
        # Balanced accuracy is highest at the training rows' share of yes, which needs no test row.
        found |= {"gate": yes > labels[~test].mean(), "gate, its own choice": yes > 0.5}
        np.savez(kept, **found)
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    train, rest = words.fit_transform(texts[~test]), words.transform(texts[test])
    plain = LogisticRegression().fit(train, labels[~test]).predict_proba(rest)[:, 1]
    weighted = LogisticRegression(class_weight="balanced").fit(train, labels[~test]).predict(rest)
    baselines = {"TF-IDF": plain > labels[~test].mean(), "TF-IDF, classes weighted": weighted}
    return dict(np.load(kept)) | baselines


def balanced(labels: Array, said: dict[str, Array]) -> None:
    def scores(rows: Array) -> dict[str, float]:
        yes = labels[rows]
        found = {n: (s[rows][yes].mean() + (~s[rows][~yes]).mean()) / 2 for n, s in said.items()}
        return found | {"gate less TF-IDF": found["gate"] - found["TF-IDF"]}

    for name, found in bootstrap(scores, np.arange(len(labels))).items():
        show(f"balanced accuracy: {name}", found)


def main(
    data: Annotated[Path, typer.Option(envvar="CLINGATE_DATA", exists=True, file_okay=False)],
    work: Annotated[Path, typer.Option(file_okay=False)],
    only: Annotated[str | None, typer.Option(help="Run one fold: a site, or random.")] = None,
) -> None:
    texts, labels, sites = read(data)
    tests = {site: sites == site for site in sorted(set(sites))}
    tests["random"] = np.random.default_rng(0).random(len(texts)) < 0.25
    folds = {n: fold(work / n, texts, labels, t) for n, t in tests.items() if only in (None, n)}
    if only:
        return
    random, truth = folds.pop("random"), labels[tests["random"]]
    print(f"{len(texts):,} narratives, {labels.sum():,} cardiovascular.")
    order = np.concatenate([np.flatnonzero(tests[site]) for site in folds])
    unseen = {name: np.concatenate([each[name] for each in folds.values()]) for name in random}
    rules = Adjudicator()
    # Every narrative is of a death, and many do not say so.
    results = (rules.adjudicate(f"{text}\n\nThe patient died.") for text in texts[order])
    unseen["rules"] = np.array([bool(result.cardiovascular) for result in results])
    for title, said, right in (
        ("Unseen sites:", unseen, labels[order]),
        ("A random quarter:", random, truth),
    ):
        print(title)
        balanced(right, {name: each for name, each in said.items() if "acts" not in name})
        for max_error in MAX_ERRORS:
            acts, choice = said[f"acts {max_error}"], said["gate, its own choice"]
            cases = np.arange(len(acts))
            show(f"acted on at max_error {max_error}", share(acts, cases))
            show("  of those, yes", share(choice[acts], cases[acts]))
            show("  of those, wrong", error_rate((choice != right)[acts], cases[acts], max_error))


if __name__ == "__main__":
    typer.run(main)
