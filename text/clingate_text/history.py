"""Which parts of a medical history the facts cover, and which are still to be asked about."""

from collections.abc import Callable, Iterable

from clingate_text.phrases import Phrases, Token, longest, tokenize
from clingate_text.rules import data, entries
from clingate_text.splitter import Fact

_RULES = data("history")
_FILLERS = entries(_RULES["fillers"])
# In the order in which to ask.
PARTS: tuple[str, ...] = tuple(_RULES["parts"])


def _phrases(side: str) -> Phrases:
    phrases = Phrases()
    for part, lists in (*_RULES["parts"].items(), ("", _RULES["none"])):
        listed = f"{lists.get('named', '')};{lists.get(side, '')}"
        phrases.add(listed.format_map(_RULES["words"]), part)
    return phrases


_ASKED, _TOLD = _phrases("asked"), _phrases("told")


def _words(text: str) -> list[Token]:
    return [token for token in tokenize(text) if token.key not in _FILLERS]


def covered(fact: Fact) -> set[str]:
    """A denial covers a part, and so does "I don't know": it would not help to ask again."""
    sides = (_ASKED, fact.context), (_TOLD, fact.text)
    found = (longest(phrases.find(_words(text))) for phrases, text in sides if text)
    return {match.label for matches in found for match in matches} - {""}


def missing(facts: Iterable[Fact], parts: Callable[[Fact], Iterable[str]] = covered) -> list[str]:
    """A caller that remembers what each fact has `covered` can give that as `parts`."""
    known = {part for fact in facts for part in parts(fact)}
    return [part for part in PARTS if part not in known]
