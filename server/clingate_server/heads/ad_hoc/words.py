"""The words that a text affirms or denies, as vectors, so that "smokes" can meet "smoking"."""

import json
import math
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clingate_server.encoder.encoder import Encoder, unit
from clingate_server.reading import Floats, Ints
from clingate_text import Fact, denied_spans

_LISTS = json.loads(Path(__file__).with_name("words.json").read_bytes())
_FRAME = frozenset(_LISTS["frame"])
_WORD = re.compile(r"[^\W_]+(?:n't)?")
_UNKNOWN = re.compile("|".join(_LISTS["unknown"]), re.IGNORECASE)
# The vocabulary lists words by frequency, from about here.
_FIRST_WORD_ID = 1000
_CHUNK = 512


class Mentions(NamedTuple):
    """The content words of several texts, end to end."""

    # A unit vector for each distinct word.
    vectors: Floats
    # For each mention: its row of `vectors`, its text, and whether the text denies it.
    rows: Ints
    owners: Ints
    denied: NDArray[np.bool_]
    # Higher for rarer words. Each text's sum to 1.
    shares: Floats
    texts: int

    def total(self, values: Floats) -> Floats:
        """Each text's weighted mean of a value for each mention."""
        return np.bincount(self.owners, values * self.shares, self.texts).astype(np.float32)


class Mentioned:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._centre = encoder.words(np.arange(2000, 28000, 26)).mean(0)

    def __call__(self, texts: Sequence[Fact], most: int | None = None) -> Mentions:
        """`most` bounds the words taken from each text."""
        row_of: dict[str, int] = {}
        found = [
            (row_of.setdefault(word, len(row_of)), owner, denied)
            for owner, text in enumerate(texts)
            for word, denied in list(dict.fromkeys(_words(text)))[:most]
        ]
        rows, owners, denied = np.array(found, np.int64).reshape(-1, 3).T
        pieces = self._encoder.tokens.tokenize([Fact(word) for word in row_of])
        vectors = np.empty((len(pieces), len(self._centre)), np.float32)
        for start in range(0, len(pieces), _CHUNK):
            some = pieces[start : start + _CHUNK]
            table = self._encoder.words(np.fromiter(chain(*some), np.int64)) - self._centre
            # Repeated addition is several times as fast as `reduceat` down the rows.
            ends = list(accumulate(map(len, some), initial=0))
            vectors[start : start + _CHUNK] = table[ends[:-1]]
            for row, ids in enumerate(some):
                if len(ids) > 1:
                    vectors[start + row] = table[ends[row] : ends[row + 1]].sum(0)
        rarity = np.array([math.log(2 + min(sum(ids), 30_000) / _FIRST_WORD_ID) for ids in pieces])
        shares = rarity[rows] / np.bincount(owners, rarity[rows])[owners]
        return Mentions(
            unit(vectors), rows, owners, denied > 0, shares.astype(np.float32), len(texts)
        )


def _words(fact: Fact) -> Iterator[tuple[str, bool]]:
    # A question is read with its reply, as in "Any fever? No."
    text = str(fact)
    if _UNKNOWN.search(text):
        return
    edges = [edge for span in denied_spans(text) for edge in span]
    for found in _WORD.finditer(text):
        if (word := found[0].lower()) not in _FRAME and not word.endswith("n't"):
            yield word, bisect_right(edges, found.start()) % 2 == 1
