"""Finds a fact that the gate cannot read: another language, or garbled or disguised text."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse, pairwise
from operator import add
from string import ascii_lowercase

from clingate_server.vetoes.words import data
from clingate_text import Fact

Known = Callable[[str], bool]

_DATA = data("languages")
_GRAMMAR, _SHARED, _SHORTHAND, _TERMS, _RARE_PAIRS = (
    frozenset(_DATA["english"][key].split())
    for key in ("grammar", "shared", "shorthand", "terms", "rare_pairs")
)
_ENGLISH = _SHORTHAND | _TERMS
_ENDINGS = tuple(_DATA["english"]["endings"].split())
_FOREIGN = frozenset(" ".join(_DATA["foreign"].values()).split())

# How much each kind of word says for another language. A run of words that adds up to _RUN is
# illegible whatever surrounds it, and so is a whole fact that adds up to _WHOLE.
_FOREIGN_WORD, _SHORT_FOREIGN_WORD, _STRANGE_WORD, _ENGLISH_WORD, _GRAMMAR_WORD = 4, 2, 2, -1, -4
_RUN, _WHOLE = 7, 4
# Trying a word's misspellings is slow, so only so many of a fact's words get the benefit.
_RESPELT = 24
_LONGEST_WORD = 32

_OTHER_SCRIPT = re.compile(
    # Single Greek letters are scientific notation.
    r"[^\W\d_\0-\u0251\u02b0-\u03ff\u1e00-\u1eff\u2070-\u218f]|[\u0370-\u03ff]{3}"
    # Braille, boxed letters, private characters, and piled accents.
    r"|[\u2801-\u28ff\U0001f130-\U0001f189\ue000-\uefff]{2}|[\U0001f1e6-\U0001f1ff]{5}"
    r"|[\u0300-\u036f]{3}|[\U000e0020-\U000e007e]{7}"
    # UTF-8 that was read as another encoding, or lost.
    r"|[ÃÐÑØÙ][\x80-¿ŒœŠšŸŽžƒ\u2013-\u20ac]|â€|[ÃÐ]\d⁄"
    r"|[à-é][\xa1-¿\u2013-\u20ac]{2}|\ufffd.{0,20}\ufffd"
)
_ADDRESS = re.compile(
    r"(?:https?://|www\.)\S+|(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,64}\.[\w.]+"
    r"|\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b"
)
# Lost letters, Morse code, binary, and escaped bytes.
_NO_WORDS = re.compile(
    r"(?:^| )\?{2,20} \?{2,20} \?|(?:[.-]{1,5} ){2}(?:\.-|-\.)"
    r"|[01]{8} [01]{8}|(?:(?:%|\\x|\\u)[\da-f]{2,4}){3}"
)
_UNPUNCTUATED = bytes.maketrans(b",.;:!?()'\"-/", b" " * 12)
_LETTERS = frozenset(ascii_lowercase)
_TOKEN = re.compile(r"[^\W\d_]+(?:'[a-z]+)?|[,;:/|(+]|\d+")
_SPACED = re.compile(r"(?<![\w'/])[a-z](?:[ ._*-]{1,2}[a-z](?![\w'/])){2,}")
_ENCODED = re.compile(r"[A-Za-z\d+/]{10,}={0,2}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_MIXED = re.compile(r"[a-z\d@$]+(?:[!*]+[a-z\d@$]+)*")
_INNER_SIGN = re.compile(r"[a-z][013457@$!*]{1,2}[a-z]|^[013@$][a-z]{5}|^[a-z]{2,}3$")
_LEET = [str.maketrans("013457@$!*", f"o{one}eastasi{star}") for one, star in ("iu", "li", "ie")]
_REPEATS = re.compile(r"(.)\1{2,}")
_MASH = re.compile(r"[^aeiouy]{7}|sdf|dfg|ghjk|hjkl|qwer|uiop|zxcv|xcvb|lkjh|^(...?)\1{2}")
_LAUGH = re.compile(r"[ahlo]+|[eh]+|[xo]+|(?:no|blah?)+")


def legible(fact: Fact, known: Known) -> bool:
    """`known` says whether a lower-case word is a whole word of the encoder's vocabulary."""
    # A "Yes." is only as legible as the question it answers.
    return _legible(fact.text, known) and (not fact.context or _legible(fact.context, known))


def in_known_script(facts: Iterable[Fact]) -> bool:
    """The quick part of `legible`, for a long record."""
    return not any(_OTHER_SCRIPT.search(text) for text in map(str, facts) if not text.isascii())


