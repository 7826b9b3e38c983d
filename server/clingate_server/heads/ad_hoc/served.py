"""Answers an ad hoc question that no bundle has been fitted to, by how like the state it is.

Linear weights on a few similarities give probabilities, which fall back towards even where the
question looks like one that similarity cannot answer. The lab fits the constants.
"""

import json
import math
import re
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from clingate_server.encoder.encoder import Encoder
from clingate_server.heads.ad_hoc.words import Mentioned, Mentions
from clingate_server.heads.odds import sigmoid, softmax
from clingate_server.heads.state import State
from clingate_server.question import NO_YES, Definition
from clingate_server.reading import Encoded, Estimate, Floats, Query
from clingate_server.vetoes.domain import ANY
from clingate_text import Fact

CONSTANTS = Path(__file__).with_name("constants.json")
# The rest of the probability is spread evenly, however plain the answer seems.
MOST_TRUST = 0.95

# Of an option or a question, for matching word by word. The encoder reads all of it.
_MAX_WORDS = 48
# Words whose vectors are less alike than this have nothing to do with each other.
_UNRELATED = 0.25
_WORDS_AT_ONCE = 512
# In words. The constants were fitted on none longer.
_LONG_STATE = 200
_SUPPORTING, _MIN_SUPPORT = 3, 0.35
_CACHE_BYTES = 4 << 20
_WORD_BREAK = re.compile(r"_|(?<=[a-z])(?=[A-Z])")


class _Texts(NamedTuple):
    """Some facts, or some parts of a question."""

    meanings: Floats
    words: Mentions


class Features(NamedTuple):
    # A row for each option, by name.
    options: Floats
    # Whether similarity is likely to answer this question at all.
    signals: list[float]
    # How much each fact bears on what is asked.
    relevance: Floats


class _Seen:
    """A state as the questions of one request meet it."""

    def __init__(self, facts: _Texts, summary: Floats) -> None:
        self.meanings, self.words = facts
        self.summary = summary
        self.denial = self.words.total(self.words.denied.astype(np.float32))

    @cached_property
    def said(self) -> list[Floats]:
        """The vectors of the distinct words affirmed, and of those denied."""
        vectors, rows, _, denied, *_ = self.words
        return [vectors[np.unique(rows[denied == side])] for side in (False, True)]

    def anywhere(self, asked: Mentions) -> tuple[Floats, Floats]:
        """For each text, how much of it the state says, and how much it says the opposite of."""
        best = np.zeros((2, len(asked.vectors)), np.float32)
        for side, vectors in zip(best, self.said, strict=True):
            for start in range(0, len(vectors), _WORDS_AT_ONCE):
                alike = vectors[start : start + _WORDS_AT_ONCE] @ asked.vectors.T
                np.maximum(side, alike.max(0), out=side)
        best, polarity = _match(best), asked.denied.astype(np.int64)
        same, opposite = best[polarity, asked.rows], best[1 - polarity, asked.rows]
        return asked.total(same), asked.total(np.maximum(opposite - same, 0))

    def by_fact(self, asked: Mentions) -> tuple[Floats, Floats]:
        """For each fact, how much of one text it says, and how much it says the opposite of."""
        words, best = self.words, np.zeros((2, self.words.texts), np.float32)
        alike = _match(asked.vectors @ words.vectors.T)
        for row, denied, share in zip(asked.rows, asked.denied, asked.shares, strict=True):
            found = np.zeros(best.size, np.float32)
            places = (words.denied != denied) * words.texts + words.owners
            np.maximum.at(found, places, alike[row, words.rows])
            best += share * found.reshape(best.shape)
        return best[0], best[1]


