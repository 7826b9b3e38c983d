"""Finds the criteria that are only for one sex, or for one cohort."""

import re
from collections.abc import Sequence
from dataclasses import replace

from clingate_agents.prescreen.trial import Criterion, Sex

_KINDS = "cohort|part|arm|group|phase|stratum|category|module|panel"
_ID = r"(?-i:[IV]{1,3}[ab]?|[A-Z]\d?|\d{1,2}[A-Za-z]?)\b"
_NUMBERED = rf"\b(?:{_KINDS})s? {_ID}(?:(?:,? and |,? or |, | ?[&/] ?)(?:(?:{_KINDS}) )?{_ID})*+"
_WHO = "(?:patients?|subjects?|participants?)"
_ROW_FOR = re.compile(
    rf"^(?:only )?(?:for|in) (?:{_WHO} (?:enrolled )?in )?(?:the )?({_NUMBERED})"
    rf"(?: {_WHO})?(?: only)? ?[:,–-]"
    rf"|^[\[(]?({_NUMBERED})(?: {_WHO})?(?: only)?(?: \([^()]*\))?(?: ?[:\])]| [–-] )"
    rf"|\((?:(?:for|in) )?({_NUMBERED}) only\)\.?$",
    re.IGNORECASE,
)
_PEOPLE = re.compile(
    rf"\b({_WHO}|{_KINDS}|volunteer|control|case|parent|caregiver|carer|mother|father|child(ren)?"
    r"|adult|adolescent|neonate|infant|donor|recipient|healthy|clinician|provider|physician|nurse"
    r"|staff|resident|family|worker|partner|escalation|expansion|sub-?study|optional)s?\b",
    re.IGNORECASE,
)
_SIDE_STUDY = re.compile(r"\b(sub-?study|optional|escalation|expansion)\b", re.IGNORECASE)
_NOUNS: dict[Sex, str] = {
    "female": r"\b(?:wom[ae]n|females?|girls?|wocbp|fcbp)\b",
    "male": r"\b(?:m[ae]n|males?|boys?)\b",
}
_BEFORE = r"(?:(?:an?|all|any|adult|healthy|fertile|sexually active|(?:pre|post)-?menopausal) )*"
_CONDITIONAL = r"(?:for|in|if) (?:the )?(?:\w+ is )?"
_MODAL = re.compile(
    r"\b(must|should|shall|will|need|agree\w*|required|willing|eligible|may)\b", re.I
)
_PRECAUTION = re.compile(
    r"contracept|birth control|pregnancy test|hcg|steril|sperm|condom"
    r"|not (be )?pregnant|child.?bearing",
    re.IGNORECASE,
)
_ANY_NOUN = f"(?:{'|'.join(_NOUNS.values())})"
_EITHER_SEX = re.compile(
    rf"\b(either|both|any|all) (sex|gender)|{_ANY_NOUN}(?: and | or | and/or | ?[/&] ?){_ANY_NOUN}",
    re.IGNORECASE,
)


def names_people(heading: str) -> bool:
    return bool(_PEOPLE.search(heading)) or heading.lower().startswith("for ")


def is_numbered(heading: str) -> bool:
    """Whether it is as in "Cohort B" or "Part 2 (expansion)"."""
    return bool(re.fullmatch(rf"(?:for )?{_NUMBERED}(?: only)?(?: ?[(:–-].*)?", heading, re.I))


def key(cohort: str) -> str:
    """What two spellings of one cohort share."""
    words = re.sub(rf"\b(for|the|only|{_WHO})\b|s\b|\W", " ", cohort.lower()).split()
    return " ".join(words) or "patient"


def tagged(criteria: Sequence[tuple[Criterion, str]]) -> list[Criterion]:
    """Each criterion comes with the heading that it stands under, if any."""
    # One heading, such as "Patients with diabetes", is a condition. Several are alternatives.
    headings = [h for c, h in criteria if c.kind == "inclusion" and names_people(h)]
    alternatives = {key(each): re.sub("^[Ff]or ", "", each) for each in reversed(headings)}
    alternatives = alternatives if len(alternatives) > 1 else {}
    rows = [each for each, _ in criteria]
    openings = {_opening(c.text) for c in rows if c.kind == "inclusion" and not _is_aside(c.text)}
    both_sexes = openings >= _NOUNS.keys() or any(map(_admits_both, rows))
    return [
        replace(each, sex=_sex(each, both_sexes), cohorts=_cohorts(each, heading, alternatives))
        for each, heading in criteria
    ]


def _cohorts(criterion: Criterion, heading: str, alternatives: dict[str, str]) -> tuple[str, ...]:
    if named := _numbered(heading):
        return named
    if heading and key(heading) in alternatives:
        return (alternatives[key(heading)],)
    if _SIDE_STUDY.search(heading):
        return (heading,)
    found = _ROW_FOR.search(criterion.text)
    return _numbered(found[found.lastindex or 0]) if found else ()


def _numbered(text: str) -> tuple[str, ...]:
    if not (found := re.search(_NUMBERED, text, re.IGNORECASE)):
        return ()
    kind, rest = found[0].split(" ", 1)
    return tuple(
        f"{kind.lower().removesuffix('s').title()} {n}" for n in re.findall(rf"\b{_ID}", rest)
    )


def _mentioned(text: str) -> list[Sex]:
    # "Men with female partners" is about men.
    own = re.sub(r"\b((fe)?male )?(sexual )?partners?\b[^.;]*|\bsex with \w+", "", text, flags=re.I)
    return [sex for sex, nouns in _NOUNS.items() if re.search(nouns, own, re.IGNORECASE)]


def _opening(text: str) -> Sex | None:
    """The sex that it begins with, if it names no other."""
    if len(sexes := _mentioned(text)) != 1:
        return None
    start = rf"(?:{_CONDITIONAL})?{_BEFORE}{_NOUNS[sexes[0]]}"
    return sexes[0] if re.match(start, text, re.IGNORECASE) else None


def _is_aside(text: str) -> bool:
    """Whether it says what one sex must do, and not that a patient must be of that sex."""
    noun = rf"{_BEFORE}{_ANY_NOUN}(?: {_WHO})?"
    if re.match(rf"{_CONDITIONAL}{noun}|{noun}(?: only)? ?:", text, re.IGNORECASE):
        return True
    goes_on = re.match(rf"{noun} (?!{_WHO}|aged?\b|between|and\b|only)[a-z]", text, re.IGNORECASE)
    tested = re.search(r"potential.*(test|contracept|birth control)", text, re.IGNORECASE)
    return bool(goes_on and _PRECAUTION.search(text) and (_MODAL.search(text) or tested))


def _admits_both(criterion: Criterion) -> bool:
    says_so = _EITHER_SEX.search(criterion.text) and not _PRECAUTION.search(criterion.text)
    return criterion.kind == "inclusion" and bool(says_so)


def _sex(criterion: Criterion, both_sexes: bool) -> Sex | None:
    text = criterion.text
    if not (sex := _opening(text)) or len(text.split()) < 3:
        return None
    if criterion.kind == "inclusion":
        return sex if both_sexes or _is_aside(text) else None
    # "Women who are pregnant, or anyone with cancer" goes on to everyone.
    plain = re.sub(r"\bor (older|younger|more|less|above|below|over|under)\b", "", text)
    labelled = re.match(rf"{_CONDITIONAL}|[\w ]+:", text, re.IGNORECASE)
    return sex if labelled or not re.search(r"\b(or|and)\b|[,;]|\. \w", plain) else None
