"""Finds the facts that bear on a criterion by its words, so that evidence is relevant or absent."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from clingate_server.heads.criteria import plain
from clingate_server.heads.criteria.conditions import Condition, Term, Threshold
from clingate_server.heads.criteria.record import Record, closure
from clingate_server.heads.criteria.vocabulary import PARENTS
from clingate_text.quantities import MEASURES


class Bearing(NamedTuple):
    # Facts that name one of the criterion's subjects, or have most of its words.
    relevant: frozenset[int]
    # Facts that have any telling word of it.
    touching: frozenset[int]


class Words:
    """Under each term, the facts that have it: of the patient, and of relatives."""

    def __init__(self, record: Record) -> None:
        self._own: dict[str, set[int]] = defaultdict(set)
        self._relatives: dict[str, set[int]] = defaultdict(set)
        for phrase in record.phrases:
            index = self._own if phrase.whose in ("patient", "unclear") else self._relatives
            for term in closure(phrase.terms):
                index[term].add(phrase.fact)

    def bearing(self, leaves: Iterable[Condition]) -> Bearing:
        relevant: set[int] = set()
        touching: set[int] = set()
        for leaf in leaves:
            if not isinstance(leaf, Term | Threshold):
                continue
            kin = isinstance(leaf, Term) and leaf.whose != "patient"
            index = self._relatives if kin else self._own
            names = leaf.terms if isinstance(leaf, Term) else leaf.name
            telling = [name for name in names if len(name) > 2 and name not in plain.EMPTY]
            hits = Counter(fact for name in telling for fact in index.get(name, ()))
            touching.update(hits)
            relevant.update(fact for fact, count in hits.items() if 2 * count > len(telling))
            for name in telling:
                if name in PARENTS or name in MEASURES:
                    relevant.update(index.get(name, ()))
        return Bearing(frozenset(relevant), frozenset(touching))
