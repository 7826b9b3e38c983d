"""Finds a single fact that the model cannot read, which the pooled domain check would miss."""

import re
from collections.abc import Sequence

from clingate_server.model.evidence import Pool
from clingate_server.model.facts import Fact
from clingate_server.model.reading import Encoded

# Letters that are neither Latin nor Greek, or a word so long that the tokenizer gives up on it.
_ILLEGIBLE = re.compile(r"[^\W\d_\0-\u03ff\u1e00-\u1fff]{2}|\b[^\W_]{101}")
# Another Latin-script language breaks into many pieces that training never met.
_MIN_TERMS, _TERMS_PER_TOKEN, _UNSEEN_SHARE = 8, 1.15, 0.15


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
