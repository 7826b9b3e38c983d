"""From the public data to a certified bundle. It takes under a minute, and needs no torch."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from clingate_lab.criteria import clustered, examples, figures
from clingate_lab.criteria.examples import Example
from clingate_lab.criteria.figures import Prediction
from clingate_lab.criteria.fit import Featured
from clingate_server.bundles import folder as bundle
from clingate_server.bundles.manifests import Bundle, HeadBundle, HeadManifest
from clingate_server.engine.verdict import choice_of
from clingate_server.heads.criteria import answers
from clingate_server.heads.criteria.answers import INSUFFICIENT, OPTIONS, POPULATION, QUESTIONS
from clingate_server.heads.full import Full
from clingate_server.question import DEFAULT_MAX_ERROR, MAX_ERROR_GRID, Certificate, Question
from clingate_server.reading import Given, Query
from clingate_text import Fact
from clingate_tools.evaluation.certify import CONFIDENCE, NEVER, sequence

_FOLDS = 10
_UNCERTIFIED = {
    name: Question(
        name=name,
        type="choice",
        description=f"Does the record show that this {name} criterion, taken literally, holds?",
        options=OPTIONS,
        takes_subject=True,
        retrospective=True,
        when_empty=INSUFFICIENT,
    )
    for name in QUESTIONS
}


def train(data: Path, out: Path, predictions: Path | None = None) -> str:
    """Writes the bundle, and any file of out-of-fold predictions. Returns the model card."""
    annotated, written = examples.annotated(data), examples.model_labelled(data)
    stored = bundle.read(bundle.SHIPPED)
    assert isinstance(stored, Bundle)
    full = Full(stored)
    tested, extra = [*_rows(full, annotated)], [*_rows(full, written)]
    held_out = sorted(_cross_fitted(tested, extra), key=lambda each: each.example.id)
    questions = {name: _certified(name, held_out) for name in QUESTIONS}
    weights, settings = fit([*tested, *extra])
    reference = answers.reference(full.encoder, weights, settings)
    manifest = HeadManifest(
        kind="criteria",
        name="criteria",
        built_on=full.encoder.hash,
        weights_sha256=bundle.weights_hash(weights),
        questions=tuple(questions.values()),
        settings=settings.model_dump() | {"reference": list(reference)},
    )
    card = (examples.DATA / "card.md").read_text("utf-8")
    card = card.format(
        annotated=len(annotated),
        patients=len({example.patient for example in annotated}),
        written=len(written),
        folds=_FOLDS,
        read=examples.READ_PATIENTS,
        **settings.model_dump(),
        **figures.tables(held_out, questions),
    )
    bundle.write(HeadBundle(manifest, weights), card, out, source="clingate train --criteria")
    if predictions:
        lines = (_line(each, questions[each.example.question]) for each in held_out)
        predictions.write_text("".join(f"{json.dumps(line)}\n" for line in lines), "utf-8")
    return card


def _rows(full: Full, pairs: Sequence[Example]) -> Iterator[Featured]:
    for facts, group in groupby(pairs, lambda example: example.facts):
        its = list(group)
        encoded = full.encoder.encoded([*facts, *(Fact(example.criterion) for example in its)])
        queries = [
            Query(
                _UNCERTIFIED[each.question], each.criterion, encoded=[encoded[Fact(each.criterion)]]
            )
            for each in its
        ]
        state = full.state(Given(facts), encoded)
        yield from map(Featured, its, answers.read(full.encoder, state, queries))


def _cross_fitted(tested: Sequence[Featured], extra: Sequence[Featured]) -> Iterator[Prediction]:
    """Each row's served answer, from weights that were fitted without its patient."""
    patients = examples.in_hash_order(row.example.patient for row in tested)
    for fold in range(_FOLDS):
        held = patients[fold::_FOLDS]
        weights, settings = fit([*(r for r in tested if r.example.patient not in held), *extra])
        for example, features in tested:
            if example.patient in held:
                estimate = answers.answer(weights, settings, features)
                choice = choice_of(_UNCERTIFIED[example.question], estimate)
                yield Prediction(
                    example, estimate, choice, features.finding.outcome in answers.RULED
                )


def _certified(name: str, held_out: Sequence[Prediction]) -> Question:
    """Each option alone, so that easy answers cannot hide bad ones."""
    asked = [each for each in held_out if each.example.question == name]
    patients = np.array([each.example.patient for each in asked])
    wrong = np.array([each.choice != each.example.label for each in asked])
    certificates = []
    for option in OPTIONS:
        scores = np.array([each.score if each.choice == option else NEVER for each in asked])
        acting = [each for each, score in zip(asked, scores, strict=True) if score > NEVER]
        # As served, the rules give one answer one score, so they can only act on all or on none.
        by_rules = acting and all(each.ruled for each in acting)
        thresholds = [min(each.score for each in acting)] if by_rules else sequence(scores)
        certificates.append(
            Certificate(
                population=POPULATION,
                option=option,
                thresholds=clustered.certify(scores, wrong, patients, thresholds),
                confidence_level=CONFIDENCE,
                data=f"{len(asked)} TrialGPT {name} criteria, cross-fitted by patient",
                cases=len(set(patients)),
                labelled_by="physicians (Jin et al.)",
                approximate=True,
            )
        )
    return _UNCERTIFIED[name].model_copy(update={"certificates": tuple(certificates)})


def _line(prediction: Prediction, question: Question) -> dict[str, object]:
    estimate = prediction.estimate
    return {
        "id": prediction.example.id,
        "label": prediction.choice,
        "probabilities": dict(zip(OPTIONS, estimate.probabilities, strict=True)),
        "p_act": estimate.p_act,
        "in_domain": estimate.population is not None,
        "act": prediction.acts(question, DEFAULT_MAX_ERROR),
        "acts_at": [e for e in MAX_ERROR_GRID if prediction.acts(question, e)],
    }
