"""What a fitted question reads of a state and its subject. Nothing here is learned by `fit`.

All of it comes from the encoder and the bundle's own word lists.
"""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np

from clingate_server.encoder.encoder import Encoder, unit
from clingate_server.encoder.tokens import TERM_BITS, Ids
from clingate_server.heads.fitted.settings import Words
from clingate_server.reading import Encoded, Floats, Ints
from clingate_text import Fact

# Keys below this are the state's words. Phrases, and all of the subject, are hashed above it.
WORDS = 1 << TERM_BITS
_PRIME = 2**31 - 1 - WORDS
# The rows of `Features.views` without a subject, and how many a subject adds.
VIEWS, SUBJECT_VIEWS = 4, 2
# The row that is the mean of the encoder's own windows.
WINDOWS = 2
# The length of a subject's `Features.match`.
MATCH = 4
_WORD = re.compile(r"\w+")


class Piece(NamedTuple):
    """One fact. Its features depend on nothing else, so `fit` shares it among a case's turns."""

    encoded: Encoded
    meanings: Floats
    ids: Ids
    phrases: list[int]
    words: int
    denied: int


class Features(NamedTuple):
    keys: Ints
    counts: Ints
    # Unit vectors: the mean meaning, word and window, and the peaks of the meanings.
    views: Floats
    # Of each fact, a row for each window.
    meanings: list[Floats]
    # Log tokens, log facts, and the share of words denied.
    signs: list[float]
    # The subject's log tokens and its likeness to the state. Empty without a subject.
    match: list[float]
    numbers: Mapping[str, float]


class Reader:
    def __init__(self, encoder: Encoder, words: Words) -> None:
        self._encoder = encoder
        self._opens, self._closes = frozenset(words.opens_denial), frozenset(words.closes_denial)
        vocabulary = encoder.tokens.vocabulary
        ranks = np.arange(len(vocabulary), dtype=np.float32) - vocabulary.get(words.commonest, 0)
        # A common word says little, and a few hundred cases are too few to show which those are.
        self._rarity = np.log(np.maximum(ranks + 100, 1) / 60).clip(0.1, 3)

    def pieces(self, facts: Sequence[Fact], encoded: Sequence[Encoded]) -> list[Piece]:
        if not facts:
            return []
        vectors, tokens = [each.vector for each in encoded], self._encoder.tokens.tokenize(facts)
        meanings = self._encoder.meanings(np.concatenate(vectors))
        spans = pairwise(accumulate(map(len, vectors), initial=0))
        return list(map(self._piece, facts, encoded, (meanings[a:b] for a, b in spans), tokens))

    def _piece(self, fact: Fact, encoded: Encoded, meanings: Floats, ids: Ids) -> Piece:
        words = _WORD.findall(fact.text.lower())
        phrases = [" ".join(words)]
        if fact.context:
            # A reply's first word says what became of the question's: "no fever", "yes fever".
            asked = _WORD.findall(fact.context.lower())
            phrases += [f"{' '.join(asked)}?{phrases[0]}"]
            phrases += [f"{word}?{first}" for word in asked for first in words[:1]]
        denied, denying = 0, False
        if not self._opens.isdisjoint(words):
            for word in words:
                denying = word in self._opens or (denying and word not in self._closes)
                denied += denying
        hashed = [WORDS + crc32(phrase.encode()) % _PRIME for phrase in phrases]
        return Piece(encoded, meanings, ids, hashed, len(words), denied)

    def features(
        self, pieces: Sequence[Piece], subject: Sequence[Piece], numbers: Mapping[str, float]
    ) -> Features:
        """`subject` is one piece, or none."""
        encoder, keys = self._encoder, _keys(pieces)
        windows = np.concatenate([each.encoded.vector for each in pieces])
        sizes = np.array([(each.encoded.tokens, len(each.encoded.vector)) for each in pieces])
        tokens = (sizes[:, 0] / sizes[:, 1]).repeat(sizes[:, 1]).astype(np.float32)
        by_fact = [each.meanings for each in pieces]
        meanings = np.concatenate(by_fact)
        ids = np.array(sorted({id for each in pieces for id in each.ids}))
        words = self._rarity[ids] @ unit(encoder.words(ids))
        views, match = [tokens @ meanings, words, tokens @ windows, meanings.max(0)], []
        if subject:
            keys = np.concatenate([keys, WORDS + _keys(subject) * 48271 % _PRIME])
            _, terms, length = subject[0].encoded
            meaning = subject[0].meanings.mean(0)
            near = meanings @ meaning
            views += [meaning, meaning * meanings[near.argmax()]]
            shared = float(np.isin(terms, keys).sum()) / max(len(terms), 1)
            match = [math.log(length), float(near.max()), float(near.mean()), shared]
        signs = [
            math.log(sizes[:, 0].sum()),
            math.log(len(pieces)),
            sum(each.denied for each in pieces) / (sum(each.words for each in pieces) + 5),
        ]
        keys, counts = np.unique(keys, return_counts=True)
        return Features(keys, counts, unit(np.array(views)), by_fact, signs, match, numbers)


def _keys(pieces: Sequence[Piece]) -> Ints:
    """Words, pairs of words within a fact, and phrases."""
    keys = np.concatenate([part for each in pieces for part in (each.encoded.terms, each.phrases)])
    word = keys < WORDS
    pairs = (keys[:-1] * 2654435761 + keys[1:])[word[:-1] & word[1:]]
    return np.concatenate([keys, WORDS + pairs % _PRIME])
