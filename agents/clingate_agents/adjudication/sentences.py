"""Splits a document into sentences that keep their place and their heading."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from sentencex import get_sentence_boundaries

from clingate_agents.adjudication.phrases import Phrases, data, tokenize

# Longer runs without a full stop are cut, so that work within a sentence stays bounded.
_PIECE = re.compile(r"\S(?:.{0,1200}(?=\s|$)|.{1200})", re.DOTALL)
# A bullet, a label, or a date that does not end a sentence.
_ITEM = re.compile(
    r"\s*(?:[-*•#>|]|(?:\d\w?|[A-Za-z]|[Ii][Iia-d])[.)]\s|[^\s:,.][^:,.]{0,40}:(?!\d)|\d+(?:[-/.:]\d+)++(?!\.))"
)
_OPEN_END = re.compile(r"(?:,|\b(?:a|an|the|of|on|in|at|to|by|for|and|or|with|(?<!: )no|was|had))$")
_HEADING = re.compile(r"[\s#*_]*([^\W\d][^:.\n]{0,45}?|\d)[\s*_]*(?::|$)[\s*_]*")
# The splitter takes a capital and a full stop for an initial, and wants a capital to follow.
_MISSED = re.compile(r"(?<=\b[A-Z]\.)\s+(?=(?:He|She|The|On|No)\b)|(?<=[a-z\d)]{4}\.)\s+(?=[a-z])")
_WRAPPED = 50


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
    section, filled = "", False
    for start, end, after_blank in _blocks(text):
        block = text[start:end]
        heading = _HEADING.match(block)
        name = _section(heading[1]) if heading else ""
        # Part two of a certificate is what only contributed.
        name = "past" if section == "cause" and re.match(r"(?:2|II)\b", block) else name
        alone = bool(heading) and heading.end() == len(block)  # type: ignore[union-attr]
        titled = alone and (block.rstrip("* ").endswith(":") or block.isupper() or block[0] == "#")
        # A certificate's lines, such as "Ia: sepsis", stay under their heading.
        labelled = heading and not alone and section in ("past", "hypothetical")
        if name or titled or labelled or (after_blank and filled):
            section = name
        filled = not (alone and (name or titled))
        for at, sentence in _sentences(block):
            yield Sentence(document, start + at, sentence, section)
            # "Cause of death: sepsis. He also had gout." The heading is for the first only.
            if name and not alone and name != "autopsy":
                section = "" if name in ("cause", "past") else section
        if name and not alone:
            section = ""


def _blocks(text: str) -> Iterator[tuple[int, int, bool]]:
    """Lines, joined where they were only wrapped."""
    start, end, previous, after_blank = 0, 0, "", False
    for line in re.finditer(r"\S(?:[^\r\n]*\S)?", text):
        blank = len(re.findall(r"\r\n|\r|\n", text[end : line.start()])) > 1
        wrapped = _OPEN_END.search(previous[-8:]) or (
            not _ITEM.match(line[0])
            and not previous.endswith(":")
            and (line[0][0].islower() or len(previous) >= _WRAPPED)
        )
        if previous and (blank or not wrapped):
            yield start, end, after_blank
        if not previous or blank or not wrapped:
            start, after_blank = line.start(), blank
        end, previous = line.end(), line[0]
    if previous:
        yield start, end, after_blank


def _sentences(block: str) -> Iterator[tuple[int, str]]:
    flat = re.sub(r"\s|[\ud800-\udfff]", " ", block)
    starts = {each["start_index"] for each in get_sentence_boundaries("en", flat)}
    cuts = sorted({0, *starts, *(each.end() for each in _MISSED.finditer(flat))})
    for start, end in zip(cuts, [*cuts[1:], len(block)], strict=True):
        for piece in _PIECE.finditer(block, start, end):
            yield piece.start(), piece[0].rstrip()


def _section(heading: str) -> str:
    tokens = tokenize(heading)
    whole = (m.label for m in _headings().find(tokens) if (m.first, m.last) == (0, len(tokens)))
    return next(whole, "")


@cache
def _headings() -> Phrases:
    phrases = Phrases()
    for name, listed in data("cues")["sections"].items():
        phrases.add(listed, name)
    return phrases
