"""Numbers in words, as dictation gives them: "one ninety", "seven point five"."""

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
    rf"\b(?:(?:(?P<hundreds>{_DIGIT})[ -])?(?P<hundred>hundred)\b(?:(?: and)?[ -](?={_TO_99}))?"
    rf"|(?P<spoken>{_DIGIT})[ -](?:oh?[ -]|(?=\w+(?:ty|teen)\b|ten\b|eleven|twelve)))?"
    rf"(?P<rest>{_TO_99})?(?(hundred)|(?(rest)|(?!)))"
    rf"(?: point (?P<tenths>zero|{_DIGIT})\b)?"
)
# It counts as a space, and marks where the words were.
PADDING = "\x1f"


def in_digits(text: str) -> str:
    """Lower-case text with its numerals in digits, padded so that every offset stays."""
    return _NUMERAL.sub(_digits, text)


def _digits(match: re.Match[str]) -> str:
    if match[0] == "one":
        return match[0]
    hundreds = _VALUES.get(match["hundreds"] or match["spoken"], bool(match["hundred"]))
    value = 100 * hundreds + sum(_VALUES[word] for word in re.findall(r"\w+", match["rest"] or ""))
    tenths = f".{_VALUES[match['tenths']]}" if match["tenths"] else ""
    return f"{value}{tenths}".rjust(len(match[0]), PADDING)