class AdHoc:
    def __init__(self, encoder: Encoder) -> None:
        self._meanings = encoder.meanings
        self._mentioned = Mentioned(encoder)
        self._constants = json.loads(CONSTANTS.read_bytes())
        # By fingerprint, so that it holds no text.
        self._options = LRUCache[str, _Texts](_CACHE_BYTES, _size)
        self._lock = threading.Lock()

    def texts(self, query: Query) -> list[Fact]:
        """What is asked, then the options by name, so that their order can change nothing."""
        return [_asked(query), *_described(_definition(query))]

    def estimate(self, state: State, queries: Sequence[Query]) -> list[Estimate]:
        seen = self.see(state.facts, state.encoded)
        return [self._estimate(seen, query) for query in queries]

    def see(self, facts: Sequence[Fact], encoded: Sequence[Encoded]) -> _Seen:
        windows = np.concatenate([each.vector for each in encoded])
        return _Seen(self._read(facts, encoded), self._meanings(windows.mean(0)))

    def features(self, seen: _Seen, query: Query) -> Features:
        definition = _definition(query)
        options = self._read_options(definition, query.encoded[1:])
        asked = self._read([_asked(query)], query.encoded[:1], _MAX_WORDS)
        relevance = seen.meanings @ asked.meanings[0]
        alike = seen.meanings @ options.meanings.T
        whole = options.meanings @ seen.summary
        same, opposite = seen.anywhere(options.words)
        size = math.log1p(min(len(seen.words.rows), _LONG_STATE))
        if definition.type != "noul":
            # A denied fact is like the thing that it denies, so it counts for less.
            affirmed = alike * (1 - seen.denial)[:, None]
            focused = softmax(relevance * 5) @ affirmed
            own = options.meanings @ asked.meanings[0] * bool(query.subject)
            rows = np.stack([whole + own, affirmed.max(0), focused, same, opposite], 1)
            # Options that are all like the state, or like each other, differ in more than topic.
            centre = options.meanings.mean(0)
            kinship = (len(rows) * centre @ centre - 1) / max(len(rows) - 1, 1)
            signals = [1, size, math.log(len(rows)), kinship, same.max(), whole.mean()]
            return Features(rows, signals, relevance)
        says, contradicts = seen.by_fact(asked.words)
        lead = says.max() - contradicts.max()
        described = [bool(text) for _, text in sorted(definition.options.items())]
        # "Fever: unknown" is on the topic, and says nothing of it.
        topical = asked.meanings[0] @ seen.summary if len(seen.words.rows) else 0
        yes = [
            1,
            max(lead, 0),
            max(lead, 0) ** 2,
            min(lead, 0),
            topical * (1 - contradicts.max()),
            np.multiply(described, [-1, 1]) @ (whole + same - opposite),
        ]
        rows = np.array([np.zeros(len(yes)), yes], np.float32)
        signals = [1, size, abs(lead), any(described)]
        return Features(rows, signals, (relevance + np.maximum(says, contradicts)) / 2)

    def _estimate(self, seen: _Seen, query: Query) -> Estimate:
        definition = _definition(query)
        features, signals, relevance = self.features(seen, query)
        fitted = self._constants[definition.type]
        shares = softmax(features.astype(np.float64) @ fitted["weights"])
        trust = MOST_TRUST * sigmoid(float(np.dot(signals, fitted["trust"])))
        shares = trust * shares + (1 - trust) / len(shares)
        by_name = dict(zip(sorted(definition.options), shares.tolist(), strict=True))
        probabilities = [by_name[name] for name in query.question.options]
        supporting = []
        if query.subject or definition.type == "noul":
            ranked = np.argsort(-relevance, kind="stable")[:_SUPPORTING]
            supporting = ranked[relevance[ranked] >= _MIN_SUPPORT].tolist()
        # The question has no certificate for any population, so it cannot act.
        return Estimate(probabilities, max(probabilities), ANY, supporting=supporting)

    def _read_options(self, definition: Definition, encoded: Sequence[Encoded]) -> _Texts:
        # As a choice's, which goes by the sorted names, as the rows do.
        key = definition.type + definition._replace(type="choice").fingerprint
        with self._lock:
            options = self._options.get(key)
        if options is None:
            options = self._read(_described(definition), encoded, _MAX_WORDS)
            if _size(options) <= _CACHE_BYTES:
                with self._lock:
                    self._options[key] = options
        return options

    def _read(
        self, texts: Sequence[Fact], encoded: Sequence[Encoded], most: int | None = None
    ) -> _Texts:
        means = [v[0] if len(v := each.vector) == 1 else v.mean(0) for each in encoded]
        return _Texts(self._meanings(np.array(means)), self._mentioned(texts, most))


def _definition(query: Query) -> Definition:
    definition = query.definition
    assert definition
    options = definition.options
    if len(options) == 2 and tuple(name.lower() for name in sorted(options)) == NO_YES:
        return definition._replace(type="noul")
    return definition


def _asked(query: Query) -> Fact:
    """With a subject, the instructions are the same every time, and the subject is the point."""
    definition = _definition(query)
    if query.subject:
        return Fact(query.subject)
    return Fact(definition.instructions or definition.options.get("yes", ""))


def _described(definition: Definition) -> list[Fact]:
    options = sorted(definition.options.items())
    if definition.type == "noul":
        return [Fact(description) for _, description in options]
    return [Fact(f"{_spaced(name)}: {text}" if text else _spaced(name)) for name, text in options]


def _spaced(name: str) -> str:
    return _WORD_BREAK.sub(" ", name)


def _match(cosines: Floats) -> Floats:
    return np.maximum((cosines - _UNRELATED) / (1 - _UNRELATED), 0, dtype=np.float32)


def _size(texts: _Texts) -> int:
    return texts.meanings.nbytes + texts.words.vectors.nbytes + 32 * len(texts.words.rows)
