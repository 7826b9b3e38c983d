"""Tells a subheading or a preamble, which asks nothing of a patient, from a criterion."""

import re

from clingate_agents.prescreen.groups import is_numbered, names_people


def _words(listed: str) -> re.Pattern[str]:
    return re.compile(f"(?:{'|'.join(listed.split())})s?", re.IGNORECASE)


# A lead-in made only of these words adds nothing to the list that follows it.
_FORMULA = _words(
    r"""a additional all also an and any anyone apply applies are as at be below can candidate
    characteristic condition consider\w* criteri\w+ each eligib\w+ enrol\w+ ent(er|ry) exclu\w+
    follow(ing)? for from fulfil\w* has have if in inclu\w+ individual ineligible into is least may
    meet\w* met more must need none not of one only or order participa\w+ patient people person
    potential present presence qualify required requirement satisfy shall should specific study
    selection subject that the these they this those to trial volunteer we who will with"""
)
_TOPICS = _words(
    r"""additional and assessment characteristic clinical concomitant concurrent condition
    contraceptive barrier criteri\w+ demographic diagnostic disease exclusion experience general
    inclusion laboratory lifestyle medical medication of other participant patient population prior
    related reproductive requirement safety specific status study subject target therap(y|ie)
    type"""
)
# Alone these head a topic, but with a colon they may be the name of the value below.
_FIELDS = _words("age body consent gender informed sex weight")
_CHOICE = re.compile(r"\b(any|one|two|three|four|\d|either|least|none|not)\b", re.IGNORECASE)
_POINTS_DOWN = re.compile(r"\b(following|below|these)\b( \w+)?( criteri\w+| conditions)?", re.I)
_VALUE = re.compile(r"[<>≤≥=]|\b\d")
_LONGEST = 8


def _split(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def is_formula(text: str) -> bool:
    return all(map(_FORMULA.fullmatch, _split(text)))


def is_preamble(text: str, inclusion: bool) -> bool:
    """ "Must meet all of these", or "excluded by any of these", is what a section means anyway."""
    found = _POINTS_DOWN.search(text)
    opening = text[: found.end()] if found and "criteri" in found[0].lower() else text
    if not is_formula(opening):
        return False
    if inclusion:
        return not _CHOICE.search(opening) and not re.search("exclu", text, re.IGNORECASE)
    return not re.search(r"\ball of\b|\ball the\b", text, re.IGNORECASE)


def is_for_all(text: str) -> bool:
    return bool(re.fullmatch(r"(for )?(all|both) \w+s ?:?", text, re.IGNORECASE))


def is_topic(text: str) -> bool:
    """As in "Prior/Concomitant Therapy" or "Obesity-related"."""
    words = _split(text)
    if text.endswith(":") and len(words) < 3 and any(map(_FIELDS.fullmatch, words)):
        return False
    if is_for_all(text):
        return True
    known = all(_TOPICS.fullmatch(word) or _FIELDS.fullmatch(word) for word in words)
    return bool(words) and (known or bool(re.fullmatch(r"\w+[- ]related:?", text, re.IGNORECASE)))


def is_cohort(text: str) -> bool:
    """As in "Cohort B" or "Healthy volunteers:"."""
    name = text.rstrip(": ")
    if re.search(r"\b(following|below|of|with|either|if|who|have|must)$", name, re.IGNORECASE):
        return False
    plain = name.lower().startswith("for ") or not (_VALUE.search(name) or _CHOICE.search(name))
    return is_numbered(name) or (plain and len(name.split()) <= _LONGEST and names_people(name))


def could_be_title(text: str) -> bool:
    short = len(text.split()) <= _LONGEST and not re.search(r"[<>≤≥=]|[.;,]$", text)
    return short and text[0].isupper()
