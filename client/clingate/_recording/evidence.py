"""A test that audits disagree more often than a bound allows, which may be read after each one.

Every audit opens a small bet that the rate of disagreement has risen from here on. The stakes add
up to 1, and no bet gains on average while the rate is within the bound. So by Ville's inequality
their worth ever reaches 1 / FALSE_ALARM with probability at most FALSE_ALARM. New bets keep the
test quick after a long sound run, which would have ruined a single one.
"""

import math

FALSE_ALARM = 0.01
# The rates that are bet on, as multiples of the bound's odds.
_RISES = (1.5, 2.5, 5.0, 20.0)


class Evidence:
    def __init__(self, bound: float, false_alarm: float = FALSE_ALARM) -> None:
        self._bound, self._enough = bound, 1 / false_alarm
        self._bets = [0.0] * len(_RISES)
        self._seen = 0
        # The run of latest audits that is most at odds with the bound, for a message to cite.
        self.audits = self.disagreements = 0

    @property
    def broken(self) -> bool:
        return sum(self._bets) / len(_RISES) >= self._enough

    def add(self, agreed: bool) -> None:
        stake = _unstaked(self._seen) - _unstaked(self._seen + 1)
        self._seen += 1
        self._bets = [
            (bet + stake) * (1 if agreed else rise) / (1 + self._bound * (rise - 1))
            for bet, rise in zip(self._bets, _RISES, strict=True)
        ]
        self.audits += 1
        self.disagreements += not agreed
        if self.disagreements <= self._bound * self.audits:
            self.audits = self.disagreements = 0


def _unstaked(audits: int) -> float:
    """It falls slowly from 1 to 0, so that something is left to bet on a late change."""
    return 1 / math.log(math.e + audits)
