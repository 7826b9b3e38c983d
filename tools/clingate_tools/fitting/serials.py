"""Serial numbers grow, so tomorrow's cases would be longer and stranger than any fitted one."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from clingate_text import Fact
from clingate_tools.evaluation.cases import State

_NUMBER = re.compile(r"\d+")
_MORE_DIGITS = 3


def renumbered(states: Sequence[State]) -> list[State]:
    """The states with other serial numbers, if most have a number that is theirs alone."""
    found = [{n for fact in state.facts for n in _NUMBER.findall(fact.text)} for state in states]
    serials = {number for number, count in Counter(chain(*found)).items() if count == 1}
    if 2 * sum(not serials.isdisjoint(numbers) for numbers in found) <= len(states):
        return []
    rng = np.random.default_rng(0)

    def another(number: re.Match[str]) -> str:
        if number[0] not in serials:
            return number[0]
        digits = rng.integers(10, size=rng.integers(len(number[0]) + _MORE_DIGITS) + 1)
        return "".join(map(str, digits))

    def changed(fact: Fact) -> Fact:
        return fact._replace(text=_NUMBER.sub(another, fact.text))

    return [state._replace(facts=list(map(changed, state.facts))) for state in states]
