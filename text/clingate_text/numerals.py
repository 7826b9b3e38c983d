"""Makes a text's numbers plain: "one ninety" becomes 190, and dates and times are blanked."""

import re

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
    " fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())}
for _place, _word in enumerate(_TENS.split(), 2):
    _VALUES[_word] = _VALUES[f"{_word[:-1]}ies"] = 10 * _place
# "One" alone is more often a pronoun.
WORDS = frozenset([*_VALUES, "hundred"]) - {"one"}

_DIGIT = "|".join(_SMALL.split()[1:10])
_TO_99 = rf"(?:(?:{'|'.join(_TENS.split())})[ -](?:{_DIGIT})|{'|'.join(_VALUES)})\b"
_NUMERAL = re.compile(
    # The first letters of all the words make the search several times quicker.
    r"\b(?=[efhnostz])"
    rf"(?:(?:(?P<hundreds>{_DIGIT})[ -])?(?P<hundred>hundred)\b(?:(?: and)?[ -](?={_TO_99}))?"
    rf"|(?P<spoken>{_DIGIT})[ -](?:oh?[ -]|(?=\w+(?:ty|teen)\b|ten\b|eleven|twelve)))?"
    rf"(?P<rest>{_TO_99})?(?(hundred)|(?(rest)|(?!)))"
    rf"(?: point (?P<tenths>zero|{_DIGIT})\b)?",
    re.IGNORECASE,
)
_PLAIN = str.maketrans('_*"’µμ·≤≥˚º\\İ', "   'uu.<>°°/i")
# Dates, times of day and fractions.
_NO_VALUE = re.compile(
    r"(?=\d)(?<![\d.])(?:\d{4}-\d\d-\d\d(?:t[\d:.]{5,15}z?)?|\d\d?([/.-])\d\d?\1\d{2,4}|\d\d?:\d\d"
    r"|\d\d? [13]/[24])(?!\d)"
)
# As in "Platelets (10^9/L): 5". The number alone tells its unit.
_POWER_LABEL = re.compile(r"[(\[] ?[x×]? ?10[ ^e]?\d\d? ?/ ?[a-z]{1,3}3?[)\]]")
_COMA_SCORE = re.compile(r"e(?<!\we)([1-4]) ?v([1-5]) ?m([1-6])\b")
_ARROW = re.compile(r"[-=]>")
_DECADE = re.compile(r"(?<=\d0)'?s\b")
# It counts as a space, and marks where the words were.
PADDING = "\x1f"


def plain(text: str) -> str:
    """Lower case with every number in digits, and every offset as it was."""
    text = text.translate(_PLAIN).lower()
    if not WORDS.isdisjoint(re.findall(r"[a-z]+", text)):
        text = _NUMERAL.sub(_padded, text)
    text = _COMA_SCORE.sub(lambda m: str(sum(map(int, m.groups()))).ljust(len(m[0])), text)
    text = _ARROW.sub("  ", text) if ">" in text else text
    for pattern in (_NO_VALUE, _DECADE, _POWER_LABEL):
        text = pattern.sub(lambda match: " " * len(match[0]), text)
    return text


def in_digits(text: str) -> str:
    """With every spelled number in digits, "one" too, and nothing else changed."""
    return _NUMERAL.sub(_digits, text)


def _padded(match: re.Match[str]) -> str:
    return match[0] if match[0] == "one" else _digits(match).rjust(len(match[0]), PADDING)


def _digits(match: re.Match[str]) -> str:
    got = {name: words.lower() for name, words in match.groupdict("").items()}
    hundreds = _VALUES.get(got["hundreds"] or got["spoken"], bool(got["hundred"]))
    value = 100 * hundreds + sum(_VALUES.get(word, 0) for word in re.findall(r"\w+", got["rest"]))
    return f"{value}.{_VALUES.get(got['tenths'], 0)}" if got["tenths"] else str(value)
