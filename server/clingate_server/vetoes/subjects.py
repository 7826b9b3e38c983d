"""Finds a state that is not about one patient as they are now.

It may hold a second patient, an animal or a retraction. Or a relative's illness, or one that is
long over, may drown the complaint. The rest of a state dilutes the network's reading of such a
fact, so a fact that hints at one is also read alone. The network may take a message's opening
"My son has an earache" for a second patient, so it is overruled on that plain form, and no other.
"""

from collections.abc import Sequence
from enum import IntEnum

from clingate_server.heads.outputs import CLINICAL, Outputs, Shared
from clingate_server.heads.state import State
from clingate_server.reading import Notes
from clingate_server.vetoes.words import compiled, data, words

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
        return self._suspected(state, notes) and not self._on_behalf(state)

    def _suspected(self, state: State, notes: Sequence[Notes]) -> bool:
        if state.outputs.yes("other_subject") >= self._cut_off:
            return True
        for at, noted in enumerate(notes):
            if noted.subject is None:
                noted.subject = self._kind(state, at)
        kinds = [noted.subject for noted in notes]
        if not any(kinds):
            return False
        if _Kind.OTHER in kinds or kinds.count(_Kind.INTRODUCTION) > 1:
            return True
        return self._drowned(state, kinds)

    def _kind(self, state: State, at: int) -> _Kind:
        fact = state.facts[at]
        lower = fact.text.lower()
        label = fact.context.lower() if fact.context.endswith(":") else ""
        if _HINTS.isdisjoint(words(f"{label} {lower}")) and not lower.startswith("in "):
            return _Kind.OWN
        if _IS["other"].search(lower) or (label and _IS["other"].search(label)):
            return _Kind.OTHER
        if _IS["introduces"].match(lower):
            return _Kind.INTRODUCTION
        if state.alone(at).yes("other_subject") >= max(self._cut_off, _ALONE):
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

    def _on_behalf(self, state: State) -> bool:
        """Whether one clause names a relative, and each later fact plainly goes on about them."""
        lower = [fact.text.lower() for fact in state.facts]
        said = [at for at, each in enumerate(lower) if not _IS["greeting"].match(each)]
        if not (said and (opening := _IS["behalf"].match(lower[said[0]]))):
            return False
        found = [word for at in said for word in words(lower[at])]
        if sum(word in _KIN for word in found) != 1 or not _COMPANY.isdisjoint(found):
            return False
        if any(_IS[name].search(lower[at]) for at in said for name in ("own", "other")):
            return False
        if any(_IS["named"].search(state.facts[at].text) for at in said):
            return False
        return not _IS["turns"].search(lower[said[0]], opening.end()) and all(
            _IS["goes_on"].match(lower[at])
            and not _IS["turns"].search(lower[at])
            and state.alone(at).yes("other_subject") < self._cut_off
            for at in said[1:]
        )


def _route(outputs: Outputs) -> int:
    shares = outputs.choice("specialty")
    return shares.index(max(shares))
