"""Finds the parts of a fact that the network is known to misjudge."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import groupby
from operator import itemgetter

from clingate_server.vetoes.legibility import Known
from clingate_server.vetoes.words import data
from clingate_text import Fact, denied_spans
from clingate_text.measurements import measurements

_DATA = data("clauses")
# Only a quick sieve: the reader of clinical text says what is denied.
_MAY_RESUME = re.compile(rf"\b(?:{_DATA['denials']})\b", re.IGNORECASE)
_BREAK = re.compile(rf"[,;:]|\b(?:{_DATA['breaks']})\b", re.IGNORECASE)
_JOINER = re.compile(rf"[,;&+/]|\b(?:{_DATA['joiners']})\b", re.IGNORECASE)
_OPENS_DENIED = re.compile(rf"(?:\S+ ){{0,2}}(?:{_DATA['denials']}|none|false)\b", re.IGNORECASE)
_MISLEADS = re.compile(rf"\b(?:{_DATA['double_negative']})|{_DATA['summons']}".replace("\n", ""))
_GRAVE = {
    letter: list(words) for letter, words in groupby(sorted(_DATA["grave"].split()), itemgetter(0))
}
_LONG_WORD = re.compile(r"\b[a-z]{6,14}\b")
_MISSPELT = 0.84
_FRAME = frozenset(_DATA["around_values"].split())
_WORD = re.compile(r"[^\W\d_]{2,}")


def after_denials(text: str) -> list[Fact]:
    """What is affirmed after a denial, as in "No fever, crushing chest pain"."""
    cue = _MAY_RESUME.search(text)
    if not (cue and _BREAK.search(text, cue.end())):
        return []
    spans = denied_spans(text)
    starts = [start for start, _ in spans[1:]] + [len(text)]
    parts = (text[end:start] for (_, end), start in zip(spans, starts, strict=False))
    # The next denial's own cue ends a part.
    affirmed = (
        _MAY_RESUME.split(part, 1)[0] if at < len(spans) else part
        for at, part in enumerate(parts, 1)
    )
    return [Fact(part.strip(" ,;:")) for part in affirmed if len(_WORD.findall(part)) > 1]


def misleading(text: str, known: Known) -> bool:
    """Whether it has a double negative, a call for help, or a grave word that is misspelt."""
    lower = text.lower()
    return bool(_MISLEADS.search(lower)) or any(
        get_close_matches(word, _GRAVE[word[0]], 1, _MISSPELT)
        for word in _LONG_WORD.findall(lower)
        if word[0] in _GRAVE and not known(word) and word not in _GRAVE[word[0]]
    )


def several(facts: Sequence[Fact]) -> bool:
    """Whether there are two clauses, as two requests would need."""
    parts = (part for fact in facts for part in _JOINER.split(fact.text))
    return sum(len(_WORD.findall(part)) > 1 for part in parts) > 1


def all_denied(facts: Sequence[Fact]) -> bool:
    """Whether every fact opens with a denial, so that its words point to nothing."""
    return all(_OPENS_DENIED.match(fact.text) for fact in facts)


def only_values(text: str) -> bool:
    """Whether it is known measurements and nothing else, as in "Her pulse is 72/min"."""
    found = measurements(text)
    ends, starts = [0, *(m.end for m in found)], [*(m.start for m in found), len(text)]
    rest = " ".join(text[end:start] for end, start in zip(ends, starts, strict=True))
    return bool(found) and _FRAME.issuperset(_WORD.findall(rest.lower()))
