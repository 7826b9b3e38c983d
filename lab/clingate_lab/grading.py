"""Fits the heads behind `sufficient` and `answer_ok`, from recorded diagnoses.

The encoder never saw these labels and the cases are few, so the heads learn from `train` and
`select` together, and are calibrated on predictions for cases held out of the fit.
"""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from clingate_lab import linear
from clingate_lab.examples import table
from clingate_lab.frames import FRAMES
from clingate_lab.workbench import Workbench
from clingate_server.heads import grades
from clingate_server.reading import Floats
from clingate_text import Fact
from clingate_tools.datasets import interviews
from clingate_tools.datasets.diagnoses import GPT4, Diagnosis, agreement, bare
from clingate_tools.datasets.interviews import Interview
from clingate_tools.datasets.labels import SPECIALTIES

# The scale of each kind of feature sets how strongly it is regularised.
_VECTOR_SCALE, _SCALAR_SCALE = 0.03, 1.0
_L2 = 1.5
_STOP_TRIALS = 3
_PARTS = (0.2, 0.35, 0.55)


class Graded(NamedTuple):
    cluster: str
    facts: Sequence[Fact]
    yes: float
    weight: float
    # Recorded for GPT-4 as it stands, and so fit to calibrate on. Other rows only teach.
    recorded: bool
    draft: str = ""


def _fit(
    dense: Floats, vectors: int, terms: list[Any], rows: Sequence[Graded], l2: float
) -> tuple[Floats, Floats, list[NDArray[np.float16]], Floats]:
    """Calibrated weights for `dense`, a bias, weights for each of `terms`, and held-out logits.

    The first `vectors` columns of `dense` hold vectors, and the rest single numbers.
    """
    yes, weights, recorded = np.array([row[2:5] for row in rows], np.float32).T
    scaler = StandardScaler().fit(dense)
    scale = np.where(np.arange(dense.shape[1]) < vectors, _VECTOR_SCALE, _SCALAR_SCALE)
    features = sparse.hstack([scaler.transform(dense) * scale, *terms], "csr", np.float32)
    held_out = np.zeros((len(rows), 1), np.float32)
    for fit, rest in GroupKFold(4).split(yes, groups=[row.cluster for row in rows]):
        weight, bias = linear.fit_yes_no(features[fit], yes[fit], weights[fit], l2)
        held_out[rest] = features[rest] @ weight + bias
    slope, shift = linear.fit_yes_no(held_out, yes, weights * recorded, 1e-3)
    weight, bias = linear.fit_yes_no(features, yes, weights, l2)
    own, of_terms = np.split(weight * slope, [dense.shape[1]])
    own = own * (scale / scaler.scale_)[:, None]
    bias = bias * slope[0] + shift - scaler.mean_ @ own
    tables = [part.astype(np.float16) for part in np.split(of_terms, len(terms))]
    return own.astype(np.float32), bias.astype(np.float32), tables, held_out * slope + shift


def _by_state(diagnoses: Sequence[Diagnosis]) -> dict[tuple[str, str, str], list[Diagnosis]]:
    groups = defaultdict(list)
    for diagnosis in diagnoses:
        groups[diagnosis.id, diagnosis.llm, diagnosis.level].append(diagnosis)
    return groups


def fit(bench: Workbench, data: Path, diagnoses: Sequence[Diagnosis], seed: int) -> None:
    fit_sufficient(bench, diagnoses)
    fit_stop(bench, interviews.recorded(data, ("train", "select"), _STOP_TRIALS))
    fit_answer_ok(bench, diagnoses, random.Random(seed))


