"""Turns facts into tokens, and lays a batch of them out for the encoder."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from clingate_server.model.facts import Fact
from clingate_server.model.reading import Ints

# Attention stays inside windows of this many tokens. Every window has one shape, so a fact's
# vectors do not depend on its batch, and a fact of any length is read whole in linear time.
WINDOW = 24

AFFIRMED, DENIED, CONTEXT = ROLES = range(3)
TERM_BITS = 20

_OPENS, _CLOSES, _SEPARATES = 1, 2, 3
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Batch(NamedTuple):
    """Facts end to end, with no padding."""

    ids: Ints
    roles: Ints
    # Each token's place in the grid of windows: window * WINDOW + position.
    slots: Ints
    window_sizes: Ints
    windows_per_fact: list[int]

    def grid(self) -> Ints:
        """The token at each place of each window. Empty places repeat the window's last token."""
        grid = np.zeros(len(self.window_sizes) * WINDOW, np.int64)
        grid[self.slots] = np.arange(len(self.slots))
        return np.maximum.accumulate(grid).reshape(-1, WINDOW)


class Tokens:
    def __init__(self, file: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(file))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # "[SEP]" in a patient's text stays text.
        self._tokenizer.encode_special_tokens = True
        self._normaliser, self._tokenizer.normalizer = self._tokenizer.normalizer, None
        vocabulary = self._tokenizer.get_vocab()
        words = json.loads(Path(__file__).with_name("polarity.json").read_bytes())
        self._separator = vocabulary["[SEP]"]
        self._affirms = {vocabulary[word] for word in words["affirms"]}
        self._marks = np.zeros(len(vocabulary), np.int64)
        self._marks[[vocabulary[word] for word in words["opens_denial"]]] = _OPENS
        self._marks[[vocabulary[word] for word in words["closes_denial"]]] = _CLOSES
        self._marks[self._separator] = _SEPARATES
        self._continues_word = np.zeros(len(vocabulary), np.bool_)
        self._continues_word[[i for piece, i in vocabulary.items() if piece[:2] == "##"]] = True

    def tokenize(self, facts: Sequence[Fact]) -> list[Ints]:
        """Each fact as its text, a separator, then its context."""
        texts = [self._plain(text) for fact in facts for text in fact if text]
        pieces = iter(self._tokenizer.encode_batch_fast(texts, add_special_tokens=False))
        tokens = []
        for fact in facts:
            text, context = (next(pieces).ids if part else [] for part in fact)
            tokens.append(np.array([*text, self._separator, *context], np.int64))
        return tokens

    def _plain(self, text: str) -> str:
        # The normaliser costs more than the rest of tokenizing, and to ASCII it does only this.
        return text.lower() if text.isascii() else str(self._normaliser.normalize_str(text))

    def pack(self, tokens: Sequence[Ints]) -> Batch:
        ids = np.concatenate(tokens)
        marks = self._marks[ids]
        sizes: list[int] = []
        windows_per_fact, starts, affirmed = [], [], []
        start = 0
        for fact in tokens:
            count = -(-len(fact) // WINDOW)
            sizes += [(len(fact) + i) // count for i in range(count)]
            windows_per_fact.append(count)
            starts.append(start)
            if fact[0] in self._affirms:
                affirmed.append(slice(start, start + len(fact)))
            start += len(fact)
        # A token's role comes from the last mark at or before it in its fact.
        places = np.arange(len(ids))
        marked = np.where(marks, places, 0)
        marked[starts] = starts
        separated = np.where(marks == _SEPARATES, places, -1)
        first = np.repeat(starts, [len(fact) for fact in tokens])
        roles = (marks[np.maximum.accumulate(marked)] == _OPENS).astype(np.int64)
        roles[np.maximum.accumulate(separated) >= first] = CONTEXT
        for span in affirmed:
            # "Yes" makes the question's words the patient's own.
            roles[span][roles[span] == CONTEXT] = AFFIRMED
        window_sizes = np.array(sizes, np.int64)
        padding = np.arange(len(sizes)) * WINDOW - (window_sizes.cumsum() - window_sizes)
        slots = places + padding.repeat(window_sizes)
        return Batch(ids, roles, slots, window_sizes, windows_per_fact)

    def terms(self, batch: Batch) -> Ints:
        """Two hashed terms a token: itself, and its join to the word's previous piece.

        A denied word is another term than the word affirmed. 0 stands for no term.
        """
        keys = np.empty((len(batch.ids), 2), np.int64)
        keys[:, 0] = keys[:, 1] = batch.ids * len(ROLES) + batch.roles
        keys[1:, 1] += batch.ids[:-1] << 24
        terms = ((keys.view(np.uint64) * _MIXER) >> np.uint64(64 - TERM_BITS)).view(np.int64)
        terms[~self._continues_word[batch.ids], 1] = 0
        terms[batch.roles == CONTEXT] = 0
        return terms
