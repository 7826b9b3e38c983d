"""Finds emergencies that a denial hides. The encoder reads all that follows "no" as absent."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from clingate_server.model.facts import Fact
from clingate_server.model.tokens import POLARITY

_RULES = json.loads(Path(__file__).with_name("denials.json").read_bytes())
_DENIAL = re.compile(rf"\b(?:{'|'.join(POLARITY['opens_denial'])})\b")
_WORD = re.compile(r"[a-z]+")
_SIGNS = frozenset(_RULES["signs_of_life"])
_LIFELESS = re.compile("|".join(_RULES["lifeless"]))
_RESUMES = re.compile(rf"(?:,|\band) (?=(?:{'|'.join(_RULES['resumes'])})\b)")
_LIST = re.compile(r",|\bn?or\b")


def lifeless(facts: Sequence[Fact]) -> bool:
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
