"""Splits prose, lists, tables, JSON and conversations into facts."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from clingate_text.json_text import JsonText
from clingate_text.replies import Replies, is_question
from clingate_text.rules import any_of, entries
from clingate_text.sentences import SentenceFinder
from clingate_text.tables import Tables

ROLES = frozenset({"user", "tool", "assistant", "system", "developer"})

# Normalising a run of combining marks takes quadratic time, so text is normalised in pieces.
_PIECE = 512
_PLAIN = dict.fromkeys([*range(9), *range(14, 28), *range(127, 133), *range(134, 160)], " ")
_PLAIN |= dict.fromkeys([0xAD, 0x200B, 0x200C, 0x200D, 0x2060, 0xFEFF], "")
# NFKC would turn the numero sign into "No", a denial.
_PLAIN |= {0x2116: "#", 0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}
_ODD = re.compile(f"[{''.join(map(chr, _PLAIN))}]")
_DIGIT = re.compile(r"\d")


class Fact(NamedTuple):
    """One statement, with its section heading or the question it answers."""

    text: str
    context: str = ""

    def __str__(self) -> str:
        return f"{self.context} {self.text}" if self.context else self.text


class Splitter:
    """`rules` are SPLITTER_RULES, or the copy of them that a bundle was made with."""

    def __init__(self, rules: Mapping[str, Any]) -> None:
        self.sentences = SentenceFinder(rules).find
        self.replies = Replies(rules["replies"])
        self._tables, self._json = Tables(rules), JsonText(rules)
        limits, lines = rules["limits"], rules["lines"]
        self._context, self._run_on = limits["context"], limits["run_on"]
        self._clause = limits["clause"]
        self._clauses, self._joiners = entries(lines["clauses"]), entries(lines["joiners"])
        self._binders = entries(lines["binders"])
        dates = any_of(rules["patient"]["dates"])
        self._date = re.compile(rf"\b(?:{dates}|\d\d?([-/.])\d\d?\1\d|\d{{4}}\b|\d\d?:\d\d)", re.I)

    def split(
        self, text: str = "", facts: Iterable[str] = (), messages: Iterable[tuple[str, str]] = ()
    ) -> list[Fact]:
        """The distinct facts of a state, in order. `messages` are (role, content) pairs."""
        found = self._prose(text) if text else []
        for statement in facts:
            found += self._prose(statement)
        if messages:
            found += self._chat(messages)
        keys = [(fact.text.lower().rstrip(".!"), fact.context.lower()) for fact in found]
        return found if len(set(keys)) == len(keys) else list(self._distinct(found, keys))

    def _distinct(self, facts: list[Fact], keys: list[tuple[str, str]]) -> Iterator[Fact]:
        # A value that is given again after a new date is a new measurement.
        seen: dict[tuple[str, str], int] = {}
        contexts, dates = {""}, 0
        for fact, key in zip(facts, keys, strict=True):
            new = key not in seen
            if new and self._date.search(fact.text if key[1] in contexts else str(fact)):
                dates += 1
            if new or (seen[key] < dates and _DIGIT.search(fact.text)):
                yield fact
            seen[key] = dates
            contexts.add(key[1])

    def _chat(self, messages: Iterable[tuple[str, str]]) -> Iterator[Fact]:
        question = request = ""
        for role, content in messages:
            if role == "assistant":
                said = [fact.text for fact in self._statements(content)]
                asked = " ".join(sentence for sentence in said if "?" in sentence)
                question = asked[-self._context :] or question
                request = said[-1][-self._context :] if said else request
            elif role in ("user", "tool") and (facts := self._prose(content)):
                # Only the first sentence leans on the question, as in "Yes, since Monday."
                # "Tell me if it hurts." is a question too, if the reply takes it for one.
                reply = self._reply(facts, 0) if question or request else None
                for at, fact in enumerate(facts):
                    asked = question or request if at == reply else question if at == 0 else ""
                    yield Fact(fact.text, fact.context or asked)
                question = request = ""

    def _prose(self, text: str) -> list[Fact]:
        facts = self._statements(text)
        if "?" not in text:
            return facts
        # A question goes into the context of its answer, so that "Any fever? No." is one fact.
        kept, reply = [], None
        for at, fact in enumerate(facts):
            asks = at != reply and is_question(fact.text) and len(fact.text) <= self._context
            if asks and (found := self._reply(facts, at + 1)) is not None:
                answer = facts[found]
                if answer.context in ("", fact.context):
                    reply, facts[found] = found, Fact(answer.text, str(fact))
                    continue
            kept.append(fact)
        return kept

    def _reply(self, facts: list[Fact], start: int) -> int | None:
        """Where the yes or no is, if one comes first. "Hmm..." may come before it."""
        for at, (text, _) in enumerate(facts[start : start + 3], start):
            if is_question(text):
                break
            if self.replies.answer(text) is not None:
                return at
            if not self.replies.is_filler(text):
                break
        return None

    def _statements(self, text: str) -> list[Fact]:
        if '"' in text and ("{" in text or "[" in text):
            text = self._json.reword(text)
        if not (spaced := text.isascii() and text.isprintable()):
            text = _plain(text)
        if "|" in text or "\t" in text:
            text, spaced = self._tables.reword(text), False
        spaced = spaced and "  " not in text
        facts, unused, words = [], "", ""
        for _, _, sentence, heading, _, is_heading in self.sentences(text):
            # A heading with nothing under it is a statement, as in "Chest pain:".
            if unused and not heading.startswith(unused):
                facts.append(Fact(words))
            unused = heading if is_heading else ""
            if is_heading:
                words = sentence if heading == f"{sentence}:" else heading
                continue
            sentence = sentence if spaced else " ".join(sentence.split())
            if len(sentence) <= self._run_on or sentence.count(",") * self._clause > len(sentence):
                facts.append(Fact(sentence, heading))
            else:
                facts += (Fact(clause, heading) for clause in self._cut(sentence))
        if unused:
            facts.append(Fact(words))
        # A message of only punctuation is still a message.
        return facts or [Fact(rest) for rest in [" ".join(text.split())] if rest]

    def _cut(self, sentence: str) -> Iterator[str]:
        """A run-on sentence, in pieces that each start a clause."""
        words = sentence.lower().split(" ")
        source = sentence.split(" ")
        start, size, left = 0, 0, len(sentence)
        for at, word in enumerate(words[:-1]):
            starts = word in self._clauses or (
                word in self._joiners and words[at + 1] in self._clauses
            )
            long = size >= self._clause and left >= self._clause // 4
            if starts and long and words[at - 1] not in self._binders:
                yield " ".join(source[start:at])
                start, size = at, 0
            size, left = size + len(word) + 1, left - len(word) - 1
        yield " ".join(source[start:])


def _plain(text: str) -> str:
    text = _ODD.sub(lambda odd: _PLAIN[ord(odd[0])], text)
    if text.isascii():
        return text
    pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    return "".join(unicodedata.normalize("NFKC", piece) for piece in pieces)
