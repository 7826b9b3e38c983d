"""Says whether a mention is denied, doubted, hypothetical, past or someone else's.

A mention that is wrongly excused may hide a danger, so in doubt it stands.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise, takewhile
from typing import Literal, NamedTuple

from clingate_text.context import Context, Cues
from clingate_text.phrases import Match, tokenize
from clingate_text.replies import Replies, is_question
from clingate_text.rules import SPLITTER_RULES, data
from clingate_text.sections import Headings
from clingate_text.sentences import SentenceFinder

# Only this many characters on each side of a mention are read, so that cost is linear.
_WINDOW = 600
# The most words that a denied item has before the mention, and after it.
_ITEM = 5
_LIST = 40
_FAMILY = re.compile(r"family history|\bin (?:your|the|his|her) family", re.IGNORECASE)
_SECTIONS = {"denied": "negated"}
_SEPARATORS = frozenset([",", "and", "or", "nor"])
_UNSETTLING = frozenset(["negated", "hypothetical"])
_SUBJECTS = frozenset(["he", "she", "patient", "i"])
_ALTERNATIVES = frozenset(["or", "nor"])


class Status(NamedTuple):
    denied: bool = False
    doubted: bool = False
    hypothetical: bool = False
    past: bool = False
    other_person: bool = False


class Stance(NamedTuple):
    said: Literal["affirmed", "denied", "doubtful"]
    whose: Literal["own", "other", "unclear"]


def status(text: str, start: int, end: int, context: str = "") -> Status:
    """Of the mention at text[start:end]. `context` is that of the text's Fact.

    For a mention in a question, pass the question and its reply as one text: `str(fact)`.
    """
    if not 0 <= start < end <= len(text):
        raise ValueError(f"The mention {start}:{end} must lie within the text, 0:{len(text)}.")
    offset = max(start - _WINDOW, 0)
    window, start, end = text[offset : end + _WINDOW], start - offset, end - offset
    for at, sentence, heading, answer in _sentences(window, context):
        if start < at + len(sentence):
            reading = _Reading(sentence, heading, answer, [(start - at, end - at)])
            return reading.status(*reading.mentions[0])
    return Status()


def stances(text: str, spans: Sequence[tuple[int, int]], context: str = "") -> list[Stance]:
    """Of each mention in a fact, for a caller that will rely on it. `spans` are in order.

    `status` lets a mention stand when in doubt. Here the doubt is reported.
    """
    found: list[Stance] = []
    for at, sentence, heading, answer in _sentences(text, context):
        count = bisect_left(spans, (at + len(sentence), 0))
        if own := [(start - at, end - at) for start, end in spans[len(found) : count]]:
            reading = _Reading(sentence, heading, answer, own)
            found += (reading.stance(*mention) for mention in reading.mentions)
    return found + [Stance("doubtful", "unclear")] * (len(spans) - len(found))


def denied_spans(text: str, context: str = "") -> list[tuple[int, int]]:
    """The (start, end) of each run of words that is denied, without the words that deny it."""
    return [
        (at + start, at + end)
        for at, sentence, heading, answer in _sentences(text, context)
        for start, end in _Reading(sentence, heading, answer).denied_spans()
    ]


class _Rules:
    def __init__(self) -> None:
        added = dict(data("status"))
        self.words = {
            name: frozenset(token.key for token in tokenize(listed)) - {";"}
            for name, listed in added.pop("words").items()
        }
        self.cues = Cues(added)
        self.finder = SentenceFinder(SPLITTER_RULES)
        self.headings = Headings(SPLITTER_RULES)
        self.replies = Replies(SPLITTER_RULES["replies"])


_rules = cache(_Rules)


def _sentences(text: str, context: str) -> Iterator[tuple[int, str, str, bool | None]]:
    """Each sentence's start, text and heading, and the answer to it if it is a question."""
    found = list(_rules().finder.find(text))
    for at, sentence in enumerate(found):
        answer = None
        for reply in found[at + 1 : at + 4] if is_question(sentence.text) else ():
            answer = None if is_question(reply.text) else _rules().replies.answer(reply.text)
            if not _rules().replies.is_filler(reply.text):
                break
        yield sentence.start, sentence.text, sentence.heading or context[-_WINDOW:], answer


