"""Finds listed phrases in a sentence, at a cost that does not grow with the list.

A list separates its phrases with semicolons. In a phrase:

    a|b_c    either "a" or "b c"         [a|b]    the same, or nothing
    ~        one to four other words     #        a number
    *oma     any other word that ends so  MI       capitals match only capitals

Case, hyphens, slashes, the apostrophe in "n't", plurals and British spellings make no other
difference.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

_TOKEN = re.compile(
    r"\d+(?:[.:]\d+)+|[^\W_]+(?:['’][^\W_]+)?|[,;:?]|(?<!\b[A-Z])\.(?=\s)|\.(?=\s+[A-Z]|$)"
)
_GAP = 4
# A gap never hides these: "the aneurysm had not ruptured" is no rupture.
_NO_GAP = frozenset([*",;:?.", "no", "not", "never", "without", "but", "and", "or", "he", "she"])
_LABELS = ""


class Token(NamedTuple):
    start: int
    end: int
    key: str
    # The word itself, if it is in capitals.
    capitals: str


class Match(NamedTuple):
    """Tokens `first` up to, and not including, `last`."""

    first: int
    last: int
    label: str


def tokenize(text: str) -> list[Token]:
    return [Token(*found.span(), *_keys(found[0])) for found in _TOKEN.finditer(text)]


@lru_cache(1 << 14)
def _keys(word: str) -> tuple[str, str]:
    key = word.lower().replace("’", "'").removesuffix("'s").replace("n't", "nt")
    if len(key) > 3:
        key = re.sub(r"is(?=ed$|ation|ing$)", "iz", re.sub("[ao]e", "e", key))
        key = re.sub(r"(?<![siu])s$", "", key)
    return key, word if word.isupper() else ""


class Phrases:
    """A trie over words."""

    def __init__(self) -> None:
        self._root: dict[str, Any] = {}
        self._endings: tuple[str, ...] = ()

    def add(self, listed: str, label: str) -> None:
        """Phrases in the notation above."""
        for phrase in filter(None, map(str.split, listed.split(";"))):
            for words in product(*map(_choices, phrase)):
                self._insert([key for choice in words for key in choice], label)
            self._endings += tuple(word[1:] for word in phrase if word.startswith("*"))

    def add_literal(self, text: str, label: str) -> None:
        keys = (each.capitals if len(text) < 5 else "" for each in tokenize(text))
        self._insert([a or b.key for a, b in zip(keys, tokenize(text), strict=True)], label)

    def find(self, tokens: Sequence[Token]) -> Iterator[Match]:
        """Every match, overlapping ones too."""
        for first, token in enumerate(tokens):
            listed = _LABELS in self._root.get(token.key, ())
            if not listed and token.key.endswith(self._endings):
                ending = next(each for each in self._endings if token.key.endswith(each))
                yield from (Match(first, first + 1, x) for x in self._root[f"*{ending}"][_LABELS])
            paths = [(self._root, first)]
            while paths:
                node, at = paths.pop()
                if _LABELS in node:
                    yield from (Match(first, at, label) for label in node[_LABELS])
                if at == len(tokens):
                    continue
                _, _, key, capitals = tokens[at]
                if key in node:
                    paths.append((node[key], at + 1))
                if capitals and capitals in node:
                    paths.append((node[capitals], at + 1))
                if "#" in node and key[0].isdigit():
                    paths.append((node["#"], at + 1))
                if "~" in node:
                    for end in range(at, min(at + _GAP, len(tokens))):
                        if tokens[end].key in _NO_GAP:
                            break
                        paths.append((node["~"], end + 1))

    def _insert(self, keys: Sequence[str], label: str) -> None:
        node = self._root
        for key in keys:
            node = node.setdefault(key, {})
        if keys and label not in node.setdefault(_LABELS, []):
            node[_LABELS].append(label)


def _choices(slot: str) -> list[list[str]]:
    choices = [
        [word if word.isupper() else _keys(word)[0] for word in choice.split("_")]
        for choice in slot.strip("[]").split("|")
    ]
    return [*choices, []] if slot.startswith("[") else choices


def longest(matches: Iterable[Match]) -> list[Match]:
    """From left to right, without overlaps. A span keeps all its labels."""
    kept: list[Match] = []
    for match in sorted(set(matches), key=lambda each: (each.first, -each.last, each.label)):
        if not kept or match.first >= kept[-1].last or match[:2] == kept[-1][:2]:
            kept.append(match)
    return kept


def examples(listed: str) -> list[str]:
    """Each phrase in its shortest plain form."""
    phrases = (phrase.split() for phrase in listed.split(";") if not {*"~#*"} & {*phrase})
    plain = (" ".join(s.split("|")[0] for s in slots if s[0] != "[") for slots in phrases)
    return [phrase.replace("_", " ") for phrase in plain if phrase]