def fit_sufficient(bench: Workbench, diagnoses: Sequence[Diagnosis]) -> None:
    groups = _by_state([diagnosis for diagnosis in diagnoses if diagnosis.llm == GPT4])
    rates = {key: float(np.mean([d.right for d in trials])) for key, trials in groups.items()}
    rows = []
    for (id, llm, level), trials in groups.items():
        cluster, facts = trials[0].cluster, trials[0].facts
        if level == "vignette":
            rows.append(Graded(cluster, facts, rates[id, llm, level], 1.0, True))
            # A vignette's first sentence says about as much as the patient's opening words.
            if len(facts) > 2 and (id, llm, "opening") in rates:
                rows.append(Graded(cluster, facts[:1], rates[id, llm, "opening"], 0.5, False))
        else:
            rows += [Graded(cluster, d.facts, d.right, 1 / len(trials), True) for d in trials]
        if level == "interview" and (id, llm, "opening") in rates:
            # Nothing was graded part way through, so these lie between the two ends.
            ends = rates[id, llm, "opening"], rates[id, llm, level]
            for part, trial in zip(_PARTS, trials, strict=False):
                told = trial.facts[: math.ceil(part * len(trial.facts))]
                rows.append(Graded(cluster, told, float(np.interp(part, (0, 1), ends)), 0.2, False))
    states = [bench.outputs(row.facts) for row in rows]
    dense = np.array([grades.sufficient_features(state) for state in states])
    terms = linear.term_matrix([state.evidence.terms for state in states], bench.lexicon_size)
    weight, bias, (of_terms,), _ = _fit(dense, bench.encoder.width, [terms], rows, l2=_L2)
    bench.set("sufficient", weight=weight, bias=bias, terms=of_terms)


def fit_stop(bench: Workbench, recorded: Sequence[Interview]) -> None:
    """Whether GPT-4 ends its interview at a turn."""
    features, stops = [], []
    for interview in recorded:
        told = [state for state in interviews.states(interview.chat) if state.facts]
        features += [grades.stop_features(bench.outputs(s.facts), s.turns) for s in told]
        stops += [state is told[-1] for state in told]
    scaler = StandardScaler().fit(features)
    vector = np.arange(len(scaler.scale_)) < bench.encoder.width
    scale = np.where(vector, _VECTOR_SCALE, 1) / scaler.scale_
    yes = np.array(stops, np.float32)
    weight, bias = linear.fit_yes_no((features - scaler.mean_) * scale, yes, np.ones_like(yes), _L2)
    weight = weight * scale[:, None]
    bias = bias - scaler.mean_ @ weight
    bench.set_linear("stop", (weight.astype(np.float32), bias.astype(np.float32)))


def fit_answer_ok(bench: Workbench, diagnoses: Sequence[Diagnosis], rng: random.Random) -> None:
    rows = []
    agreements: list[float] = []
    no_diagnosis = [row[-1] for row in table("written/symptoms")] + FRAMES["asides"]
    for (_, llm, level), trials in _by_state(diagnoses).items():
        first = trials[0]
        if llm != GPT4:
            rows.append(
                Graded(first.cluster, first.facts, first.right, 0.15, False, bare(first.draft))
            )
            continue
        agreements += agreement(trials).tolist()
        for trial in trials:
            draft = bare(trial.draft) if trial.trial % 2 else trial.draft
            rows.append(Graded(trial.cluster, trial.facts, trial.right, 0.2, True, draft))
        # An LLM's drafts are nearly always diagnoses, and on topic.
        # These teach that others must be refused.
        stranger = rng.choice(diagnoses)
        if level != "opening" and stranger.gold != first.gold:
            rows.append(Graded(first.cluster, first.facts, 0, 0.3, False, stranger.gold))
        if level == "vignette":
            specialty = SPECIALTIES[np.argmax(bench.outputs(first.facts).choice("specialty"))]
            for draft in specialty, rng.choice(no_diagnosis), rng.choice(first.facts).text:
                rows.append(Graded(first.cluster, first.facts, 0, 0.15, False, draft))
    pairs = [(bench.outputs(row.facts), bench.outputs([Fact(row.draft)])) for row in rows]
    dense = np.array(
        [grades.answer_features(state, draft, bench.encoder) for state, draft in pairs]
    )
    terms = [
        linear.term_matrix([heads.evidence.terms for heads in side], bench.lexicon_size)
        for side in zip(*pairs, strict=True)
    ]
    weight, bias, tables, held_out = _fit(dense, 2 * bench.encoder.width, terms, rows, l2=_L2)
    bench.set("answer", weight=weight, bias=bias, terms=tables[0], draft_terms=tables[1])

    # No confidences were recorded. The share of an LLM's samples that agree stands in for one.
    recorded = [row.recorded for row in rows]
    yes = np.array([row.yes for row in rows], np.float32)[recorded]
    features = np.column_stack([held_out[recorded], agreements])
    bench.set_linear("claimed", linear.fit_yes_no(features, yes, np.ones_like(yes), 1.0))
