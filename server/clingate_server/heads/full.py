"""The questions of a full bundle. One pooling of the facts answers them all."""

from collections.abc import Mapping, Sequence

import numpy as np

from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.manifests import Bundle
from clingate_server.encoder.encoder import Encoder
from clingate_server.encoder.memo import Memo
from clingate_server.heads import grades
from clingate_server.heads.outputs import CLINICAL, Outputs, Shared
from clingate_server.heads.state import State
from clingate_server.question import Question
from clingate_server.reading import Emergency, Encoded, Estimate, Given, Query
from clingate_server.vetoes import domain
from clingate_server.vetoes.requests import TwoRequests
from clingate_text import Fact

# Processors round floats differently, which can move an int8 activation by a step.
_REFERENCE_TOLERANCE = 0.05
_EMERGENCY = "emergency"


def answerable(bundle: Bundle) -> dict[str, tuple[int, bool]]:
    """Of each question that it can answer: how many options, and whether it takes a subject."""
    choices = {
        name: (columns, False)
        for name, columns in bundle.manifest.outputs.items()
        if {f"{name}.accepted", f"{name}.act"} <= bundle.tensors.keys()
    }
    return choices | {_EMERGENCY: (2, False), "sufficient": (2, False), "answer_ok": (2, True)}


class Full:
    def __init__(self, bundle: Bundle, threads: int = 1, device: str = "cpu") -> None:
        self.manifest, self.hash = bundle.manifest, bundle.hash
        self.encoder = Encoder(bundle.encoder, threads, device)
        self.shared = Shared(bundle.tensors, self.manifest.outputs)
        self.memo = Memo(self.encoder)
        self._cut_offs = self.manifest.cut_offs
        intents = next(q.options for q in self.manifest.questions if q.name == "intent")
        self._two_requests = TwoRequests(intents, self._cut_offs.two_requests)
        for text, expected in self.manifest.references.items():
            drift = np.abs(np.subtract(self.reference(text), expected)).max()
            if not drift <= _REFERENCE_TOLERANCE:
                raise BundleError(
                    f"Bundle {self.manifest.name} does not reproduce its reference outputs on this "
                    f"runtime (off by {drift:.3f}), so its certificates would not hold."
                )

    def reference(self, text: str) -> list[float]:
        outputs = self.shared(list(self.encoder.encoded(self.encoder.split(text)).values()))
        return [outputs.risk, *outputs.choice("specialty")]

    def state(self, given: Given, encoded: Mapping[Fact, Encoded]) -> State:
        its = [encoded[fact] for fact in given.facts]
        outputs = self.shared(its)
        outside = outputs.outside >= self._cut_offs.outside
        read = {0: outputs} if len(its) == 1 else {}

        def alone(index: int) -> Outputs:
            if index not in read:
                read[index] = self.shared([its[index]])
            return read[index]

        longest = given.longest_turn
        return State(given.facts, its, outputs, alone, outside, given.turns, given.as_of, longest)

    def texts(self, query: Query) -> list[Fact]:
        return [Fact(query.subject)] if query.subject else []

    def estimate(self, state: State, queries: Sequence[Query]) -> list[Estimate]:
        return [self._estimate(state, query) for query in queries]

    def _estimate(self, state: State, query: Query) -> Estimate:
        name, outputs, cut_offs = query.question.name, state.outputs, self._cut_offs
        if name == _EMERGENCY:
            return grades.yes_no(outputs.risk, domain.ANY)
        if name == "sufficient":
            population = domain.of_evidence(state, cut_offs)
            turns = state.turns if population == domain.INTERVIEW else None
            return grades.sufficient(outputs, turns, population)
        if name == "answer_ok":
            draft = self.shared(query.encoded)
            fits = draft.evidence.tokens <= cut_offs.max_subject_tokens
            population = domain.of_diagnosis(state, cut_offs) if fits else None
            claimed = query.claimed_confidence
            graded = grades.answer_ok(outputs, draft, self.encoder, claimed, population)
            # Too few drafts on a whole note are rejected for that to have a bound.
            note = outputs.wording == CLINICAL and len(state.facts) > 1
            rejected = graded.probabilities[0] >= 0.5
            return graded._replace(population=None) if note and rejected else graded
        probabilities = outputs.choice(name)
        population = domain.of_choice(query.question, state, cut_offs)
        if population and self._two_requests(state):
            population = None
        settled = cut_offs.lengths[population].settled_tokens if population else 0
        caution = max(settled / outputs.evidence.tokens, 1) ** 1.5
        return Estimate(probabilities, outputs.p_act(name, probabilities), population, caution)

    def agreeing(self, question: Question, estimate: Estimate, emergency: Emergency) -> Estimate:
        """An answer that speaks of an emergency says so whenever the check flags one."""
        flagged = bool(emergency.flagged)
        if question.name == _EMERGENCY:
            return grades.yes_no((flagged + min(emergency.risk, 0.999)) / 2, estimate.population)
        if flagged and question.options[-1] == _EMERGENCY:
            *lower, top = (p / 2 for p in estimate.probabilities)
            return estimate._replace(probabilities=[*lower, top + 0.5], p_act=top + 0.5)
        return estimate