class _Reading:
    """One sentence. Mentions are given as tokens, `first` up to and not including `last`."""

    def __init__(
        self, text: str, context: str, answer: bool | None, spans: Sequence[tuple[int, int]] = ()
    ) -> None:
        self._tokens = tokens = tokenize(text)
        self._keys = [token.key for token in tokens]
        self._words, self._answer, self._asks = _rules().words, answer, is_question(text)
        starts, ends = [token.start for token in tokens], [token.end for token in tokens]
        self.mentions = [(bisect_right(ends, a), bisect_left(starts, b)) for a, b in spans]
        shielded = (at for mention in self.mentions for at in range(*mention))
        self._context = Context(_rules().cues, tokens, shielded)
        self._telling = {cue.first for cue in self._context.cues("telling")}
        self._headed = _heading_marks(context, text)

    def status(self, first: int, last: int) -> Status:
        if first >= last:
            return Status()
        marks = self._context.marks(first, last)
        denied, doubted = self._denied(first, last), "possible" in marks
        if self._asks:
            doubted = not (denied or self._given(first, last)) and (
                not self._answer or self._negative(first, last)
            )
        return Status(
            denied=denied,
            doubted=doubted and not denied and "confirmed" not in marks,
            hypothetical=self._hypothetical(first, last),
            past=self._past(first, last),
            other_person="relative" in marks or self._under("relative", first),
        )

    def stance(self, first: int, last: int) -> Stance:
        # A cue may end inside the mention, as in "did not [show any signs of cirrhosis]".
        ends = (cue.last for cue in self._context.cues("negated") if cue.first < first < cue.last)
        first = min(max(ends, default=first), last - 1)
        found, marks = self.status(first, last), self._context.marks(first, last)
        # "He has asthma and the cultures were negative" is no list.
        opens = self._words["asserting"].isdisjoint(self._keys[:first])
        denied = found.denied or "lacking" in marks or (opens and self._denied_in_list(first, last))
        unsure = found.doubted or found.hypothetical or "unsettled" in marks
        reached = not (_UNSETTLING.isdisjoint(marks | self._headed) or self._answer)
        doubtful = unsure or (not denied and (reached or self._after_negation(first)))
        return Stance(
            "doubtful" if doubtful else "denied" if denied else "affirmed",
            self._whose(first, found.other_person or "kin" in marks, opens),
        )

    def _denied_in_list(self, first: int, last: int) -> bool:
        return any(
            cue.label == "after"
            and not {"were", "are"}.isdisjoint(self._keys[last : cue.last])
            and self._context.reaches("negated", cue, first, last)
            for cue in self._context.cues("negated")
        )

    def _after_negation(self, first: int) -> bool:
        """Whether a negation that is no known cue's, as in "not yet on", leads up to it."""
        return any(
            self._keys[at] in self._words["negations"]
            and "," not in self._keys[at:first]
            and not self._context.stopped("negated", at + 1, first)
            and not self._context.void("negated", at)
            for at in range(max(first - _ITEM, 0), first)
        )

    def _whose(self, first: int, another: bool, opens: bool) -> Literal["own", "other", "unclear"]:
        if "relative" in self._headed:
            return "other"
        cues = self._context.cues("relative")
        if not another:  # "Gout and asthma in his father"
            later = any(cue.label == "after" and cue.first > first for cue in cues)
            return "unclear" if later and opens else "own"
        # "A colonoscopy for a family history of polyps in his brother"
        forward = [cue.first for cue in cues if cue.label == "before"]
        if forward and min(forward) > first and self._keys[min(forward)] == "family":
            return "own"
        # "He has two children and has epilepsy"
        began = self._keys[: min((cue.first for cue in cues), default=0)]
        resumes = not {"and", ","}.isdisjoint(self._keys[len(began) : first])
        return "unclear" if resumes and not _SUBJECTS.isdisjoint(began) else "other"

    def denied_spans(self) -> Iterator[tuple[int, int]]:
        cues = self._context.cues("negated")
        if not (cues or self._headed or self._answer is False or self._keys[-1:] == ["no"]):
            return
        own = {at for cue in cues for at in range(cue.first, cue.last)}
        own |= self._context.stops("scope") | self._context.stops("negated")
        # "Chest pain absent" denies both words, though the cue is beside only one.
        backs = [cue.first for cue in cues if cue.label == "after"]

        def denied(at: int) -> bool:
            if at in own or self._keys[at] in _SEPARATORS or not self._keys[at][0].isalnum():
                return False
            ends = [at + 1, *(end for end in backs if at + 1 < end <= at + 3)]
            return any(
                self._denied(at, end)
                for end in ends
                if _SEPARATORS.isdisjoint(self._keys[at + 1 : end])
            )

        for is_denied, group in groupby(range(len(self._keys)), denied):
            if is_denied and (run := list(group)):
                yield self._tokens[run[0]].start, self._tokens[run[-1]].end

    def _denied(self, first: int, last: int) -> bool:
        if self._asks:
            # "Is he not breathing? No." does not deny that he is not breathing.
            negative = self._words["negations"].intersection(self._keys[first:last])
            if self._answer is not None:
                return not (self._answer or negative or self._given(first, last))
        if any(last <= cue.first <= last + 2 for cue in self._context.cues("after_all")):
            return False
        if self._keys[last:] in (["no"], ["none"], ["no", "."]):  # a form: "Fever - no"
            return True
        return self._under("negated", first) or any(
            self._context.reaches("negated", cue, first, last) and self._holds(cue, first, last)
            for cue in self._context.cues("negated")
        )

    def _holds(self, cue: Match, first: int, last: int) -> bool:
        """Whether a denial that reaches the mention is plainly about it."""
        between = self._keys[cue.last : first]
        if cue.label == "after":
            # "Chest pain, ECG negative" and "chest pain with troponin negative" deny no pain.
            between = self._keys[last : cue.first]
            return len(between) <= 2 and _SEPARATORS.isdisjoint(between[:1])
        if self._keys[cue.first] in self._words["undone"] and self._negated_before(cue.first):
            return False
        if cue.label == "near":
            return self._words["light"].issuperset(between)
        if not self._words["unique"].isdisjoint(self._keys[cue.last : last]):
            return False
        if self._item_length(cue.last, first) > _ITEM:
            return False
        if self._context.starts_list(cue) and "," not in between:
            return True
        # "No appetite and chest pain"
        if "and" in between and "," not in between and not self._context.starts_list(cue):
            return False
        return not self._turns(cue.last, first, last)

    def _turns(self, start: int, first: int, last: int) -> bool:
        """Whether a list from `start` turns to telling of a symptom, by the mention's item."""
        keys, light = self._keys, self._words["light"]
        if any(a == "," and b in _ALTERNATIVES for a, b in pairwise(keys[start : last + _LIST])):
            return False
        end = last
        if not _SEPARATORS.isdisjoint(keys[start:first]):
            while end < min(last + _ITEM, len(keys)) and keys[end] not in _SEPARATORS:
                end += 1
        # The first item may be severe, as may one after "or": "no severe pain or heavy bleeding".
        opening, alternative = True, False
        for at in range(start, end):
            if keys[at] in _SEPARATORS:
                opening, alternative = False, keys[at] in _ALTERNATIVES
            elif at in self._telling:
                if not (opening or alternative or first < at < last):
                    return True
            elif keys[at] not in light:
                opening = False
        return False

    def _negated_before(self, at: int) -> bool:
        clause = takewhile(lambda key: key not in ",;.", reversed(self._keys[max(at - 8, 0) : at]))
        return not self._words["negations"].isdisjoint(clause)

    def _item_length(self, start: int, first: int) -> int:
        """How many words of weight its item of a list has before the mention."""
        item = takewhile(lambda key: key not in _SEPARATORS, reversed(self._keys[start:first]))
        return sum(key not in self._words["light"] for key in item)

    def _hypothetical(self, first: int, last: int) -> bool:
        # "If the bleeding goes on" takes the bleeding for granted.
        if self._keys[first - 1 : first] == ["the"]:
            return False
        return self._under("hypothetical", first) or any(
            self._context.reaches("hypothetical", cue, first, last)
            and self._item_length(cue.last, first) <= _ITEM + 2
            for cue in self._context.cues("hypothetical")
        )

    def _past(self, first: int, last: int) -> bool:
        if self._words["lasting"].intersection(self._keys[last : last + 2]):
            return False
        if self._words["beginning"].intersection(self._keys[max(first - 3, 0) : first]):
            return False
        return self._under("past", first) or any(
            self._context.reaches("past", cue, first, last)
            and (cue.label != "before" or not self._turns(cue.last, first, last))
            for cue in self._context.cues("past")
        )

    def _under(self, name: str, first: int) -> bool:
        """Whether the heading gives this mark. "But" ends a denial, as it does in a sentence."""
        if name not in self._headed:
            return False
        # Notes often go back to the patient without a new heading.
        if name in ("relative", "past") and self._telling:
            return False
        return name not in ("negated", "past") or not self._context.stopped(name, 0, first)

    def _given(self, first: int, last: int) -> bool:
        """Whether a question takes the mention for granted, as in "Has the bleeding stopped?"."""
        before, after = self._keys[max(first - 2, 0) : first], self._keys[last : last + 3]
        return bool(
            self._words["given"].intersection(before) or self._words["ending"].intersection(after)
        )

    def _negative(self, first: int, last: int) -> bool:
        """A yes to "No chest pain?" may mean either."""
        return "negated" in self._context.marks(first, last)


def _heading_marks(context: str, text: str) -> set[str]:
    """The marks that a Fact's context gives to its text."""
    rules, marks = _rules(), set()
    *headings, question = context.split(":")
    for heading in headings:
        if section := rules.headings.known.get(heading.strip().lower()):
            marks.add(_SECTIONS.get(section, section))
            continue
        # An unknown heading is read as the start of a sentence: "Call us if you have: ...".
        tokens = tokenize(f"{heading} it")
        reading, at = Context(rules.cues, tokens), len(tokens) - 1
        marks |= {"hypothetical", "relative", "past"} & reading.marks(at, at + 1)
        for cue in reading.cues("negated"):
            rest = (token.key for token in tokens[cue.last : at])
            if cue.label == "before" and rules.words["announcing"].issuperset(rest):
                marks.add("negated")
    if "?" in question and _FAMILY.search(question):
        marks.add("relative")
    section = "relative" if marks == {"relative"} else "past"
    return set() if marks and rules.headings.leaves(text, section) else marks
