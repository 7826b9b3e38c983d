"""A record's sentences, each with its document and what its heading makes of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from clingate_agents.adjudication.lists import data
from clingate_text import SPLITTER_RULES, SentenceFinder
from clingate_text import Sentence as Found
from clingate_text.replies import Replies, is_question

_REPLY = 5
_PART_TWO = re.compile(r"(?:2|II)\b")


@dataclass(frozen=True)
class Sentence:
    """`section` is what its heading makes of it, such as "relative" or "past"."""

    document: int
    start: int
    text: str = field(repr=False)
    section: str = ""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def split(text: str, document: int) -> Iterator[Sentence]:
    part_two = titled = False
    for found in _answered(text):
        section = "negated" if found.section == "denied" else found.section
        titled = section == "cause" and (titled or found.is_heading)
        # "Cause of death: sepsis. Gout was stable." The heading is for the first only.
        if section == "cause" and found.heading and not titled:
            section = ""
        # Part two of a certificate is what only contributed.
        part_two = section == "cause" and (part_two or bool(_PART_TWO.match(found.text)))
        yield Sentence(document, found.start, found.text, "past" if part_two else section)


def _answered(text: str) -> list[Found]:
    """A question on a form, or a field with a row of dots, is one sentence with its yes or no."""
    replies, sentences = _replies(), list[Found]()
    for found in _finder().find(text):
        last = sentences[-1].text if sentences else ""
        asked = (is_question(last) or last.endswith("...")) and len(found.text) <= _REPLY
        if asked and replies.answer(found.text) is not None:
            start = sentences[-1].start
            sentences[-1] = sentences[-1]._replace(end=found.end, text=text[start : found.end])
        else:
            sentences.append(found)
    return sentences


@cache
def _replies() -> Replies:
    return Replies(SPLITTER_RULES["replies"])


@cache
def _finder() -> SentenceFinder:
    headings = dict(SPLITTER_RULES["headings"])
    for section, listed in data("cues")["sections"].items():
        headings[section] = f"{headings.get(section, '')}; {listed}"
    # Records are wrapped more often than messages are.
    limits = SPLITTER_RULES["limits"] | {"assumed_width": 50}
    return SentenceFinder(SPLITTER_RULES | {"headings": headings, "limits": limits})
