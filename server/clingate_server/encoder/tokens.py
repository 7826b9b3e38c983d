"""Turns facts into tokens, and lays a batch of them out for the encoder."""

import re
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from clingate_server.reading import Ints
from clingate_text import Fact

TERM_BITS = 20

# A fact's tokens. If it has a context, that comes first, and then a separator.
Ids = list[int]

_MIXER = np.uint64(0x9E3779B97F4A7C15)
# How BERT's tokenizer cuts lowercase, printable ASCII into words.
_WORD = re.compile(r"[a-z0-9]+|\S")


class Layout(NamedTuple):
    """Windows end to end, with no padding."""

    ids: Ints
    # Each token's place in the grid of windows: window * size + position.
    slots: Ints
    window_sizes: Ints
    # The token at each place of each window. Empty places repeat the window's last token.
    grid: Ints


class Batch(NamedTuple):
    """The `Layout` of whole facts."""

    ids: Ints
    slots: Ints
    window_sizes: Ints
    grid: Ints
    windows_per_fact: list[int]
    terms: list[Ints]


class Tokens:
    """Loops over tokens are plain Python: on a few sentences, each numpy call costs more.

    Attention stays inside windows of `window` tokens. Every window has one shape, so a fact's
    vectors do not depend on its batch, and a fact of any length is read whole in linear time.
    Neighbours share `overlap` tokens, so that no short phrase is only ever seen cut in two.
    """

    def __init__(self, pieces: Sequence[str], window: int, overlap: int) -> None:
        self.vocabulary = vocabulary = {piece: id for id, piece in enumerate(pieces)}
        # No special token is declared, so "[SEP]" in a patient's text stays text.
        self._tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
        self._tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
        self._tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        self._pieces = self._tokenizer.model.tokenize
        self._start, self._separator = vocabulary["[CLS]"], vocabulary["[SEP]"]
        self._unknown = vocabulary["[UNK]"]
        self._continues_word = bytes(piece.startswith("##") for piece in pieces)
        self._room, self._overlap = window - 1, overlap
        # For each size of window: which places are taken, and whose token each place shows.
        self._taken = np.tri(window + 1, window, -1, np.bool_)
        self._shown = self._taken.cumsum(1) - 1

    def tokenize(self, facts: Sequence[Fact]) -> list[Ids]:
        """At least one token for each fact."""
        return [
            [*self._ids(context), self._separator, *self._ids(text)] if context else self._ids(text)
            for text, context in facts
        ]

    def _ids(self, text: str) -> Ids:
        # Most words are whole tokens, and looking them up is three times as fast as `encode`.
        ids: Ids = []
        find, plain = self.vocabulary.get, text.isascii() and text.isprintable()
        for chunk in (text.lower() if plain else text).split(" "):
            if not plain:
                if not (chunk.isascii() and chunk.isprintable()):
                    ids += self._tokenizer.encode(chunk).ids
                    continue
                chunk = chunk.lower()
            for word in (chunk,) if chunk.isalnum() else _WORD.findall(chunk):
                if id := find(word):
                    ids.append(id)
                else:
                    ids += [piece.id for piece in self._pieces(word)]
        return ids or [self._unknown]

    def pack(self, tokens: Sequence[Ids]) -> Batch:
        windows = [*map(self.windows, tokens)]
        return Batch(*self.lay_out([*chain(*windows)]), [*map(len, windows)], self.terms(tokens))

    def lay_out(self, windows: Sequence[Ids]) -> Layout:
        ids: Ids = []
        starts = []
        for window in windows:
            starts.append(len(ids))
            ids.append(self._start)
            ids += window
        sizes = np.array([len(window) + 1 for window in windows], np.int64)
        return Layout(
            ids=np.array(ids, np.int64),
            slots=self._taken.take(sizes, 0).ravel().nonzero()[0],
            window_sizes=sizes,
            grid=self._shown.take(sizes, 0) + np.array(starts, np.int64)[:, None],
        )

    def terms(self, tokens: Sequence[Ids]) -> list[Ints]:
        """Each fact's lexical features, hashed."""
        keys: list[int] = []
        ends = [0]
        for fact in tokens:
            keys += self._term_keys(self._text(fact))
            ends.append(len(keys))
        terms = (np.array(keys, np.uint64) * _MIXER >> np.uint64(64 - TERM_BITS)).view(np.int64)
        return [terms[start:end].copy() for start, end in pairwise(ends)]

    def _text(self, fact: Ids) -> Ids:
        return fact[fact.index(self._separator) + 1 :] if self._separator in fact else fact

    def windows(self, fact: Ids) -> list[Ids]:
        if len(fact) <= self._room:
            return [fact]
        if (text := self._text(fact)) is fact:
            return self._spans(text, self._room)
        # Every part of a long question is read beside the first words of its answer.
        context = fact[: -len(text) - 1]
        lead = text[: max(self._room // 3, self._room - len(context) - 1)]
        parts = self._spans(context, self._room - len(lead) - 1)
        windows = [[*part, self._separator, *lead] for part in parts]
        if len(lead) < len(text):
            windows += self._spans(text[len(lead) - self._overlap :], self._room)
        return windows

    def _spans(self, ids: Ids, room: int) -> list[Ids]:
        if len(ids) <= room:
            return [ids]
        fresh = len(ids) - self._overlap
        count = -(-fresh // (room - self._overlap))
        cuts = pairwise(fresh * index // count for index in range(count + 1))
        return [ids[start : end + self._overlap] for start, end in cuts]

    def _term_keys(self, text: Ids) -> list[int]:
        """A term for each token, and for its join to the word's previous piece."""
        keys, previous, continues = [], 0, self._continues_word
        for id in text:
            keys.append(id)
            if continues[id]:
                keys.append(id + (previous << 24))
            previous = id
        return keys
