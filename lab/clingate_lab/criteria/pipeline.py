"""From the public data to a certified bundle. It takes a minute or two, and needs no torch."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from clingate_lab.criteria import clustered, examples, figures, fit, pairs, real_figures
from clingate_lab.criteria.examples import Example
from clingate_lab.criteria.fit import Featured
from clingate_lab.criteria.predictions import Prediction
from clingate_server.bundles import folder as bundle
from clingate_server.bundles.manifests import Bundle, HeadBundle, HeadManifest
from clingate_server.engine.verdict import choice_of
from clingate_server.heads.criteria import answers, learned
from clingate_server.heads.criteria.answers import (
    INSUFFICIENT,
    OPTIONS,
    POPULATION,
    QUESTIONS,
    Settings,
)
from clingate_server.heads.criteria.features import wording
from clingate_server.heads.full import Full
from clingate_server.question import DEFAULT_MAX_ERROR, MAX_ERROR_GRID, Certificate, Question
from clingate_server.reading import Given, Query, Tensors
from clingate_text import Fact
from clingate_tools.evaluation.certify import CONFIDENCE, NEVER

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
    labelled = [*examples.annotated(data), *examples.written(data), *pairs.labelled(data)]
    silences = pairs.silences(data)
    stored = bundle.read(bundle.SHIPPED)
    assert isinstance(stored, Bundle)
    full = Full(stored)
    splits: dict[str, list[Featured]] = {}
    for row in _rows(full, [each for each in labelled if each.split != "select"]):
        splits.setdefault(row.example.split, []).append(row)
    base, settings = _silence(full, silences), fit.settings(splits["certify"])
    extra = [*splits["written"], *splits["train"]]
    weights = fit.fit([*splits["annotated"], *extra], base)
    certifying, test = (_predicted(splits[name], weights, settings) for name in ("certify", "test"))
    questions = {name: _certified(name, certifying) for name in QUESTIONS}
    held_out = sorted(
        _cross_fitted(splits["annotated"], extra, base, settings), key=lambda each: each.example.id
    )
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
        silences=len(silences),
        folds=_FOLDS,
        read=examples.READ_PATIENTS,
        **settings.model_dump(),
        **real_figures.tables(labelled, test, questions),
        **figures.tables(held_out, questions),
    )
    bundle.write(HeadBundle(manifest, weights), card, out, source="clingate train --criteria")
    if predictions:
        lines = (_line(each, questions) for each in held_out)
        predictions.write_text("".join(f"{json.dumps(line)}\n" for line in lines), "utf-8")
    return card


def _rows(full: Full, labelled: Sequence[Example]) -> Iterator[Featured]:
    for facts, group in groupby(labelled, lambda example: example.facts):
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


def _silence(full: Full, silences: Sequence[pairs.Silence]) -> Tensors:
    questions, criteria, labels = zip(*silences, strict=True)
    encoded = full.encoder.encoded(map(Fact, criteria))
    inputs = [
        learned.of_criterion(
            wording(criterion, question == "exclusion"),
            full.encoder.meanings(encoded[Fact(criterion)].vector.mean(0)),
        )
        for question, criterion in zip(questions, criteria, strict=True)
    ]
    return fit.silence(questions, inputs, labels)


def _predicted(rows: Iterable[Featured], weights: Tensors, settings: Settings) -> list[Prediction]:
    return [
        Prediction(
            example,
            estimate := answers.answer(weights, settings, features),
            choice_of(_UNCERTIFIED[example.question], estimate),
            features.finding.outcome in answers.RULED,
        )
        for example, features in rows
    ]


def _cross_fitted(
    tested: Sequence[Featured], extra: Sequence[Featured], base: Tensors, settings: Settings
) -> Iterator[Prediction]:
    """Each row's served answer, from weights that were fitted without its patient."""
    patients = examples.in_hash_order(row.example.patient for row in tested)
    for fold in range(_FOLDS):
        held = patients[fold::_FOLDS]
        weights = fit.fit([*(r for r in tested if r.example.patient not in held), *extra], base)
        yield from _predicted((r for r in tested if r.example.patient in held), weights, settings)


def _certified(name: str, certifying: Sequence[Prediction]) -> Question:
    """Each option alone, so that easy answers cannot hide bad ones."""
    asked = [each for each in certifying if each.example.question == name]
    patients, trials = np.array([(each.example.patient, each.example.trial) for each in asked]).T
    wrong = np.array([not each.right for each in asked])
    certificates = (
        Certificate(
            population=POPULATION,
            option=option,
            thresholds=clustered.certify(
                np.array([each.score if each.choice == option else NEVER for each in asked]),
                wrong,
                patients,
                trials,
            ),
            confidence_level=CONFIDENCE,
            data=f"{len(asked):,} {name} criteria of {len(set(trials))} trials, on clinic notes",
            cases=len(set(patients)),
            labelled_by="a model",
            approximate=True,
        )
        for option in OPTIONS
    )
    return _UNCERTIFIED[name].model_copy(update={"certificates": tuple(certificates)})


def _line(prediction: Prediction, questions: Mapping[str, Question]) -> dict[str, object]:
    estimate = prediction.estimate
    return {
        "id": prediction.example.id,
        "label": prediction.choice,
        "probabilities": dict(zip(OPTIONS, estimate.probabilities, strict=True)),
        "p_act": estimate.p_act,
        "in_domain": estimate.population is not None,
        "act": prediction.acts(questions, DEFAULT_MAX_ERROR),
        "acts_at": [e for e in MAX_ERROR_GRID if prediction.acts(questions, e)],
    }
