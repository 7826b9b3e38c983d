"""Finds a text's sentences, each with its place and its heading."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from clingate_text.lines import Lines
from clingate_text.sections import Headings, Outline
from clingate_text.stops import Stops

_BULLET = re.compile(r"[-*•]\s+")
_MARKS = " \t\r\n.,;:!?-_=*#|`~\"'()[]{}"


class Sentence(NamedTuple):
    """`text` is the source from `start` to `end`, unchanged.

    `heading` is what it stands under, as in "Family history:". `section` is what that, or a
    heading in the sentence itself, makes of it: "relative", "past", "denied", "hypothetical" or "".
    """

    start: int
    end: int
    text: str
    heading: str = ""
    section: str = ""
    # It is only a heading, and the last part of `heading`.
    is_heading: bool = False


class SentenceFinder:
    """`rules` have the shape of SPLITTER_RULES."""

    def __init__(self, rules: Mapping[str, Any]) -> None:
        self._stops = Stops(rules["stops"])
        self._headings = Headings(rules)
        self._lines = Lines(rules, self._stops, self._headings.known)
        self._longest = longest = rules["limits"]["sentence"]
        self._piece = re.compile(rf"\S(?:.{{0,{longest}}}(?<!\s)(?=\s|$)|\S{{0,{longest}}})", re.S)

    def find(self, text: str) -> Iterator[Sentence]:
        outline = Outline(self._headings)
        for first, last, listed, after_blank in self._lines.find(text):
            line = text[first:last]
            # "- Allergies" is an item of a list, and "- Allergies:" starts one.
            if (not listed or line.endswith(":")) and (title := self._headings.title(line)):
                outline.title(title)
                yield Sentence(first, last, line, outline.heading, outline.section, True)
                continue
            if not line.strip(_MARKS):
                continue
            outline.line(listed, after_blank)
            for start, end in self._stops.spans(text, first, last):
                # A list whose line breaks were lost keeps its bullets.
                if start > first and (bullet := _BULLET.match(text, start, end)):
                    start = bullet.end()
                sentence = text[start:end]
                if not sentence.strip(_MARKS):
                    continue
                if end == last and line[-1] == ":" and (title := self._headings.title(sentence)):
                    outline.title(title)
                    yield Sentence(start, end, sentence, outline.heading, outline.section, True)
                    continue
                heading, section = outline.sentence(sentence)
                if end - start <= self._longest:
                    yield Sentence(start, end, sentence, heading, section)
                    continue
                # Work within a sentence must stay bounded.
                for piece in self._piece.finditer(text, start, end):
                    yield Sentence(*piece.span(), piece[0], heading, section)
