"""Turns a criterion or a fact into tokens: cues, concepts, quantities, dates and other words."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clingate_server.heads.criteria.vocabulary import GRAMMAR, PHRASES, PREFIXES, stem
from clingate_text import quantities
from clingate_text.numerals import in_digits
from clingate_text.quantities import PLAIN, Interval, Quantity
from clingate_text.times import find_dates

# The kinds of token that say what a phrase is about.
TERMS = frozenset({"word", "concept", "measure", "qualifier", "alters", "scale", "test"})
JOINS = frozenset({"and", "or", "slash", "comma"})
_NAMED_BY_TEXT = ("qualifier", "alters", "scale", "cause")

_REPEATED = re.compile(r"\b(\d+) \(\1\)")
# A number alone is a year only after one of these.
_BEFORE_YEARS = ("in ", "since ", "until ", "(")
_CLOCK = re.compile(r"t[\d:.+z-]{5,20}")
_ROMANS = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}
_STEP = r"(?:iv|i{1,3}|v|\d)[abc]?\b"
_RANKED = re.compile(
    rf"\b((?:nyha|class|stage|grade)\)?:? (?:of |is |was |[<>]=? ?)?)"
    rf"({_STEP}(?:(?:,? or |, | to | and | ?[-–/] ?)(?:class |stage |grade )?{_STEP}){{0,4}})",
    re.I,
)
_HEIGHT = re.compile(r"""\b([2-7]) ?(?:'|ft|feet) ?(\d\d?) ?(?:"|in\b|inches)""", re.I)
_LISTED = re.compile(r"(?<![\d./-])(\d)(?:, ?\d){0,4}(?:,? or |, ?|/)(\d)(?![\d/%]|\.\d)")
_REWRITES, _NUMBER_REWRITES = (
    [(re.compile(old.replace("{n}", r"-?\.?\d"), re.I), new) for old, new in GRAMMAR[name]]
    for name in ("rewrites", "number_rewrites")
)
_HAS_NUMBER = re.compile(r"\d|uln|(?:nyha|class|stage|grade)", re.I)
_ANCHOR = rf"(?:{GRAMMAR['anchors']})\b"
_TOKEN = re.compile(
    rf" *(?:(?P<quantity>{quantities.PATTERN})"
    rf"(?P<ago> ?(?:ago|earlier|previously|since|(?:prior to|before|preceding|of|from) {_ANCHOR})\b"
    rf"| ?prior\b(?! to))?|(?P<anchor>(?:at|on|during|prior to|before) {_ANCHOR})"
    r"|(?P<word>[^\W_]+)(?P<suffix>-\d{1,3}\b(?![.,]\d|[-%]))?|(?P<mark>\S))"
)


class Token(NamedTuple):
    kind: str
    value: str = ""
    # Of the kinds "quantity" and "ago". A "date" has its days as an interval here.
    amount: Quantity = Quantity(Interval(0, 0), PLAIN)
    # Of "brackets": what they hold.
    inside: tuple["Token", ...] = ()


Tokens = Sequence[Token]


class Scanned(NamedTuple):
    # With its shorthand spelt out.
    text: str
    tokens: list[Token]
    # Where each token is in `text`.
    spans: list[tuple[int, int]]


def scan(text: str) -> Scanned:
    text = _rewritten(text)
    lower = text.lower()
    text = text if len(text) == len(lower) else lower
    # A word is held as itself and its stem until the phrases are known.
    pieces: list[Token | tuple[str, str]] = []
    spans: list[tuple[int, int]] = []
    at, dates = 0, _dates(lower)
    while match := _TOKEN.match(lower, at):
        start, at = match.end() - len(match[0].lstrip()), match.end()
        if start in dates:
            at, token = dates[start]
            pieces.append(token)
        elif word := match["word"]:
            if match["suffix"] and PHRASES.get((word,), "?")[0] in ("measure", "age"):
                at = match.end("word")
            pieces.append((text[start:at], stem(lower[start:at])))
        elif match["quantity"]:
            amount = quantities.quantity(match)
            ago = amount.unit.dimension == "time" and (match["ago"] or match["within"])
            pieces.append(Token("ago" if ago else "quantity", match["first"], amount))
        elif match["mark"] and (match["mark"],) in PHRASES:
            pieces.append((match["mark"], match["mark"]))
        elif match["mark"] in ("<", ">"):
            pieces.append(Token("hedge"))
        if len(spans) < len(pieces):
            spans.append((start, at))
    found = list(_phrases(pieces))
    return Scanned(
        text,
        [token for token, _, _ in found],
        [(spans[first][0], spans[last - 1][1]) for _, first, last in found],
    )


def _dates(text: str) -> dict[int, tuple[int, Token]]:
    """By where each starts: where it ends, and its token."""
    found = {}
    for time, first, last in find_dates(text) if any(map(str.isdigit, text)) else ():
        days = Quantity(Interval(first.toordinal(), last.toordinal()), PLAIN)
        sure = time.kind != "year" or text.endswith(_BEFORE_YEARS, 0, time.start)
        if sure:
            clock = _CLOCK.match(text, time.end)
            found[time.start] = clock.end() if clock else time.end, Token("date", amount=days)
    return found


def plain(text: str) -> str:
    """Without the variants of a character that a fact has already lost."""
    pieces = (text[start : start + 512] for start in range(0, len(text), 512))
    return "".join(unicodedata.normalize("NFKC", piece) for piece in pieces).replace("’", "'")


def _rewritten(text: str) -> str:
    text = " ".join(text.replace("μ", "u").split())
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _REPEATED.sub(r"\1", in_digits(text))
    if _HAS_NUMBER.search(text):
        text = _HEIGHT.sub(lambda m: f"{12 * int(m[1]) + int(m[2])} inches", " ".join(text.split()))
        for pattern, replacement in _NUMBER_REWRITES:
            text = pattern.sub(replacement, text)
        text = _LISTED.sub(_as_range, _RANKED.sub(_ranks, " ".join(text.split())))
    return text


def _ranks(match: re.Match[str]) -> str:
    steps = re.sub("class |stage |grade ", "", match[2].lower()).replace(" and ", " or ")
    steps = re.sub(r"\b(iv|i{1,3}|v)(?=[abc]?\b)", lambda roman: _ROMANS[roman[0]], steps)
    return match[1] + re.sub(r"(?<=\d)([abc])", r" substage\1", steps)


def _as_range(match: re.Match[str]) -> str:
    """Reads "0, 1 or 2" as 0-2."""
    digits = "".join(filter(str.isdigit, match[0]))
    return f"{match[1]}-{match[2]}" if digits in "0123456789" else match[0]


def _phrases(pieces: list[Token | tuple[str, str]]) -> Iterator[tuple[Token, int, int]]:
    """Each token, and the pieces that it is made of."""
    stems = ["" if isinstance(piece, Token) else piece[1] for piece in pieces]
    at = 0
    while at < len(pieces):
        piece = pieces[at]
        if isinstance(piece, Token):
            yield piece, at, at + 1
            at += 1
            continue
        found, end = _single(*piece), at + 1
        reach = end
        while tuple(stems[at:reach]) in PREFIXES and reach < len(stems):
            reach += 1
            if longer := PHRASES.get(tuple(stems[at:reach])):
                found, end = longer, reach
        kind, value = found or _elided(stems, at) or ("word", piece[1])
        value = " ".join(stems[at:end]) if kind in _NAMED_BY_TEXT else value
        yield Token(kind, "test" if kind == "test" else value), at, end
        at = end


def _single(word: str, root: str) -> tuple[str, str] | None:
    return PHRASES.get((word,)) or PHRASES.get((word.lower(),)) or PHRASES.get((root,))


def _elided(stems: list[str], at: int) -> tuple[str, str] | None:
    """The concept that shares a word with its neighbour: "renal" in "renal or hepatic disease",
    or "c" in "hepatitis b or c"."""
    joins = ("or", "and", ",", "/")
    pairs = []
    if stems[at + 1 : at + 2] and stems[at + 1] in joins:
        pairs += [(stems[at], head) for head in stems[at + 3 : at + 9]]
    if at > 2 and stems[at - 1] in joins and len(stems[at]) == 1:
        pairs.append((stems[at - 3], stems[at]))
    return next(
        (found for pair in pairs if (found := PHRASES.get(pair)) and found[0] in TERMS), None
    )
