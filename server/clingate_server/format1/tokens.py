"""Turns facts into tokens, and lays a batch of them out for the encoder."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from clingate_server.format1.facts import Fact
from clingate_server.reading import Ints

# Attention stays inside windows of this many tokens. Every window has one shape, so a fact's
# vectors do not depend on its batch, and a fact of any length is read whole in linear time.
WINDOW = 24

AFFIRMED, DENIED, CONTEXT = ROLES = range(3)
TERM_BITS = 20
DATA = Path(__file__).with_name("data")
POLARITY = json.loads((DATA / "polarity.json").read_bytes())

# A fact's tokens: its text, a separator, then its context.
Ids = list[int]

_MIXER = np.uint64(0x9E3779B97F4A7C15)
# How BERT's tokenizer cuts lowercase, printable ASCII into words.
_WORD = re.compile(r"[a-z0-9]+|\S")
# For each size of window: which places are taken, and whose token each place shows.
TAKEN = np.tri(WINDOW + 1, WINDOW, -1, np.bool_)
_SHOWN = TAKEN.cumsum(1) - 1


class Batch(NamedTuple):
    """Facts end to end, with no padding."""

    ids: Ints
    roles: Ints
    # Each token's place in the grid of windows: window * WINDOW + position.
    slots: Ints
    window_sizes: Ints
    # The token at each place of each window. Empty places repeat the window's last token.
    grid: Ints
    windows_per_fact: list[int]
    # Each fact's lexical features, hashed.
    terms: list[Ints]


class Tokens:
    """Loops over tokens are plain Python: on a few sentences, each numpy call costs more."""

    def __init__(self, file: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(file))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # "[SEP]" in a patient's text stays text.
        self._tokenizer.encode_special_tokens = True
        self._pieces = self._tokenizer.model.tokenize
        self._vocabulary = vocabulary = self._tokenizer.get_vocab()
        self._separator = vocabulary["[SEP]"]
        self._affirms = {vocabulary[word] for word in POLARITY["affirms"]}
        self._role_from = {vocabulary[word]: DENIED for word in POLARITY["opens_denial"]}
        self._role_from |= {vocabulary[word]: AFFIRMED for word in POLARITY["closes_denial"]}
        self._continues_word = bytearray(len(vocabulary))
        for piece, id in vocabulary.items():
            self._continues_word[id] = piece.startswith("##")

    def tokenize(self, facts: Sequence[Fact]) -> list[Ids]:
        return [[*self._ids(text), self._separator, *self._ids(context)] for text, context in facts]

    def _ids(self, text: str) -> Ids:
        if not (text.isascii() and text.isprintable()):
            return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
        # Most words are whole tokens, and looking them up is three times as fast as `encode`.
        ids, find = [], self._vocabulary.get
        for word in _WORD.findall(text.lower()):
            if id := find(word):
                ids.append(id)
            else:
                ids += [piece.id for piece in self._pieces(word)]
        return ids

    def pack(self, tokens: Sequence[Ids]) -> Batch:
        ids: Ids = []
        roles: list[int] = []
        sizes: list[int] = []
        keys: list[int] = []
        windows_per_fact, ends = [], [0]
        for fact in tokens:
            count = -(-len(fact) // WINDOW)
            sizes += [(len(fact) + i) // count for i in range(count)]
            windows_per_fact.append(count)
            ids += fact
            roles += (its := self._roles(fact))
            keys += self._term_keys(fact, its)
            ends.append(len(keys))
        terms = (np.array(keys, np.uint64) * _MIXER >> np.uint64(64 - TERM_BITS)).view(np.int64)
        window_sizes = np.array(sizes, np.int64)
        return Batch(
            ids=np.array(ids, np.int64),
            roles=np.array(roles, np.int64),
            slots=TAKEN.take(window_sizes, 0).ravel().nonzero()[0],
            window_sizes=window_sizes,
            grid=_SHOWN.take(window_sizes, 0) + (window_sizes.cumsum() - window_sizes)[:, None],
            windows_per_fact=windows_per_fact,
            terms=[terms[start:end].copy() for start, end in pairwise(ends)],
        )

    def _roles(self, fact: Ids) -> list[int]:
        """In the text, a token's role comes from the last word to open or close a denial."""
        end, role, role_from = fact.index(self._separator), AFFIRMED, self._role_from.get
        roles = [role := role_from(id, role) for id in fact[:end]]
        # "Yes" makes the question's words the patient's own.
        return roles + [AFFIRMED if fact[0] in self._affirms else CONTEXT] * (len(fact) - end)

    def _term_keys(self, fact: Ids, roles: list[int]) -> list[int]:
        """A term for each token, and for its join to the word's previous piece.

        A denied word is another term than the word affirmed.
        """
        keys, previous, continues = [], 0, self._continues_word
        for id, role in zip(fact, roles, strict=True):
            if role == CONTEXT:
                break
            keys.append(key := id * len(ROLES) + role)
            if continues[id]:
                keys.append(key + (previous << 24))
            previous = id
        return keys
