"""Says whether a record has trouble in the body systems that a criterion is about."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from clingate_server.heads.criteria.record import Record, closure
from clingate_server.heads.criteria.vocabulary import table

_TABLE = table("systems")
_WELL = frozenset(_TABLE["well"].split())
_PATTERNS = {
    (system, kind): re.compile("|".join(starts.replace(".", r"\b").split()))
    for system, lists in _TABLE["systems"].items()
    for kind, starts in lists.items()
}


class Overlap(NamedTuple):
    """Facts on a criterion's systems."""

    # They tell of a trouble, name a part without calling it well, or find nothing wrong.
    troubled: set[int]
    named: set[int]
    well: set[int]


def systems(terms: Iterable[str]) -> frozenset[str]:
    return frozenset(system for term in terms for system, _ in _entries(term))


class Systems:
    def __init__(self, record: Record) -> None:
        self._facts: dict[tuple[str, str], set[int]] = defaultdict(set)
        for phrase in record.phrases:
            if phrase.whose not in ("patient", "unclear") or phrase.allergy:
                continue
            well = phrase.stance == "denied" or not _WELL.isdisjoint(phrase.terms)
            for term in closure(phrase.terms):
                for system, kind in _entries(term):
                    self._facts[system, "well" if well else kind].add(phrase.fact)
        self.troubled = {system for system, kind in self._facts if kind == "troubles"}

    def overlap(self, wanted: frozenset[str]) -> Overlap:
        return Overlap(
            *(
                {fact for system in wanted for fact in self._facts.get((system, kind), ())}
                for kind in ("troubles", "parts", "well")
            )
        )


@lru_cache(8192)
def _entries(term: str) -> tuple[tuple[str, str], ...]:
    words = term.lower().split()
    return tuple(key for key, starts in _PATTERNS.items() if any(map(starts.match, words)))
