"""Fits and certifies a question by cross-fitting: every case trains, and every case certifies."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clingate_server.bundles.folder import weights_hash
from clingate_server.bundles.manifests import HeadBundle, HeadManifest
from clingate_server.engine.model import Model
from clingate_server.heads.fitted.served import reference
from clingate_server.heads.fitted.settings import VERSION, Settings, Words
from clingate_server.reading import Reading
from clingate_tools.evaluation.cases import Case, read
from clingate_tools.fitting import mixture
from clingate_tools.fitting.certificates import Findings, issue
from clingate_tools.fitting.crossfit import CHUNK, HeldOut, Track, cross_fit
from clingate_tools.fitting.examples import RARE, Examples, Run, by_case, to_certify

MIN_CASES = 20
_SUBJECTS = 30
# Copied into each bundle, so that a change here alters only the bundles fitted afterwards.
_FIXED = json.loads(Path(__file__).with_name("fixed.json").read_bytes())


class Result(NamedTuple):
    bundle: HeadBundle
    findings: Findings
    # False if the labels could not be told from random ones, and so nothing was certified.
    learned: bool = True
    # The same findings without the vetoes for a waiting patient, where they ran.
    retrospective: Findings | None = None
    # What a fitted question was certified on, so that another model can be put to the same test.
    held_out: tuple[HeldOut, list[Reading]] | None = None


def _quietly(items: Sequence[Any], _: str) -> Iterable[Any]:
    return items


def recertify(model: Model, examples: Examples, seed: int = 0, track: Track = _quietly) -> Result:
    """New certificates for a question that is served, whose weights stay as they are."""
    question = examples.question
    # Of a case's subjects, each certificate counts one that it would govern.
    each = _SUBJECTS if question.takes_subject else 1
    (_, cases), readings = _cases(examples, np.random.default_rng(seed), each), []
    for start in track(range(0, len(cases), CHUNK), "Reading cases"):
        states = [state for case in cases[start : start + CHUNK] for state in case.states]
        readings += read(model, question, states)
    findings = issue(examples, question, cases, readings)
    manifest = HeadManifest(
        kind="recertified",
        name=f"{question.name}-recertified",
        built_on=model.catalogue.weights_of[question.name],
        weights_sha256=weights_hash({}),
        questions=(findings.question,),
    )
    return Result(HeadBundle(manifest, {}), findings)


def fit(model: Model, examples: Examples, seed: int = 0, track: Track = _quietly) -> Result:
    rng = np.random.default_rng(seed)
    runs, certified = _cases(examples, rng)
    cases = [[state for run in its for state in run.states] for its in runs]
    counts = Counter(chain(*({label for state in its for label in state.right} for its in cases)))
    if sum(count >= RARE for count in counts.values()) < 2:
        raise ValueError(
            f"Under two labels have {RARE} cases each, so there is nothing to learn yet. "
            "Check the labels, or collect more of the rare ones."
        )
    rare = tuple(option for option in examples.question.options if counts[option] < RARE)
    question = examples.question.model_copy(update={"never_acts": rare})
    named = Counter(tuple(sorted(case.states[-1].numbers)) for case in certified)
    numbers = named.most_common(1)[0][0]

    words = Words.model_validate(_FIXED["words"])
    experts, held = cross_fit(model, question, words, numbers, cases, certified, rng, track)
    allowed = mixture.allowed_by(examples, held)
    tensors, estimates = mixture.head_for(examples, held, numbers, allowed)
    readings = held.readings(estimates, question.retrospective)
    findings, unchecked = issue(examples, question, held.cases, readings), None
    # A cheap path that is nearly always right deserves a certificate, whatever the text says.
    learned = examples.about_cheap_path or mixture.learned(held, tensors)
    if not learned:
        findings = findings._replace(question=question, levels={})
    elif not question.retrospective:
        retrospective = question.model_copy(update={"retrospective": True})
        unchecked = issue(examples, retrospective, held.cases, held.readings(estimates, True))
    tensors |= experts
    settings = Settings(
        features=VERSION, numbers=numbers, words=words, allowed=allowed, references={}
    )
    references = {
        text: reference(text, question.takes_subject, model.encoder, settings, tensors)
        for text in _FIXED["references"]
    }
    manifest = HeadManifest(
        kind="fitted",
        name=question.name,
        built_on=model.encoder.hash,
        weights_sha256=weights_hash(tensors),
        questions=(findings.question,),
        settings=settings.model_copy(update={"references": references}).model_dump(mode="json"),
    )
    return Result(HeadBundle(manifest, tensors), findings, learned, unchecked, (held, readings))


def _cases(
    examples: Examples, rng: np.random.Generator, each: int = 1
) -> tuple[list[list[Run]], list[Case]]:
    cases = by_case(examples.runs)
    certified = to_certify(cases, rng, each)
    if (count := len({case.id for case in certified})) < MIN_CASES:
        raise ValueError(
            f"Only {count} cases can certify, and {MIN_CASES} are needed to start. Copies "
            "of a text, and rows of one case, count once; of a log, only shadow and random "
            "records count. Collect about 200 more."
        )
    return cases, certified
