"""Counts how often each consultation has been held for more evidence, so that holding ends."""

import threading
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

_REMEMBERED = 2048
_MAX_UNFINISHED = 20


@dataclass(slots=True)
class _Consultation:
    facts: frozenset[int]
    turns: int
    holds: int
    patients: int = 1
    held: bool = False


class Holds:
    """Without a name, a state continues the consultation whose facts it contains.

    Only hashes of the facts are kept. Where two patients cannot be told apart, the doubt ends
    a hold early, which sends the call to the LLM.

    A state that was rewritten looks like a new patient, and its consultation is never seen to
    finish. So the number of unfinished ones is bounded too.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._named: dict[Hashable, _Consultation] = {}
        self._unnamed: dict[Hashable, _Consultation] = {}
        self._unfinished = 0

    def advance(self, name: Hashable, facts: Iterable[str], turns: int, wanted: bool) -> bool:
        """Notes a turn, and says whether it may be held if a hold is `wanted`."""
        now = _Consultation(frozenset(map(hash, facts)), turns, holds=0)
        known = self._unnamed if name is None else self._named
        with self._lock:
            before = self._continued(now) if name is None else known.get(name)
            if before is not None:
                if now.facts <= before.facts:
                    joins = wanted and name is None and self._joins(before, now)
                    self._finish(before, held=joins)
                    return joins
                now.holds = before.holds
                before.patients -= 1
                if not before.patients:
                    del known[before.facts if name is None else name]
            elif not wanted or (name is None and not self._admits()):
                return False
            now.holds += wanted
            now.held = wanted and now.holds <= self._limit
            if before is not None:
                self._finish(before, held=now.held)
            known[now.facts if name is None else name] = now
            if len(known) > _REMEMBERED:
                del known[next(iter(known))]
            return now.held

    def _admits(self) -> bool:
        # Past the bound, as many again are let through: letting one through could always fall
        # to another patient.
        bound = max(_MAX_UNFINISHED, self._limit)
        self._unfinished = self._unfinished % (2 * bound) + 1
        return self._unfinished <= bound

    def _finish(self, before: _Consultation, *, held: bool) -> None:
        if before.held and not held:
            self._unfinished = max(0, self._unfinished - 1)
            before.held = False

    def _continued(self, now: _Consultation) -> _Consultation | None:
        earlier = (seen for seen in self._unnamed.values() if seen.facts <= now.facts)
        return max(earlier, key=lambda seen: len(seen.facts), default=None)

    def _joins(self, before: _Consultation, now: _Consultation) -> bool:
        # A chat grows with each turn, so the same chat again is another patient with the same
        # words. It could also be a loop, which is why their number is bounded too.
        joins = (
            0 < now.turns == before.turns and max(before.holds, before.patients + 1) <= self._limit
        )
        before.patients += joins
        return joins
