"""Serves `inclusion` and `exclusion`: the rules' answer where they have one, else a learned one."""

import logging
from collections.abc import Sequence

import numpy as np
from pydantic import ValidationError

from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.manifests import HeadBundle
from clingate_server.encoder.encoder import Encoder
from clingate_server.heads.criteria import learned, seal
from clingate_server.heads.criteria.conditions import Outcome
from clingate_server.heads.criteria.features import Features, Patient
from clingate_server.heads.state import State
from clingate_server.question import Stored
from clingate_server.reading import Estimate, Floats, Query, Tensors
from clingate_server.vetoes.legibility import in_known_script
from clingate_text import Fact

_log = logging.getLogger(__name__)

# Bundles pin this. Raise it when their weights would no longer fit the features.
VERSION = 3
QUESTIONS = ("inclusion", "exclusion")
OPTIONS = MET, NOT_MET, INSUFFICIENT, NOT_APPLICABLE = (
    "met",
    "not_met",
    "insufficient",
    "not_applicable",
)
POPULATION = "notes"
RULED = {
    Outcome.MET: MET,
    Outcome.NOT_MET: NOT_MET,
    Outcome.MISSING: INSUFFICIENT,
    Outcome.CONFLICT: INSUFFICIENT,
    Outcome.NOT_APPLICABLE: NOT_APPLICABLE,
}
_MAX_SUPPORT = 6
# The most probability that an answer gets if only a look-alike, or silence, speaks for it.
_LOOK_ALIKE = 0.05
# Processors round floats differently, which can move an int8 activation by a step.
_REFERENCE_TOLERANCE = 0.05


class Settings(Stored):
    version: int = VERSION
    # The records and criteria that count as like the certified ones.
    min_tokens: int
    max_tokens: int
    # A shorter record's silence says too little.
    min_silent_tokens: int
    max_criterion_tokens: int
    rules_sha256: str
    # What `reference` gave when the bundle was certified.
    reference: tuple[float, ...] = ()


class Criteria:
    def __init__(self, bundle: HeadBundle, encoder: Encoder) -> None:
        name, stored = bundle.manifest.name, bundle.manifest.settings
        try:
            self._settings = settings = Settings.model_validate(stored)
        except ValidationError:
            stored = {}
        if stored.get("version") != VERSION:
            raise BundleError(
                f"Bundle {name} was fitted with another release's rules. "
                "Run `clingate train --criteria` again."
            )
        self._weights, self._encoder = bundle.tensors, encoder
        found = reference(self._encoder, self._weights, settings)
        self._population = POPULATION
        if not (
            settings.rules_sha256 == seal.rules_hash()
            and len(found) == len(settings.reference)
            and np.allclose(found, settings.reference, 0, _REFERENCE_TOLERANCE)
        ):
            # No certificate, the bundle's own or one made for it later, is for this population.
            self._population = f"{POPULATION}-{seal.rules_hash()[:8]}"
            _log.warning(
                "Bundle %s was certified with other rules or word lists, so its answers escalate "
                "as UNCERTIFIED. Run `clingate train --criteria` again.",
                name,
            )

    def texts(self, query: Query) -> Sequence[Fact]:
        return [Fact(query.subject)]

    def estimate(self, state: State, queries: Sequence[Query]) -> Sequence[Estimate]:
        rows = read(self._encoder, state, queries)
        answers = (answer(self._weights, self._settings, features) for features in rows)
        return [each._replace(population=each.population and self._population) for each in answers]


def read(encoder: Encoder, state: State, queries: Sequence[Query]) -> list[Features]:
    patient = Patient(state.facts, state.encoded, state.as_of, encoder)
    rows = [
        patient.features(query.subject, query.question.name == "exclusion", query.encoded[0])
        for query in queries
    ]
    if not state.outside and in_known_script(state.facts) and not patient.record.foreign:
        return rows
    return [row._replace(legible=False) for row in rows]


def reference(encoder: Encoder, weights: Tensors, settings: Settings) -> list[float]:
    """The probabilities of some fixed answers, and whether each may act."""
    facts, criteria = encoder.split(seal.RECORD), [Fact(text) for text in seal.CRITERIA]
    encoded = encoder.encoded([*facts, *criteria])
    patient = Patient(facts, [encoded[fact] for fact in facts], seal.AS_OF, encoder)
    rows = [patient.features(criterion.text, False, encoded[criterion]) for criterion in criteria]
    answers = [(answer(weights, settings, row), row.legible) for row in rows]
    return [round(float(p), 3) for each, legible in answers for p in (*each.probabilities, legible)]


def answer(weights: Tensors, settings: Settings, features: Features) -> Estimate:
    question, outcome = QUESTIONS[features.exclusion], features.finding.outcome
    if outcome in RULED:
        p = weights[f"{question}.ruled"][OPTIONS.index(RULED[outcome])]
    else:
        p = _learned(weights, question, features)
    choice, p_act = OPTIONS[p.argmax()], p.max()
    if outcome == Outcome.MISSING:
        # A reader may infer what is missing: that a pensioner is an adult.
        p_act = _learned(weights, question, features)[OPTIONS.index(INSUFFICIENT)]
    read = outcome in RULED and outcome != Outcome.MISSING
    shortest = settings.min_tokens if read else settings.min_silent_tokens
    vouched = (
        features.legible
        and outcome not in (Outcome.CONFLICT, Outcome.UNSURE)
        # The learned head can point to no statement that it has read in full.
        and (outcome in RULED or choice != MET)
        and shortest <= features.record_tokens <= settings.max_tokens
        and features.criterion_tokens <= settings.max_criterion_tokens
    )
    cited = _support(weights, features, choice)[:_MAX_SUPPORT]
    return Estimate(p.tolist(), float(p_act), POPULATION if vouched else None, supporting=cited)


def _learned(weights: Tensors, question: str, features: Features) -> Floats:
    p = learned.probabilities(weights, question, features)
    if features.look_alike or features.unknowable:
        presumed = features.finding.outcome == Outcome.PRESUMED and not features.unknowable
        option = OPTIONS.index(NOT_MET if presumed else MET)
        p[option] = min(p[option], _LOOK_ALIKE * (1 - p[option]))
        p /= p.sum()
    return p


def _support(weights: Tensors, features: Features, choice: str) -> Sequence[int]:
    """The facts that the rules read, or else those that bear on the subject, likeliest first."""
    outcome, cited = features.finding[:2]
    if features.unknowable:
        return ()
    if outcome in RULED and (cited or outcome != Outcome.MISSING):
        return cited
    scores = features.facts @ weights["support.weight"] + weights["support.bias"]
    found = set(features.relevant)
    if outcome == Outcome.UNSURE:
        found.update(cited)
    # A `met` that no fact states was inferred from what is related.
    if choice == MET and outcome != Outcome.PRESUMED:
        found = found or set(features.related) or {int(scores.argmax())}
    ranked = sorted(found, key=lambda fact: (-scores[fact], fact))
    return [fact for fact in ranked if scores[fact] > 0] or ranked[:1]
