"""The word lists: what each known phrase is, and which concepts are kinds of which."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from clingate_text.phrases import examples
from clingate_text.quantities import MEASURES
from clingate_text.rules import data

_DATA = Path(__file__).with_name("data")
_PIECES = re.compile(r"\w+(?:-\d+\b)?|[^\w\s-]")
_BRITISH = re.compile(r"(?<=\w)[ao](?=e[a-z]{2})|^o(?=e)|(?<=rh)o(?=ea)|(?<=pn)o(?=ea)|(?<=umo)u")


@cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads((_DATA / f"{name}.toml").read_text("utf-8"))


GRAMMAR = table("grammar")


def stem(word: str) -> str:
    """One spelling for a lower-case word's singular and plural, British and American."""
    if "e" in word or "u" in word:
        word = _BRITISH.sub("", word)
    if len(word) < 4 or word[-1] != "s" or word.endswith(("ss", "us", "is")):
        return word
    return f"{word[:-3]}y" if word.endswith("ies") else word[:-1]


def concepts() -> Iterator[tuple[list[str], list[str]]]:
    for line in (_DATA / "concepts.txt").read_text("utf-8").splitlines():
        if line and line[0] != "#":
            names, _, kinds = line.partition(" < ")
            yield names.split(", "), kinds.split(", ") if kinds else []


def entries() -> Iterator[tuple[tuple[str, ...], tuple[str, str]]]:
    """Each phrase as words, with its kind and value. A word with a capital keeps its case."""
    lists = [(names, "concept", names[0]) for names, _ in concepts()]
    lists += [(each["names"].split(", "), "measure", name) for name, each in MEASURES.items()]
    for key, text in GRAMMAR["cues"].items():
        kind, _, value = key.partition(":")
        phrases = re.split(r",\s+", text) if re.search(r"\w", text) else text.split()
        lists.append((phrases, kind, value))
    unsettled = data("status")["unsettled"]
    lists.append((examples(unsettled["before"]), "doubt", ""))
    lists.append((examples(unsettled["after"]), "doubt_back", ""))
    for phrases, kind, value in lists:
        for phrase in phrases:
            words = _PIECES.findall(phrase)
            # A verb keeps its "s": "presents" is not "present".
            if len(words) > 1 or kind not in ("verb", "deny"):
                words = [stem(word) if word.islower() else word for word in words]
            yield tuple(words), (kind, value)


PHRASES = dict(entries())
PREFIXES = {words[:end] for words in PHRASES for end in range(1, len(words))}
PARENTS = {names[0]: kinds for names, kinds in concepts()}
_BY_ENDING = {ending: kind for kind, endings in GRAMMAR["endings"].items() for ending in endings}
_ENDINGS = tuple(_BY_ENDING)


@lru_cache(len(PARENTS) * 2)
def _ancestors(concept: str) -> frozenset[str]:
    return frozenset([concept]).union(*map(implied, PARENTS[concept]))


def implied(term: str) -> frozenset[str]:
    """The term, and everything that it is a kind of."""
    if term in PARENTS:
        return _ancestors(term)
    if term.endswith(_ENDINGS):
        return implied(_BY_ENDING[next(filter(term.endswith, _ENDINGS))]) | {term}
    return frozenset([term])
