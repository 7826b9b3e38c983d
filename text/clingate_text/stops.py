"""Tells the punctuation that ends a sentence from that in abbreviations, numbers and addresses."""

import re
from collections.abc import Mapping

from clingate_text.rules import entries

# The marks, any closing quotes, the space after them, and a look at the next word.
_STOP = re.compile(
    r"""([.!?…。,](?:(?<!,)[.!?…]*+|,++))(["'”’)\]*]*+)(\s*+)(?=(\w*+(?:['’]\w+)?))"""
)
_DOTTED = re.compile(r"(?:[a-z]\.)+[a-z]|q\.?\d[\d.-]*h?")
_GOES_ON = re.compile(r"[a-z]\.(?:[a-z]\b|\s?\d)")
_ADDRESS = re.compile(r"www\.|://|\w@\w")
_ADDRESS_ENDING = re.compile(r"(?:[.\w-]{0,40}@\w|[\w-]{1,30}\.(\w+))")
# No abbreviation is longer, and looking further back would make cost quadratic.
_REACH = 80


class Stops:
    def __init__(self, rules: Mapping[str, str]) -> None:
        self.openers = entries(rules["openers"])
        self._never = entries(rules["never"])
        self._titles = entries(rules["titles"])
        self._determiners = entries(rules["determiners"])
        self._leading = entries(rules["leading"])
        self._abbreviations = entries(rules["abbreviations"])
        self._continuers = entries(rules["continuers"])
        self._initialled = entries(rules["initialled"])
        self._endings = entries(rules["endings"])
        titles = {title.lower() for title in self._titles}
        self._short = self._never | self._leading | self._abbreviations | titles

    def spans(self, text: str, start: int, end: int) -> list[tuple[int, int]]:
        """The sentences of text[start:end], which has no space at either end."""
        found = []
        for stop in _STOP.finditer(text, start, end):
            if stop.end() < end and self._ends(text, stop):
                found.append((start, stop.end(2)))
                start = stop.end()
        found.append((start, end))
        return found

    def ends_at(self, text: str, at: int) -> bool:
        stop = _STOP.match(text, at)
        return bool(stop and self._ends(text, stop))

    def _ends(self, text: str, stop: re.Match[str]) -> bool:
        marks, closers, space, following = stop.groups()
        at = stop.start()
        if closers and following.islower() and following not in self.openers:
            return False  # a remark in brackets (really!) within a sentence
        if space and marks != ".":
            return True
        if not (space or following[:1].isalpha()):
            # "2.5" and "10..20" are numbers, but "waited...3 days" is a pause.
            return len(marks) > 1 and following != "" and not text[at - 1 : at].isdigit()
        near = text[at - 12 if at > 12 else 0 : at + 1].rsplit(None, 1)[-1]
        word = near[:-1].lstrip("([\"'“‘*")
        if space:
            if len(word) > 1 and "." not in word and word.lower() not in self._short:
                return True
        elif self._in_address(text, stop):
            return False
        elif marks != ".":
            # "?PE" is a doubt.
            return marks != "?" or word != "" or following.lower() in self.openers
        elif len(following) == 1 and (len(word.rpartition(".")[2]) == 1 or word.lower() == "ph"):
            return False  # inside "b.i.d."
        return self._ends_after(word, text, stop)

    def _ends_after(self, word: str, text: str, stop: re.Match[str]) -> bool:
        """Whether a full stop after what may be an abbreviation ends the sentence."""
        following, at = stop[4], stop.start()
        key, next_key = word.lower().lstrip("0123456789"), following.lower().replace("’", "'")
        if f"{word.lower()} {next_key}" in self._initialled:
            return False
        initial = len(following) == 1 and text.startswith(".", stop.end() + 1)
        opens = next_key in self.openers and not initial
        if key in self._never:
            return opens and following[0].isupper()
        if len(word) == 1 and word.isupper():
            return True
        if word in self._titles:
            before = "".join(text[max(at - _REACH, 0) : at - len(word)].split()[-1:])
            if before.lower() not in self._determiners:
                return opens and following not in self._continuers
        if not (key in self._short or _DOTTED.fullmatch(key)):
            return True
        if following in self._continuers or _GOES_ON.match(text, stop.end()):
            return False
        goes_on = following.islower() or following[:1].isdigit()
        return opens or not (goes_on and key in self._leading)

    def _in_address(self, text: str, stop: re.Match[str]) -> bool:
        token = text[max(stop.start() - _REACH, 0) : stop.end()].rsplit(None, 1)[-1]
        if stop[4] in self._endings or _ADDRESS.search(token):
            return True
        ending = _ADDRESS_ENDING.match(text, stop.end())
        return bool(ending and (ending[1] is None or ending[1] in self._endings))
