"""Learn-then-Test: thresholds whose error among acts is bounded with high probability.

Thresholds are tested in an order fixed beforehand, strictest first.
Testing stops at the first that fails, so the chance of any false claim is 1 - CONFIDENCE.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from clingate_server.question import MAX_ERROR_GRID, Threshold

CONFIDENCE = 0.90
_COVERAGE_STEP = 0.02
_HARDLY_ANY = 0.01
NEVER = -1.0


class Count(NamedTuple):
    acts: int
    wrong: int

    def p_value(self, max_error: float) -> float:
        """The chance of so few wrong acts, if their true share were max_error."""
        return float(binom.cdf(self.wrong, self.acts, max_error))


class Trials(NamedTuple):
    """A row for each case, and a column for each of its states as the evidence grows.

    `p_act` is NEVER where a state cannot act. Rows end together: shorter cases are padded in front.
    """

    p_act: NDArray[np.float64]
    wrong: NDArray[np.bool_]

    @classmethod
    def of(cls, cases: Sequence[Sequence[tuple[float, bool]]]) -> Self:
        width = max(map(len, cases), default=1)
        table = np.array([[(NEVER, False)] * (width - len(case)) + list(case) for case in cases])
        table = table.reshape(len(cases), width, 2)
        return cls(table[..., 0], table[..., 1].astype(np.bool_))

    def whole(self, threshold: float) -> Count:
        """Acts on each case's last state."""
        acts = self.p_act[:, -1] >= threshold
        return Count(int(acts.sum()), int(self.wrong[acts, -1].sum()))

    def first(self, threshold: float) -> Count:
        """Each case's first act: what an agent gets if it asks every turn and stops on act."""
        acts = self.p_act >= threshold
        cases = np.flatnonzero(acts.any(1))
        return Count(len(cases), int(self.wrong[cases, acts[cases].argmax(1)].sum()))

    def last(self, threshold: float) -> Count:
        """Each case's act on the most evidence, whether or not that is its last state."""
        return Trials(self.p_act[:, ::-1], self.wrong[:, ::-1]).first(threshold)

    def ever(self, threshold: float) -> Count:
        """The cases with an act. One is wrong if any of its acts is."""
        acts = self.p_act >= threshold
        return Count(int(acts.any(1).sum()), int((acts & self.wrong).any(1).sum()))

    def claims(self, threshold: float, on_last_act: bool = False) -> list[Count]:
        """The counts that must each pass their test: first acts, and whole cases.

        `on_last_act` is for answers such as "not enough evidence", which stop as a case grows. It
        adds last acts, and waives whole cases while hardly any of them is acted on.
        """
        first, whole = self.first(threshold), self.whole(threshold)
        if not on_last_act:
            return [first, whole]
        waived = whole.acts <= _HARDLY_ANY * len(self.p_act)
        return [first, *([] if waived else [whole]), self.last(threshold)]


def sequence(scores: NDArray[np.float64], first_coverage: float = 0.20) -> list[float]:
    """Thresholds to test, from one score for each case that will not be used to certify.

    If the first acts on too few cases, its test fails even when the bound holds. If on too many,
    the bound does not hold. Either way nothing is certified.
    """
    ranked = np.sort(scores[scores > NEVER])[::-1]
    start = min(first_coverage * len(scores), len(ranked) / 2)
    ranks = np.arange(start, len(ranked), max(_COVERAGE_STEP * len(scores), 1)).astype(int)
    return list(dict.fromkeys(ranked[ranks].tolist()))


def loosest(
    count: int,
    passes: Callable[[int, float], bool],
    starts: Mapping[int, float] | None = None,
    held: int = -1,
) -> int:
    """The index of the last of `count` thresholds to be certified, or -1.

    Args:
        passes: The test of one index, given the chance of a false claim that it may take.
        starts: The share of that chance that testing gains at each index. A failure spends all
            that it has. By default all is at the first.
        held: The last index that is known to hold already.
    """
    starts, level = starts or {0: 1}, 0.0
    for index in range(count):
        level += starts.get(index, 0) * (1 - CONFIDENCE)
        if level and index > held:
            if passes(index, level):
                held = index
            else:
                level = 0.0
    return held


def binomial(claims: Sequence[Sequence[Count]], max_error: float, index: int, level: float) -> bool:
    """The exact test. Every claim must hold, so requiring all to pass needs no correction."""
    return max(count.p_value(max_error) for count in claims[index]) <= level


def certify(
    trials: Trials,
    thresholds: Sequence[float],
    *,
    claimed: Callable[[Trials, float], list[Count]] = Trials.claims,
    doubt: float = math.inf,
) -> dict[float, Threshold]:
    """The loosest certified threshold at each max_error. Finding none is a normal result.

    A threshold must pass on each count that is `claimed` for it. The last gives its coverage.

    The bound is on an average, so easy cases could pay for guesses. `doubt` stops the search at
    answers whose own chance of being wrong is that many times max_error.
    """
    claims = [claimed(trials, threshold) for threshold in thresholds]

    def passes(max_error: float, index: int, level: float) -> bool:
        doubtful = index and 1 - thresholds[index] > doubt * max_error
        return not doubtful and binomial(claims, max_error, index, level)

    return {
        max_error: Threshold(
            p_act=thresholds[index], coverage=round(claims[index][-1].acts / len(trials.p_act), 4)
        )
        for max_error in MAX_ERROR_GRID
        if (index := loosest(len(claims), partial(passes, max_error))) >= 0
    }
