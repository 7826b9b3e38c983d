"""A patient's sex, where the record states it plainly."""

import re

from clingate_agents.prescreen.trial import Sex
from clingate_agents.records import Record
from clingate_text import SPLITTER_RULES, find_sentences
from clingate_text.rules import any_of

_NOUN = r"(?P<sex>(?:fe)?male|(?:wo|gentle)?man|lady|girl|boy|(?-i:[FM]))\b"
_STATED = re.compile(
    rf"\b(?:(?:sex|gender) ?[:=|] ?|patient (?:is|was) (?:an? )?"
    rf"|\d{{1,3}}[ -]?(?:(?:year|yr|month|week|day)s?[ -]old|y/?o|y\.o\.),? "
    rf"(?:(?!with|who|and)[\w-]+,? ){{0,4}}?){_NOUN}",
    re.IGNORECASE,
)
# What was written of one sex may then be of the other's organs.
_TRANS = re.compile(
    r"\b(transgender|trans (wo)?man|(fe)?male.to.(fe)?male|non-?binary|intersex)\b", re.I
)
_OTHERS = "wife; husband; spouse; partner; friend; neighbor; neighbour; donor; caregiver; carer"
_RELATIVE = re.compile(rf"\b{any_of(SPLITTER_RULES['patient']['relatives'], _OTHERS)}", re.I)
_PRONOUN = re.compile(r"(?P<sex>She|Her|He|His)\b")
_FEMALE = ("f", "female", "woman", "lady", "girl", "she", "her")
_PRONOUNS = 3


def sex_of(record: Record) -> Sex | None:
    """None unless every document agrees."""
    texts = [document.text for document in record.documents]
    if any(map(_TRANS.search, texts)):
        return None
    sentences = [
        " ".join(each.text.split())
        for text in texts
        for each in find_sentences(text)
        if each.section != "relative"
    ]
    said = [
        found["sex"]
        for text in sentences
        if (found := _STATED.search(text)) and not _RELATIVE.search(text, 0, found.end())
    ]
    pronouns = [found["sex"] for text in sentences if (found := _PRONOUN.match(text))]
    said = said or pronouns * (len(pronouns) >= _PRONOUNS)
    sexes = {word.lower() in _FEMALE for word in said}
    return None if len(sexes) != 1 else "female" if sexes.pop() else "male"
