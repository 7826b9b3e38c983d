"""Follows a document's headings, to say which one each sentence is under."""

import re
from collections.abc import Mapping
from typing import Any

from clingate_text.rules import any_of, entries

# A colon between digits is a time or a ratio, and one before slashes is an address.
_LABEL = (
    r"[*_]*+(\w(?:[\w /&()'’+-]|(?<=\d)[:.,](?=[\d ])){{0,{}}}?)[*_ ]*+:(?!//|(?<=\d:)\d)[*_]*+"
)
_TITLE = re.compile(r"#{1,6}\s+([^.!?]+?):?|\*\*([^.!?*]+?):?\*\*")
_DASH = re.compile(r"([^\W\d][\w /]{1,40}?) ?[-–—] ")
_AGED = r"(?:an?|this(?: is an?)?) \d+[ -]?(?:year|yr|month|week|day|y/?o)"


class Headings:
    """What is fixed by the rules: which words are headings, and which sentences leave them."""

    def __init__(self, rules: Mapping[str, Any]) -> None:
        self.known = {
            heading: "" if section == "other" else section
            for section, listed in rules["headings"].items()
            for heading in entries(listed)
        }
        self._longest, self._label_words = rules["limits"]["heading"], rules["limits"]["label"]
        self._label = re.compile(_LABEL.format(self._longest))
        words = rules["patient"]
        relative = rf"\W+(?:\w+\W+){{0,3}}?{any_of(words['relatives'])}"
        subject = any_of(words["subjects"])
        self._subject = re.compile(rf"{subject}|{_AGED}", re.I)
        self._relative = re.compile(rf"{subject}{relative}|{any_of(words['of_relative'])}", re.I)
        self._sign = re.compile(any_of(words["signs"]), re.I)
        self._present = re.compile(rf"\b{any_of(words['present'])}", re.I)

    def title(self, line: str) -> str:
        """The heading that is this whole line, if it is one."""
        if len(line) > self._longest + 8:
            return ""
        if marked := _TITLE.fullmatch(line):
            return " ".join((marked[1] or marked[2]).split()).strip("*")
        if line[-1:] in ":*_" and (label := self._label.fullmatch(line)):
            return label[1]
        return line if line.lower() in self.known else ""

    def label(self, sentence: str) -> str:
        """The heading that starts this sentence, if one does."""
        if ":" in sentence and (label := self._label.match(sentence)):
            short = label[1].count(" ") < self._label_words
            return label[1] if short or label[1].lower() in self.known else ""
        dashed = _DASH.match(sentence) if "- " in sentence or not sentence.isascii() else None
        return dashed[1] if dashed and dashed[1].lower() in self.known else ""

    def leaves(self, sentence: str, section: str) -> bool:
        """Whether the sentence is plainly about the patient, whatever heading is above it."""
        if section in ("relative", "past", "denied", "hypothetical"):
            if self._present.search(sentence) or self._sign.match(sentence):
                return True
            if section == "relative" and self._relative.match(sentence):
                return False
        elif section:
            return False  # A caller's own section, such as an autopsy's, is about the patient.
        return bool(self._subject.match(sentence))


class Outline:
    """The headings in force at one place in one document."""

    def __init__(self, headings: Headings) -> None:
        self._headings = headings
        # Headings on lines of their own, the outer first; then one that starts a sentence.
        self._titles: list[str] = []
        self._label = ""
        self._filled = self._in_list = self._label_listed = False
        self.heading = self.section = ""

    def title(self, title: str) -> None:
        # "Mother:" straight after "Family history:" is a part of it, and then so is "Father:".
        nested = not self._filled or len(self._titles) > 1
        outer = self._titles[:1] if nested and title.lower() not in self._headings.known else []
        self._set([*outer, title], "")
        self._filled = self._in_list = False

    def line(self, listed: bool, after_blank: bool) -> None:
        if self.heading:
            list_ends = self._in_list and not listed
            if self._filled and (list_ends or (after_blank and not self._in_list)):
                self._set([], "")
            elif self._label and (after_blank or self._label_listed or not listed):
                self._set(self._titles, "")
        self._filled, self._in_list = True, listed

    def sentence(self, text: str) -> tuple[str, str]:
        """Its heading, other than one that it holds itself, and its section."""
        label = self._headings.label(text)
        if self.heading and self._headings.leaves(text, self.section):
            self._set([], "")
        if not label:
            return self.heading, self.section
        self._set([] if label.lower() in self._headings.known else self._titles, "")
        heading = self.heading
        self._set(self._titles, label)
        self._label_listed = self._in_list
        return heading, self.section

    def _set(self, titles: list[str], label: str) -> None:
        self._titles, self._label = titles, label
        names = [*titles, label] if label else titles
        self.heading = " ".join(f"{name}:" for name in names)
        sections = (self._headings.known.get(name.lower()) for name in names)
        self.section = next(filter(None, sections), "")
