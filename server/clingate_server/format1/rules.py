"""The rules of the emergency check: critical measurements, denials that hide, illegible facts."""

import json
import math
import re
from collections.abc import Iterator, Sequence

from clingate_server.format1.encoder import Encoded
from clingate_server.format1.evidence import Pool
from clingate_server.format1.facts import Fact
from clingate_server.format1.tokens import DATA, POLARITY

_VITALS = json.loads((DATA / "vitals.json").read_bytes())
_LINK = r"(?:\W{1,4}(?:is|was|are|were|of|at|to|now|only|just|fell|dropped|rose)\b){0,3}[ :=]{0,3}"
_NUMBER = r"(\d{1,4}+(?:\.\d+)?+)"
_PATTERNS = [
    re.compile(rf"\b(?:{'|'.join(map(re.escape, rule['names']))}){_LINK}{_NUMBER}{rule['unit']}")
    for rule in _VITALS
]

_DENIALS = json.loads((DATA / "denials.json").read_bytes())
_DENIAL = re.compile(rf"\b(?:{'|'.join(POLARITY['opens_denial'])})\b")
_WORD = re.compile(r"[a-z]+")
_SIGNS = frozenset(_DENIALS["signs_of_life"])
_LIFELESS = re.compile("|".join(_DENIALS["lifeless"]))
_RESUMES = re.compile(rf"(?:,|\band) (?=(?:{'|'.join(_DENIALS['resumes'])})\b)")
_LIST = re.compile(r",|\bn?or\b")

# Letters that are neither Latin nor Greek, or a word so long that the tokenizer gives up on it.
_ILLEGIBLE = re.compile(r"[^\W\d_\0-\u03ff\u1e00-\u1fff]{2}|\b[^\W_]{101}")
# Another Latin-script language breaks into many pieces that training never met.
_MIN_TERMS, _TERMS_PER_TOKEN, _UNSEEN_SHARE = 8, 1.15, 0.15


def critical(facts: Sequence[Fact]) -> bool:
    return _critical_value(facts) or _lifeless(facts)


def _critical_value(facts: Sequence[Fact]) -> bool:
    text = "\n".join(map(str, facts)).lower()
    return any(
        not rule["at_most"] < float(value) < rule.get("at_least", math.inf)
        for rule, pattern in zip(_VITALS, _PATTERNS, strict=True)
        # A plain search is much quicker than a pattern, and most states name few measurements.
        if any(name in text for name in rule["names"])
        for value in pattern.findall(text)
    )


def _lifeless(facts: Sequence[Fact]) -> bool:
    """Whether what is denied is a sign of life, as in "He is not breathing"."""
    texts = (str(fact).lower() for fact in facts)
    # A plain search is much quicker than a pattern, and most facts name no such sign.
    return any(_LIFELESS.search(text) for text in texts if any(s in text for s in _SIGNS))


def resumed(facts: Sequence[Fact]) -> Iterator[Fact]:
    """What may be affirmed after a denial, as in "No fever, crushing chest pain"."""
    for fact in facts:
        text = fact.text.lower()
        if "," in text or " and " in text:
            for denied in _DENIAL.split(text)[1:]:
                if verb := _RESUMES.search(denied):
                    yield Fact(denied[verb.end() :])
                # A longer list, or one with "or", is denied as a whole.
                elif _WORD.search(rest := denied.partition(", ")[2]) and not _LIST.search(rest):
                    yield Fact(rest)


def in_known_script(facts: Sequence[Fact]) -> bool:
    # With its context: a "Yes." is only as legible as the question it answers.
    texts = (text for text in map(str, facts) if not text.isascii() or _has_long_word(text))
    return not any(map(_ILLEGIBLE.search, texts))


def _has_long_word(text: str) -> bool:
    return len(text) > 100 and max(map(len, text.split())) > 100


def all_legible(facts: Sequence[Fact], encoded: Sequence[Encoded], pool: Pool) -> bool:
    for _, terms, tokens in encoded:
        fragmented = len(terms) >= max(_MIN_TERMS, _TERMS_PER_TOKEN * tokens)
        if fragmented and pool.rows[terms].tolist().count(0) >= _UNSEEN_SHARE * len(terms):
            return False
    return in_known_script(facts)
