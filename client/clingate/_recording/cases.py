"""Gives the turns of one patient one case id, so that a certificate counts the patient once."""

import hashlib
import re
from collections import OrderedDict
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

from clingate.v1 import gate_pb2 as pb

_WORD = re.compile(r"\w+")
_GREETINGS = frozenset(Path(__file__).with_name("greetings.txt").read_text("ascii").split())
_OPENING_WORDS = 12
_REMEMBERED = 50_000


def _hashed(name: object) -> str:
    return hashlib.sha256(str(name).encode(errors="replace")).hexdigest()[:32]


class Cases:
    """Knows a case by its opening, which is the same at every turn and in every process.

    A chat's opening is the patient's first message that is more than a greeting. A record's first
    fact can be as common as "Male", so there it is the first lines that make a dozen words. That
    opening may still grow in later turns, so hashes of recent ones are remembered.
    """

    def __init__(self) -> None:
        # No lock, which a fork could leave held: each step on it is atomic.
        self._seen: OrderedDict[int, str] = OrderedDict()

    def of(self, state: pb.State, name: object = None) -> str:
        if name is not None:
            return _hashed(name)
        if state.messages:
            said = (turn.content for turn in state.messages if turn.role != "assistant")
            return _hashed(" ".join(_opening(said, 1)))
        words = _opening(state.facts or state.text.splitlines(), _OPENING_WORDS)
        prefixes = list(accumulate(words, lambda before, word: hash((before, word)), initial=0))
        known = next(filter(None, map(self._seen.get, prefixes[:0:-1])), None)
        case = self._seen[prefixes[-1]] = known or _hashed(" ".join(words))
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        return case


def _opening(parts: Iterable[str], enough: int) -> list[str]:
    opening: list[str] = []
    for part in parts:
        words = _WORD.findall(part.casefold())
        if not _GREETINGS.issuperset(words):
            opening += words
        if len(opening) >= enough:
            break
    return opening
