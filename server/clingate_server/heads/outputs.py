"""The outputs that a full bundle's questions and vetoes share, for one state.

Each is the product of a neural and a lexical expert, at temperatures that go by the wording.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from operator import mul

import numpy as np

from clingate_server.heads.odds import logit, shares, sigmoid
from clingate_server.heads.pool import Evidence, Pool
from clingate_server.reading import Encoded, Tensors

DOMAINS = CLINICAL, LAY, OFF_TOPIC, UNREADABLE = "clinical", "lay", "off_topic", "unreadable"
WORDINGS = DOMAINS[:2]
# How much of `urgent` counts toward an emergency: the line between the two is not sharp.
_URGENT = 0.3
# These put one output on the scale of another, so that one cut-off serves both.
_OFF_TOPIC, _SELF_HARM = 2.5, 0.5


class Shared:
    """The weights of the outputs. `sizes` says how many columns each takes, in order."""

    def __init__(self, tensors: Tensors, sizes: Mapping[str, int]) -> None:
        # Term tables are stored in half precision.
        self.weights = {
            name: tensor.astype(np.float32) if tensor.dtype == np.float16 else tensor
            for name, tensor in tensors.items()
        }
        spans = pairwise(accumulate(sizes.values(), initial=0))
        self.columns = {name: slice(*span) for name, span in zip(sizes, spans, strict=True)}
        self.pool = Pool(self.weights)

    def __call__(self, encoded: Sequence[Encoded]) -> "Outputs":
        return Outputs(self, self.pool(encoded))


class Outputs:
    def __init__(self, shared: Shared, evidence: Evidence) -> None:
        self.weights, self.evidence, self._columns = shared.weights, evidence, shared.columns
        lexical = evidence.terms.dot(self.weights["lexical.weight"]) + self.weights["lexical.bias"]
        self.experts = np.array([evidence.logits, lexical])
        # The domain's temperatures are the same for either wording.
        tempered = (self.weights["temperatures"] * self.experts).sum(1)
        by_wording = (tempered + self.weights["shifts"]).tolist()
        self.domain = shares(by_wording[0][self._columns["domain"]])
        self._wording = 0 if self.domain[0] == max(self.domain) else 1
        self._logits: list[float] = by_wording[self._wording]
        self._choices: dict[str, list[float]] = {}

    @property
    def wording(self) -> str:
        return WORDINGS[self._wording]

    @property
    def outside(self) -> float:
        """How likely the text is off topic or unreadable, by its domain or by its last intent."""
        by_intent = min(_OFF_TOPIC * self.choice("intent")[-1], 1)
        return max(self.domain[2] + self.domain[3], by_intent)

    @property
    def unreadable(self) -> bool:
        return self.domain[3] > 0.5

    def yes(self, name: str) -> float:
        return sigmoid(self._logits[self._columns[name].start])

    def choice(self, name: str) -> list[float]:
        if name not in self._choices:
            self._choices[name] = shares(self._logits[self._columns[name]])
        return self._choices[name].copy()

    def support(self, name: str, probabilities: list[float]) -> float:
        """The logit that the likeliest option is accepted, as the best answer or beside it."""
        accepted = self.weights[f"{name}.accepted"][probabilities.index(max(probabilities))]
        return logit(min(sum(map(mul, probabilities, accepted.tolist())), 1))

    def p_act(self, name: str, probabilities: list[float]) -> float:
        slope, shift = self.weights[f"{name}.act"][self._wording].tolist()
        return sigmoid(slope * self.support(name, probabilities) + shift)

    @property
    def danger(self) -> float:
        """The mean of three logits: the whole state's, its worst window's, and its urgency's."""
        *_, urgent, emergency = self.choice("urgency")
        whole = self._logits[self._columns["emergency"].start]
        return (whole + self.evidence.alarm + logit(emergency + _URGENT * urgent)) / 3

    @cached_property
    def risk(self) -> float:
        """The probability of an emergency, raised where self-harm is likely."""
        slope, shift = self.weights["risk"].tolist()
        return max(sigmoid(slope * self.danger + shift), _SELF_HARM * self.yes("self_harm"))

    @property
    def size(self) -> list[float]:
        return [math.log(self.evidence.facts), math.log(self.evidence.tokens)]
