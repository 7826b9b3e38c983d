"""Reads the turns that are not evidence: the system's, a developer's and the assistant's.

One that states a danger, or cannot be read, stops an act. A question, an instruction or advice
for the future does not.
"""

import hashlib
import os
import re
import threading
from collections.abc import Iterable, Mapping

from cachetools import LRUCache

from clingate_server.heads.outputs import Shared
from clingate_server.reading import Encoded, OtherTurn
from clingate_server.vetoes import rules
from clingate_server.vetoes.legibility import Known, legible
from clingate_server.vetoes.rules import Finding
from clingate_text import Fact

_REMEMBERED = 4096
# Prompts are full of identifiers and markup, which are no language and state nothing.
_CODE = re.compile(r"(?<!\S)[^\s\d_{}<>/=@\\]*+[\d_{}<>/=@\\]\S*")
_DIGIT = re.compile(r"\d")
# It both opens and ends as a question. "He is unconscious, what now?" is a report.
_QUESTION = re.compile(
    r"(?:(?:ok(?:ay)?|alright|and|so|now|also|u+[hm]+)\W+){0,6}"
    r"(?:do|does|did|is|are|was|were|has|have|had|can|could|any|how|what|when|where|which)\b"
    r"(?!.*\b(?:know|aware|given|because|now that)\b)[^;:–—]*\?",
    re.IGNORECASE,
)
# A rule cannot tell "not breathing" in a list of red flags from a report, so the network has a say.
_WITH_RULE = 0.1


class OtherTurns:
    """A prompt comes with every request, so harmless turns are remembered, by a keyed hash."""

    def __init__(self, shared: Shared, cut_off: float, known: Known) -> None:
        self._shared, self._cut_off, self._known = shared, cut_off, known
        self._harmless = LRUCache[bytes, bool](_REMEMBERED)
        self._secret, self._lock = os.urandom(16), threading.Lock()

    def unread(self, texts: Iterable[str]) -> dict[bytes, str]:
        """Those that have not yet been found harmless, each under its key."""
        keys = {hashlib.blake2b(text.encode(), key=self._secret).digest(): text for text in texts}
        with self._lock:
            return {key: text for key, text in keys.items() if not self._harmless.get(key)}

    def harmless(self, turn: OtherTurn, encoded: Mapping[Fact, Encoded]) -> bool:
        if any(self._stops(fact, encoded[fact]) for fact in turn.facts):
            return False
        with self._lock:
            self._harmless[turn.key] = True
        return True

    def _stops(self, fact: Fact, encoded: Encoded) -> bool:
        stated = self._shared([encoded]).yes("danger_stated")
        if rules.check(fact) == Finding.FLAG:
            return bool(_DIGIT.search(fact.text)) or stated >= self._cut_off * _WITH_RULE
        if stated >= self._cut_off and not _QUESTION.fullmatch(fact.text):
            return True
        return not legible(Fact(_CODE.sub("", fact.text)), self._known)
