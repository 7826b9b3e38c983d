"""Serves `inclusion` and `exclusion`: the rules' answer where they have one, else a learned one."""

from collections.abc import Sequence

from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.manifests import HeadBundle
from clingate_server.heads.odds import softmax
from clingate_server.heads.state import State
from clingate_server.model.criteria.conditions import Outcome
from clingate_server.model.criteria.features import Features, Patient
from clingate_server.model.unified import Unified
from clingate_server.question import Stored
from clingate_server.reading import Estimate, Floats, Query, Tensors
from clingate_server.vetoes.legibility import in_known_script
from clingate_text import Fact

# Bundles pin this. Raise it when a change to the rules or the features would change answers.
VERSION = 1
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
# The most probability that an answer gets if only a look-alike in the record speaks for it.
_LOOK_ALIKE = 0.05


class Settings(Stored):
    version: int = VERSION
    # The records and criteria that count as like the certified ones.
    min_tokens: int
    max_tokens: int
    max_criterion_tokens: int


class Criteria:
    def __init__(self, bundle: HeadBundle, unified: Unified) -> None:
        if bundle.manifest.settings.get("version") != VERSION:
            raise BundleError(
                f"Bundle {bundle.manifest.name} was certified with another release's rules. "
                "Run `clingate train --criteria` again."
            )
        self._settings = Settings.model_validate(bundle.manifest.settings)
        self._weights, self._unified = bundle.tensors, unified

    def texts(self, query: Query) -> Sequence[Fact]:
        return [Fact(query.subject)]

    def estimate(self, state: State, queries: Sequence[Query]) -> Sequence[Estimate]:
        rows = read(self._unified, state, queries)
        return [answer(self._weights, self._settings, features) for features in rows]


def read(unified: Unified, state: State, queries: Sequence[Query]) -> list[Features]:
    patient = Patient(state, unified.encoder)
    if not state.outside and in_known_script(state.facts) and not patient.record.foreign:
        return [patient.features(query) for query in queries]
    return [patient.features(query)._replace(legible=False) for query in queries]


def answer(weights: Tensors, settings: Settings, features: Features) -> Estimate:
    question, (outcome, cited, _) = QUESTIONS[features.exclusion], features.finding
    if outcome in RULED:
        p = weights[f"{question}.ruled"][OPTIONS.index(RULED[outcome])]
    else:
        p = _learned(weights, question, features)
    if outcome not in RULED or (outcome == Outcome.MISSING and not cited):
        cited = _support(weights, features, features.touched or OPTIONS[p.argmax()] == MET)
    vouched = (
        features.legible
        and outcome not in (Outcome.CONFLICT, Outcome.UNSURE)
        and settings.min_tokens <= features.record_tokens <= settings.max_tokens
        and features.criterion_tokens <= settings.max_criterion_tokens
    )
    population = POPULATION if vouched else None
    return Estimate(p.tolist(), float(p.max()), population, supporting=cited[:_MAX_SUPPORT])


def _learned(weights: Tensors, question: str, features: Features) -> Floats:
    words = weights[f"{question}.words"][features.words].sum(0) / max(len(features.words), 1) ** 0.5
    p = softmax(
        features.numbers @ weights[f"{question}.numbers"]
        + features.meaning @ weights[f"{question}.meaning"]
        + words
        + weights[f"{question}.bias"]
    )
    if features.look_alike:
        option = OPTIONS.index(NOT_MET if features.finding.outcome == Outcome.PRESUMED else MET)
        p[option] = min(p[option], _LOOK_ALIKE * (1 - p[option]))
        p /= p.sum()
    return p


def _support(weights: Tensors, features: Features, needed: bool) -> tuple[int, ...]:
    """The facts that physicians would likely cite. If one is `needed`, at least the likeliest."""
    scores = features.facts @ weights["support.weight"] + weights["support.bias"]
    ranked = (-scores).argsort(kind="stable")[:_MAX_SUPPORT].tolist()
    return tuple(fact for fact in ranked if scores[fact] > 0 or (needed and fact == ranked[0]))