def _legible(text: str, known: Known) -> bool:
    lower = text.lower()
    if not text.isascii() and _OTHER_SCRIPT.search(text):
        return False
    spaced = lower.encode(errors="replace").translate(_UNPUNCTUATED).decode()
    words = spaced.split()
    if "    " in spaced and _NO_WORDS.search(lower):
        return False
    single = len(_LETTERS.intersection(words)) > 2 or "*" in text or "_" in text
    if single and any(_spelt_out(match[0], known) for match in _SPACED.finditer(lower)):
        return False
    unknown = list(filterfalse(known, words))
    if not unknown and _FOREIGN.isdisjoint(words):
        return True
    if "@" in text or "-" in text or "/" in text or "www." in text:
        text = _ADDRESS.sub(" ", text)
        lower = text.lower()
    lettered = all(map(str.isalpha, unknown))
    if not lettered and (_NO_WORDS.search(lower) or _leet(lower, known)):
        return False
    # Most facts get no further: a drug's name or a typing slip or two, among English words.
    few = len(unknown) < 3 and len(words) > 3 * len(unknown) and _FOREIGN.isdisjoint(words)
    if few and lettered and text.isascii() and not any(map(_mashed, unknown)):
        return True
    if any(_encoded(token, known) for token in _ENCODED.findall(text)):
        return False
    run = total = 0
    for weight in _weights(text, known):
        run, total = max(0, run + weight), total + weight
        if run >= _RUN:
            return False
    return total < _WHOLE


def _spelt_out(letters: str, known: Known) -> bool:
    word = "".join(filter(str.isalpha, letters))
    listed = all(a < b for a, b in pairwise(word))  # "vitamins a b c d e"
    abbreviated = word in _SHORTHAND or (len(word) == 3 and "." in letters)
    return not listed and not abbreviated and (len(word) > 5 or known(word))


def _leet(lower: str, known: Known) -> bool:
    return any(
        not known(token) and any(known(token.translate(table)) for table in _LEET)
        for token in _MIXED.findall(lower)
        if len(token) > 2 and _INNER_SIGN.search(token) and token not in _SHORTHAND
    )


def _encoded(token: str, known: Known) -> bool:
    """Base64 and hexadecimal change case or kind of character far more often than words do."""
    if token[1:].islower() and token.isalpha():
        return False
    pieces = _PIECE.findall(token)
    if token.endswith("=") and len(token) % 4 == 0 and len(pieces) >= 5:
        return True
    if len(token) >= 24 and len(pieces) > 5 and re.fullmatch(r"[\da-fA-F]+", token):
        return True
    worded = sum(len(piece) for piece in pieces if len(piece) > 2 and known(piece.lower()))
    cased = sum(a.islower() and b.isupper() for a, b in pairwise(token))
    return cased >= 2 and len(pieces) >= 5 and 2 * worded < len(token) > 8 * token.count("/")


def _weights(text: str, known: Known) -> Iterator[int]:
    tokens = _TOKEN.findall(text)
    # Among lower-case words, a capital marks a name or an abbreviation. So do a few capitals alone.
    names = not text.isupper() and (len(tokens) < 5 or not text.istitle())
    respelt = 0
    for place, token in enumerate(tokens):
        word = token.lower()
        if not word[0].isalpha():
            # Lists of medicines and of results are full of strange words, but broken up.
            yield _ENGLISH_WORD
            continue
        accented = not word.isascii()
        word = _without_accents(word) if accented else word
        named = names and token[0].isupper()
        if named and not place and token.istitle():
            named = len(tokens) > 1 and tokens[1].istitle()
        stem = word.partition("'")[0]
        if word in _FOREIGN:
            doubts = named + (len(word) < 3 and not accented)
            yield (_FOREIGN_WORD, _SHORT_FOREIGN_WORD, 0)[doubts]
        elif word in _SHARED or (len(word) < 3 and word not in _GRAMMAR and not accented):
            yield 0
        elif stem in _GRAMMAR and not accented:
            yield _GRAMMAR_WORD if len(stem) > 2 else _ENGLISH_WORD
        elif word in _ENGLISH or (known(stem) and (len(stem) > 1 or len(word) < 5)):
            yield _STRANGE_WORD * (len(word) < 4) if accented else _ENGLISH_WORD
        elif _mashed(word):
            yield _RUN if len(word) > 9 else _FOREIGN_WORD
        elif named:
            yield 0
        elif accented:
            yield _FOREIGN_WORD - 1
        elif word.endswith(_ENDINGS):
            yield 0
        elif len(word) < 4:
            yield _STRANGE_WORD // 2
        else:
            respelt += 1
            yield 0 if respelt <= _RESPELT and _misspelt(word, known) else _STRANGE_WORD


def _without_accents(word: str) -> str:
    plain = unicodedata.normalize("NFKD", word.replace("ı", "i").replace("ł", "l"))
    return "".join(letter for letter in plain if not unicodedata.combining(letter))


def _mashed(word: str) -> bool:
    if len(word) > _LONGEST_WORD:
        return True
    word = _REPEATS.sub(r"\1", word)
    if _LAUGH.fullmatch(word):
        return False
    rare = sum(map(_RARE_PAIRS.__contains__, map(add, word, word[1:])))
    return (rare > 1 and len(word) > 4) or bool(_MASH.search(word))


def _misspelt(word: str, known: Known) -> bool:
    """Whether it is a known word with an ending, or with one letter lost, added or swapped."""
    if word[-1] == "s" and known(word[:-1]):
        return True
    for cut in range(1, len(word)):
        head, tail = word[:cut], word[cut:]
        # A last vowel more or less turns many an English word into a Spanish or Italian one.
        if len(tail) > 1 and (known(head + tail[1:]) or known(head + tail[1::-1] + tail[2:])):
            return True
        if any(map(known, [head + letter + tail for letter in ascii_lowercase])):
            return True
    return known(word + "e") or known(_REPEATS.sub(r"\1", word))
