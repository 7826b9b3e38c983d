"""Finds a quoted sentence in a record, so that evidence is always the record's own words."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cache

from clingate_agents.records import Record
from clingate_text import find_sentences

_PLAIN = str.maketrans("‘’“”–—−‑", "''\"\"----")
_CONTEXT = re.compile(r"[:?] ")
_INSIDE = re.compile(r"(?<=[^\W_])[^\W_]|(?<=\d)[.,]\d|(?<=\d[.,])\d")
_REACH = 200


@dataclass(frozen=True)
class Evidence:
    """`text` is `record.documents[document].text[start:end]`."""

    document: int
    start: int
    end: int
    text: str = field(repr=False)


def reading_order(record: Record) -> list[int]:
    """Undated documents, then the newest: where a sentence repeats, its latest date counts."""
    dates = [document.date or date.max for document in record.documents]
    return sorted(range(len(dates)), key=dates.__getitem__, reverse=True)


def gate_state(record: Record) -> list[str]:
    """`clingate fit` is given the same facts, so its certificate holds for what is served."""
    state = []
    for document in map(record.documents.__getitem__, reading_order(record)):
        state += [f"Note date: {document.date}."] if document.date else []
        state.append(document.text)
    return state


class Finder:
    """Case, spacing and the style of quotes and dashes do not count. Every other character does."""

    def __init__(self, record: Record) -> None:
        self._texts = {index: record.documents[index].text for index in reading_order(record)}
        self._folded: dict[int, tuple[str, list[int]]] = {}
        self._sentences = cache(lambda index: [*find_sentences(self._texts[index])])
        self._facts: dict[str, Evidence | None] = {}

    def fact(self, fact: str) -> Evidence | None:
        """One of the gate's facts, which may begin with a heading from further up."""
        if fact not in self._facts:
            cuts = [cut.span() for cut in _CONTEXT.finditer(fact, 0, _REACH + 2)]
            tries = [("", fact), *((fact[:stop], fact[start:]) for stop, start in cuts)]
            places = (
                place
                for search in (self._exact, self._loose)
                for heading, words in tries
                for place in search(words)
                if not heading or heading in self._texts[place[0]][: place[1]]
            )
            place = next(places, None)
            self._facts[fact] = place and self._cut(*place)
        return self._facts[fact]

    def quote(self, quote: str) -> Evidence | None:
        """The whole sentence that holds an LLM's quote, since a part may have lost its "no"."""
        words = quote.strip(" \n\"“”'.…")
        if not any(map(str.isalnum, words)):
            return None
        if not (place := next(self._exact(words), None) or next(self._loose(words), None)):
            return None
        document, start, end = place
        held = [s for s in self._sentences(document) if s.start < end and start < s.end]
        ends = [start, end, *(at for sentence in held for at in sentence[:2])]
        return self._cut(document, min(ends), max(ends))

    def _cut(self, document: int, start: int, end: int) -> Evidence:
        return Evidence(document, start, end, self._texts[document][start:end])

    def _exact(self, words: str) -> Iterator[tuple[int, int, int]]:
        for document, text in self._texts.items():
            for start in _places(text, words):
                if _stands_alone(text, start, start + len(words)):
                    yield document, start, start + len(words)

    def _loose(self, words: str) -> Iterator[tuple[int, int, int]]:
        words = "".join(map(_fold, words))
        for document, text in self._texts.items():
            if document not in self._folded:
                folds = list(map(_fold, text))
                origins = [at for at, fold in enumerate(folds) for _ in fold]
                self._folded[document] = "".join(folds), origins
            folded, origins = self._folded[document]
            for at in _places(folded, words):
                start, end = origins[at], origins[at + len(words) - 1] + 1
                if _stands_alone(text, start, end):
                    yield document, start, end


def _places(text: str, words: str) -> Iterator[int]:
    at = -1
    while words and (at := text.find(words, at + 1)) >= 0:
        yield at


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Or "male" would be found in "female", and "was 7" in "was 7.9"."""
    return not (_INSIDE.match(text, start) or _INSIDE.match(text, end))


@cache
def _fold(character: str) -> str:
    if character.isspace() or not character.isprintable():
        return ""
    return unicodedata.normalize("NFKD", character.translate(_PLAIN)).casefold()
