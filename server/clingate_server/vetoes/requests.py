"""Finds a message that makes two requests, which no one answer would serve."""

from collections.abc import Sequence

from clingate_server.heads.outputs import CLINICAL, Outputs
from clingate_server.heads.state import State
from clingate_server.vetoes import clauses

# Kinds of request, as intents. A refill often reads as a question about its medicine too.
_KINDS = (["symptom"], ["medication", "refill"], ["results"], ["appointment"], ["admin"])
# The probability that a second kind must have, in the whole message or in one fact.
_IN_MESSAGE, _IN_FACT = 0.03, 0.5


class TwoRequests:
    """The network's own output goes by tone as well, so a second intent must bear it out."""

    def __init__(self, intents: Sequence[str], cut_off: float) -> None:
        self._cut_off = cut_off
        self._kinds = [[intents.index(name) for name in kind] for kind in _KINDS]

    def __call__(self, state: State) -> bool:
        outputs = state.outputs
        if outputs.wording == CLINICAL or outputs.yes("two_requests") < self._cut_off:
            return False
        return clauses.several(state.facts) and (
            self._second([outputs]) >= _IN_MESSAGE
            or self._second([*map(state.alone, range(len(state.facts)))]) >= _IN_FACT
        )

    def _second(self, readings: Sequence[Outputs]) -> float:
        shares = [each.choice("intent") for each in readings]
        return sorted(max(sum(p[i] for i in kind) for p in shares) for kind in self._kinds)[-2]
