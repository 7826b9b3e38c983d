"""Fits the heads behind `specialty`, the emergency check and the domain check.

The lexical experts learn from `train`. The encoder has seen those cases, so everything that
weighs one expert against another, or states a probability, learns from `select`.
"""

import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression

from clingate_server.evaluation.cases import Case
from clingate_server.model.heads import DOMAINS, OUTSIDE, Heads
from clingate_server.model.reading import Floats
from clingate_server.training import linear
from clingate_server.training.corpus import EXAMS, Example
from clingate_server.training.labels import SPECIALTIES
from clingate_server.training.objectives import Objective
from clingate_server.training.workbench import Workbench

# Retellings repeat a case that is already there, and names of diseases are not cases.
_WEIGHTS = {"s-medqa": 2.0, "atomic": 0.2, "interview": 0.15, "summary": 0.2, "icd10": 0.1}
_WEIGHTS |= {
    "findings": 0.5,
    "medmcqa": 0.3,
    "red_flags": 0.5,
    "turns": 0.3,
    "framed": 0.3,
    "sentence": 0.3,
}
_PREFIX_WEIGHT = 0.3
_L2 = 0.05
_WHOLE_CASES = (*EXAMS, "trec", "medxpertqa", "vignettes", "complaints")


def _floats(values: ArrayLike) -> Floats:
    return np.array(values, np.float32)


def fit_lexical(
    bench: Workbench, train: Sequence[Example], objective: Objective, rng: random.Random
) -> None:
    rows = [(example, _WEIGHTS.get(example.source, 1.0)) for example in train]
    rows += [
        (example.prefix(rng.randint(1, len(example.facts) - 1)), weight * _PREFIX_WEIGHT)
        for example, weight in rows
        if len(example.facts) > 2
    ]
    terms = [bench.heads(example.facts).evidence.terms for example, _ in rows]
    features = linear.term_matrix(terms, bench.lexicon_size)
    weights = _floats([weight for _, weight in rows])

    def fit(targets: list[Floats | None], l2: float) -> tuple[Floats, Floats]:
        known = {row: target for row, target in enumerate(targets) if target is not None}
        kept, values = list(known), _floats(list(known.values()))
        return linear.fit_options(features[kept], values, weights[kept], l2, objective)

    domains = dict(zip(DOMAINS, np.eye(len(DOMAINS), dtype=np.float32), strict=True))
    specialty = fit([example.specialty for example, _ in rows], _L2)
    domain = fit([domains.get(example.domain or "") for example, _ in rows], _L2)
    sides = fit(
        [None if e.emergency is None else _floats([1 - e.emergency, e.emergency]) for e, _ in rows],
        _L2 * 4,
    )
    weight, bias = (
        np.concatenate([a, b, np.diff(c)], -1)
        for a, b, c in zip(specialty, domain, sides, strict=True)
    )
    bench.set("lexical", weight=weight.astype(np.float16), bias=bias)


def fit_checks(bench: Workbench, select: Sequence[Example]) -> None:
    """The domain head and the two emergency heads."""
    rows = [example for example in select if example.domain]
    rows += [e.prefix(n) for e in rows if e.domain != OUTSIDE for n in (1, 2) if n < len(e.facts)]
    features = _floats([bench.heads(example.facts).domain_features() for example in rows])
    domain = LogisticRegression(class_weight="balanced", max_iter=1000)
    domain.fit(features, [DOMAINS.index(example.domain or "") for example in rows])
    bench.set_linear("domain", (_floats(domain.coef_.T), _floats(domain.intercept_)))

    # Framed sentences share their symptoms with `train`, so they would flatter the encoder.
    rows = [e for e in select if e.emergency is not None and e.domain != OUTSIDE]
    rows = [example for example in rows if example.source != "framed"]
    states = [bench.heads(example.facts) for example in rows]
    yes = _floats([example.emergency or 0.0 for example in rows])
    for head, read in (("emergency", Heads.emergency_features), ("alarm", Heads.alarm_features)):
        features = _floats([read(state) for state in states])
        bench.set_linear(head, linear.fit_yes_no(features, yes, np.ones_like(yes), 1.0))


def fit_specialty(bench: Workbench, select: Sequence[Example], public: Sequence[Case]) -> None:
    """The experts' temperatures, and the act head. `public` are the cases with public labels."""
    states: list[Heads] = []
    right, weights, ours = [], [], []

    def add(example: Example, weight: float, model_labelled: bool) -> None:
        assert example.specialty is not None
        count = len(example.facts)
        # Half of a case's weight is on the whole of it, and half is spread over its prefixes.
        for length in range(1, count + 1):
            states.append(bench.heads(example.facts[:length]))
            right.append(example.specialty)
            weights.append(weight * (1 / count + (length == count)) / 2)
            ours.append(model_labelled)

    for case in public:
        facts, options = case.states[-1][:2]
        target = _floats([float(name in options) for name in SPECIALTIES])
        add(Example(source="", split="", facts=list(facts), specialty=target), 1.0, False)
    labelled = [e for e in select if e.specialty is not None and e.source != "s-medqa"]
    for example in labelled:
        if example.source in _WHOLE_CASES:
            add(example, 0.5, True)

    features = _floats([state.specialty_features() for state in states])
    targets = _floats([target / target.sum() for target in right])
    shared = linear.fit_shared(features, targets, _floats(weights))
    bench.set_linear("specialty", (shared, np.zeros(1, np.float32)))

    correct = _floats([t[state.route] for state, t in zip(states, right, strict=True)])
    # One extra column absorbs how our labels differ from the public ones. It is 0 when serving.
    features = np.column_stack([[state.act_features() for state in states], ours])
    weight, bias = linear.fit_yes_no(features, correct, _floats(weights), 3.0)
    bench.set_linear("act", (weight[:-1], bias))
