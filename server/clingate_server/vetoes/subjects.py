"""Finds a state that is not about one patient as they are now.

It may hold a second patient, an animal or a retraction. Or a relative's illness, or one that is
long over, may drown the complaint. The rest of a state dilutes the network's reading of such a
fact, so a fact that hints at one is also read alone. A message that is all about one relative is
ordinary, though the network may take it for a second patient's.
"""

from collections.abc import Sequence
from enum import IntEnum

from clingate_server.heads.outputs import CLINICAL, Outputs, Shared
from clingate_server.heads.state import State
from clingate_server.reading import Encoded, Notes
from clingate_server.vetoes.words import compiled, data, words
from clingate_text import Fact

_DATA = data("subjects")
_HINTS = frozenset(" ".join(_DATA["words"].values()).split())
_KIN = frozenset(_DATA["words"]["kin"].split())
_COMPANY = frozenset(f"{_DATA['words']['animal']} {_DATA['words']['hints']}".split()) - {"old"}
_IS = {name: compiled(pattern, _DATA["words"]) for name, pattern in _DATA["patterns"].items()}
# A fact has fewer words than a state to be judged by, so the network must be surer of it.
_ALONE = 0.6
# The probability of a specialty that makes the rest of a message a complaint of its own.
_COMPLAINT = 0.5


class _Kind(IntEnum):
    OWN = 0
    OTHER = 1
    INTRODUCTION = 2
    RELATIVE = 3
    LONG_AGO = 4
    OVER = 5


class OtherSubject:
    def __init__(self, shared: Shared, cut_off: float) -> None:
        self._shared, self._cut_off = shared, cut_off

    def __call__(self, state: State, notes: Sequence[Notes]) -> bool:
        return self._suspected(state, notes) and not _on_behalf(state.facts)

    def _suspected(self, state: State, notes: Sequence[Notes]) -> bool:
        if state.outputs.yes("other_subject") >= self._cut_off:
            return True
        for fact, encoded, noted in zip(state.facts, state.encoded, notes, strict=True):
            if noted.subject is None:
                noted.subject = self._kind(fact, encoded)
        kinds = [noted.subject for noted in notes]
        if not any(kinds):
            return False
        if _Kind.OTHER in kinds or kinds.count(_Kind.INTRODUCTION) > 1:
            return True
        return self._drowned(state, kinds)

    def _kind(self, fact: Fact, encoded: Encoded) -> _Kind:
        lower = fact.text.lower()
        label = fact.context.lower() if fact.context.endswith(":") else ""
        if _HINTS.isdisjoint(words(f"{label} {lower}")) and not lower.startswith("in "):
            return _Kind.OWN
        if _IS["other"].search(lower) or (label and _IS["other"].search(label)):
            return _Kind.OTHER
        if _IS["introduces"].match(lower):
            return _Kind.INTRODUCTION
        if self._shared([encoded]).yes("other_subject") >= max(self._cut_off, _ALONE):
            return _Kind.OTHER
        if _IS["relative"].match(lower):
            return _Kind.RELATIVE
        ended = _IS["over"].search(lower)
        if _IS["long_ago"].match(lower) and (ended or not _IS["lasting"].search(lower)):
            return _Kind.LONG_AGO
        return _Kind.OVER if ended else _Kind.OWN

    def _drowned(self, state: State, kinds: Sequence[int | None]) -> bool:
        """Whether the state points where an aside does, and the rest of it points elsewhere."""
        asides: set[int | None] = {_Kind.RELATIVE}
        if _Kind.LONG_AGO in kinds:
            asides |= {_Kind.LONG_AGO, _Kind.OVER}
        own = [at for at, kind in enumerate(kinds) if kind not in asides]
        if len(own) in (0, len(kinds)):
            return False
        rest = self._shared([state.encoded[at] for at in own])
        if _route(rest) == _route(state.outputs):
            return False
        aside = self._shared([each for at, each in enumerate(state.encoded) if at not in own])
        if _route(aside) != _route(state.outputs):
            return False
        if state.outputs.wording == CLINICAL:
            return True
        # Whoever writes for a relative adds questions, but no complaint of their own.
        speaks = any(_IS["own"].search(state.facts[at].text.lower()) for at in own)
        return speaks and max(rest.choice("specialty")) >= _COMPLAINT


def _on_behalf(facts: Sequence[Fact]) -> bool:
    """Whether it opens with a relative, and brings in nobody else, the writer included."""
    said = [fact.text.lower() for fact in facts if not _IS["greeting"].match(fact.text.lower())]
    if not (said and _IS["behalf"].match(said[0])):
        return False
    found = {word for each in said for word in words(each)}
    alone = len(found & _KIN) == 1 and found.isdisjoint(_COMPANY)
    return alone and not any(_IS[name].search(each) for each in said for name in ("own", "other"))


def _route(outputs: Outputs) -> int:
    shares = outputs.choice("specialty")
    return shares.index(max(shares))
