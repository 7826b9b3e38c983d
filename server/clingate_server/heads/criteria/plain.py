"""The words that the rules take at face value. Any other word may change what a statement means."""

import re
from collections.abc import Collection

from clingate_server.heads.criteria.scan import Token
from clingate_server.heads.criteria.vocabulary import GRAMMAR, PHRASES, implied, stem, table

LISTS = table("plain")
_WORD = re.compile(r"[^\W_]+")
_WHOLE_NAMES = tuple(GRAMMAR["whole_names"])


def words(text: str) -> list[str]:
    return [stem(word) for word in _WORD.findall(text.lower())]


MODIFIERS, DOSING, CONSENT, EVERYDAY, OVER, ENDING, EARLIER = (
    frozenset(words(LISTS[name]))
    for name in ("modifiers", "dosing", "consent", "everyday", "over", "ending", "earlier")
)
WORDS = MODIFIERS.union(DOSING, words(LISTS["grammar"]), words(LISTS["clinical"]))
# Two texts may share any of these without sharing a subject.
EMPTY = MODIFIERS.union(
    DOSING,
    words(LISTS["grammar"]),
    GRAMMAR["vague"],
    (" ".join(phrase) for phrase, (kind, _) in PHRASES.items() if kind in ("qualifier", "test")),
)


def is_name(token: Token) -> bool:
    """Of a condition, a drug, a procedure or a measurement: a listed one, or by its ending."""
    if token.kind == "word":
        return token.value.endswith(_WHOLE_NAMES) or len(implied(token.value)) > 1
    return token.kind in ("concept", "measure")


def is_strange(token: Token, also: Collection[str] = ()) -> bool:
    known = token.value in WORDS or token.value in also
    return token.kind == "word" and not (known or is_name(token))
