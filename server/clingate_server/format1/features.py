"""What a fitted question reads of a state and its subject."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from clingate_server.format1.encoder import Encoded
from clingate_server.format1.facts import Fact
from clingate_server.format1.full import State
from clingate_server.format1.heads import logit
from clingate_server.format1.rules import in_known_script
from clingate_server.format1.tokens import POLARITY, TERM_BITS
from clingate_server.reading import Floats, Ints, Query, Tensors

# Keys below this are the state's words. Phrases, and all of the subject, are hashed above it.
WORDS = 1 << TERM_BITS
_PRIME = 2**31 - 1 - WORDS
# The length of a subject's `Features.match`.
MATCH = 4

_DENIALS = frozenset(POLARITY["opens_denial"])
_CONTRASTS = frozenset(["but", "however", "although", "though", "except"])
_WORD = re.compile(r"\w+")


class Piece(NamedTuple):
    encoded: Encoded
    phrases: list[int]
    words: int
    denied: int


class Features(NamedTuple):
    keys: Ints
    counts: Ints
    # A row for each way of pooling the vectors.
    views: Floats
    # Log tokens, log facts, the share of words denied, and two signs of text about no patient.
    signs: list[float]
    # The subject's log tokens and its likeness to the state. Empty without a subject.
    match: list[float]
    numbers: Mapping[str, float]


def piece(fact: Fact, encoded: Encoded) -> Piece:
    words = _WORD.findall(fact.text.lower())
    phrases = [" ".join(words)]
    if fact.context:
        # A reply's first word says what became of the question's words: "no fever", "yes fever".
        asked = _WORD.findall(fact.context.lower())
        phrases += [f"{' '.join(asked)}?{phrases[0]}"]
        phrases += [f"{word}?{first}" for word in asked for first in words[:1]]
    denied, denying = 0, False
    if not _DENIALS.isdisjoint(words):
        for word in words:
            denying = word in _DENIALS or (denying and word not in _CONTRASTS)
            denied += denying
    hashed = [WORDS + crc32(phrase.encode()) % _PRIME for phrase in phrases]
    return Piece(encoded, hashed, len(words), denied)


def features(
    state: State, pieces: Sequence[Piece], query: Query, about: Encoded | None
) -> Features:
    """`about` is the query's subject, encoded."""
    evidence, weights = state.heads.evidence, state.heads.weights
    keys, windows = _keys(pieces), _meanings(pieces, weights)
    views, match = [evidence.summary, windows.max(0)], []
    if about:
        subject = [piece(Fact(query.subject), about)]
        keys = np.concatenate([keys, WORDS + _keys(subject) * 48271 % _PRIME])
        meaning = _meanings(subject, weights).mean(0)
        near, (_, terms, tokens) = windows @ meaning, about
        views += [meaning, meaning * windows[near.argmax()]]
        shared = float(np.isin(terms, keys).sum()) / max(len(terms), 1)
        match = [math.log(tokens), float(near.max()), float(near.mean()), shared]
    signs = [
        math.log(evidence.tokens),
        math.log(evidence.facts),
        sum(each.denied for each in pieces) / (sum(each.words for each in pieces) + 5),
        logit(state.heads.domain[-1]),
        float(not in_known_script([*state.facts, Fact(query.subject)])),
    ]
    keys, counts = np.unique(keys, return_counts=True)
    return Features(keys, counts, _unit(np.array(views)), signs, match, query.numbers)


def _keys(pieces: Sequence[Piece]) -> Ints:
    """Words, pairs of words within a fact, and phrases."""
    keys = np.concatenate([part for each in pieces for part in (each.encoded.terms, each.phrases)])
    word = keys < WORDS
    pairs = (keys[:-1] * 2654435761 + keys[1:])[word[:-1] & word[1:]]
    return np.concatenate([keys, WORDS + pairs % _PRIME])


def _meanings(pieces: Sequence[Piece], weights: Tensors) -> Floats:
    vectors = np.concatenate([each.encoded.vector for each in pieces])
    return _unit(vectors @ weights["meaning.weight"] + weights["meaning.bias"])


def _unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors) + 1e-12)
    return vectors / lengths[..., None]  # type: ignore[no-any-return]
