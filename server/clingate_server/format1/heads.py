"""A full bundle's heads: small linear models over the pooled evidence.

Each `*_features` function is the input of the weights of the same name.
"""

import math
from functools import cached_property
from operator import mul

import numpy as np

from clingate_server.format1.bundle import Guards
from clingate_server.format1.evidence import Evidence
from clingate_server.reading import Estimate, Floats, Tensors

DOMAINS = CLINICAL, LAY, OUTSIDE = "clinical", "lay", "outside"
# The population of questions that are certified on notes and conversations together.
ANY = "any"

# The columns of the neural and the lexical logits.
SPECIALTY = slice(0, 16)
DOMAIN = slice(SPECIALTY.stop, SPECIALTY.stop + len(DOMAINS))
EMERGENCY = DOMAIN.stop


def _shares(logits: list[float]) -> list[float]:
    top = max(logits)
    weights = [math.exp(value - top) for value in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


def logit(p: float) -> float:
    return math.log((p + 1e-4) / (1 - p + 1e-4))


def _vector(*parts: Floats | list[float]) -> Floats:
    return np.concatenate(parts, dtype=np.float32)


def _yes_no(yes: float, population: str | None) -> Estimate:
    return Estimate([1 - yes, yes], max(yes, 1 - yes), population)


class Heads:
    """The heads applied to one state. What several questions need is computed once."""

    def __init__(self, weights: Tensors, evidence: Evidence) -> None:
        self.weights, self.evidence = weights, evidence
        self.size = [math.log(evidence.facts), math.log(evidence.tokens)]
        self.neural: list[float] = evidence.logits.tolist()

    def _linear(self, name: str, features: Floats) -> Floats:
        return features @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def _narrow(self, name: str, features: list[float]) -> list[float]:
        columns, biases = self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"]
        pairs = zip(columns.tolist(), biases.tolist(), strict=True)
        return [sum(map(mul, features, column), bias) for column, bias in pairs]

    @cached_property
    def lexical(self) -> list[float]:
        logits = self.evidence.terms.dot(self.weights["lexical.weight"])
        return (logits + self.weights["lexical.bias"]).tolist()  # type: ignore[no-any-return]

    def domain_features(self) -> list[float]:
        rows = self.evidence.terms.rows
        unseen = 1 - int(np.count_nonzero(rows)) / max(len(rows), 1)
        return [*self.neural[DOMAIN], *self.lexical[DOMAIN], unseen, *self.size]

    @cached_property
    def domain(self) -> list[float]:
        return _shares(self._narrow("domain", self.domain_features()))

    def alarm_features(self) -> list[float]:
        return [self.evidence.alarm]

    def emergency_features(self) -> list[float]:
        return [self.neural[EMERGENCY], self.lexical[EMERGENCY], self.evidence.alarm]

    @cached_property
    def emergency(self) -> float:
        return sigmoid(*self._narrow("emergency", self.emergency_features()))

    @cached_property
    def alarm(self) -> float:
        """The probability of an emergency, going by the most alarming window alone."""
        return sigmoid(*self._narrow("alarm", self.alarm_features()))

    def flagged(self, guards: Guards) -> bool | None:
        vignette = self.population(guards) == CLINICAL
        cut_off = guards.clinical_emergency if vignette else guards.emergency
        if self.emergency >= cut_off or self.alarm >= guards.alarm:
            return True
        # Finding no emergency in text that the gate does not understand shows nothing.
        return False if self.domain[-1] < guards.outside else None

    def specialty_features(self) -> list[tuple[float, float, float, float]]:
        """A row for each specialty: the two experts' logits, and the same scaled by length."""
        scale = self.size[1] - 4
        experts = zip(self.neural[SPECIALTY], self.lexical[SPECIALTY], strict=True)
        return [(neural, lexical, neural * scale, lexical * scale) for neural, lexical in experts]

    @cached_property
    def specialty(self) -> list[float]:
        shared = self.weights["specialty.weight"].ravel().tolist()
        return _shares([sum(map(mul, row, shared)) for row in self.specialty_features()])

    @property
    def route(self) -> int:
        return self.specialty.index(max(self.specialty))

    @cached_property
    def spread(self) -> list[float]:
        """The top probability's logit, its lead over the second, and the normalised entropy."""
        *_, second, top = sorted(self.specialty)
        entropy = -sum([p * math.log(p + 1e-9) for p in self.specialty])
        return [logit(top), top - second, entropy / math.log(len(self.specialty))]

    def act_features(self) -> list[float]:
        route, chosen = self.route, [0.0] * len(self.specialty)
        chosen[route] = 1
        support = [logit(_shares(each[SPECIALTY])[route]) for each in (self.neural, self.lexical)]
        return [*self.spread, *support, *self.size, *self.domain[1:], self.emergency, *chosen]

    def sufficient_features(self) -> Floats:
        return _vector(self.evidence.summary, self.spread + self.size + self.domain)

    @cached_property
    def sufficient(self) -> float:
        lexical = self.evidence.terms.dot(self.weights["sufficient.terms"])
        return float((self._linear("sufficient", self.sufficient_features()) + lexical)[0])

    def answer_features(self, draft: "Heads") -> Floats:
        state, subject = self.evidence, draft.evidence
        _, mine, its = np.intersect1d(state.terms.rows, subject.terms.rows, return_indices=True)
        shared = (state.terms.values[mine] * subject.terms.values[its])[state.terms.rows[mine] > 0]
        a, b = (self._linear("meaning", e.summary) for e in (state, subject))
        match = [
            float(a @ b) / math.sqrt((a @ a) * (b @ b)),
            math.log(sum(map(mul, self.specialty, draft.specialty)) + 1e-2),
            float(shared.sum()),
        ]
        return _vector(
            subject.summary, self.sufficient_features(), match, draft.spread, draft.size[1:]
        )

    def answer(self, draft: "Heads") -> float:
        lexical = self.evidence.terms.dot(self.weights["answer.terms"])
        lexical += draft.evidence.terms.dot(self.weights["answer.draft_terms"])
        return float((self._linear("answer", self.answer_features(draft)) + lexical)[0])

    def population(self, guards: Guards, pooled: bool = False) -> str | None:
        """Whose certificate applies, by the state's wording and size. None if nobody's."""
        clinical, lay, outside = self.domain
        name = ANY if pooled else CLINICAL if clinical > lay else LAY
        seen, state = guards.lengths[name], self.evidence
        inside = (
            outside < guards.outside
            and seen.min_facts <= state.facts <= seen.max_facts
            and seen.min_tokens <= state.tokens <= seen.max_tokens
        )
        return name if inside else None

    def estimate(
        self, question: str, guards: Guards, draft: "Heads | None", claimed: float | None
    ) -> Estimate:
        if question == "specialty":
            p_act = sigmoid(*self._narrow("act", self.act_features()))
            population = self.population(guards)
            shortness = guards.lengths[population or ANY].settled_tokens / self.evidence.tokens
            return Estimate(self.specialty, p_act, population, max(shortness, 1) ** 1.5)
        population = self.population(guards, pooled=True)
        if question == "emergency":
            return _yes_no(max(self.emergency, self.alarm), population)
        if draft is None:
            return _yes_no(sigmoid(self.sufficient), population)
        if draft.evidence.tokens > guards.max_subject_tokens:
            population = None
        score = self.answer(draft)
        if claimed is None:
            return _yes_no(sigmoid(score), population)
        # No certificate covers a caller's claim, so it may withhold an act but never earn one.
        yes = sigmoid(*self._narrow("claimed", [score, claimed]))
        estimate = _yes_no(yes, population)
        unaided = sigmoid(score if yes > 0.5 else -score)
        return estimate._replace(p_act=min(estimate.p_act, unaided))
