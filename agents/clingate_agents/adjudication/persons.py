"""Follows who a record speaks of, so that another's illness or death is not the patient's."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Literal

from clingate_agents.adjudication.events import DEATHS
from clingate_agents.adjudication.lists import data
from clingate_agents.adjudication.scan import Scan
from clingate_agents.adjudication.sentences import Sentence
from clingate_text.phrases import Match, Phrases, Token, longest, tokenize

# "unsure" may be the patient or a relative. "unknown" is a subject that is not known to be a
# person, and "unnamed" is a verb whose sentence has none, as in "it spread and died".
Whose = Literal["patient", "other", "unsure", "unknown", "unnamed"]

_PLUPERFECT = re.compile(r"had (been|had|\w+ed)$")
_PRONOUNS = {"male_relative": "he", "female_relative": "she"}
# How many sentences a relative stays in mind, and how many words a subject has at most.
_MEMORY, _SUBJECT = 3, 12
# In how many sentences a record says whom it is about.
_OPENING = 3


@cache
def words(name: str) -> frozenset[str]:
    return frozenset(token.key for token in tokenize(data("persons")["words"][name])) - {";"}


@cache
def _phrases(table: str) -> Phrases:
    phrases = Phrases()
    for label, listed in data("persons")[table].items():
        phrases.add(listed, label)
    return phrases


def _told_of(sentences: Iterable[Sequence[Token]]) -> Iterator[str]:
    """The phrases by which a record's opening speaks of the writer's relatives."""
    for number, tokens in enumerate(sentences):
        if number == 0 and tokens and tokens[0].key in words("parents"):
            yield f"[my] {tokens[0].key}"
        found = (m for m in sorted(_phrases("told_by_kin").find(tokens)) if m.label == "names")
        yield from (f"my [~] {tokens[match.last - 1].key}" for match in found)


class Persons:
    """Give it a record's sentences in order, and ask about the last one given."""

    _scan: Scan

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self._own, self._count, self._cited = "", 0, False
        opening = [tokenize(sentence.text) for sentence in sentences[:_OPENING]]
        mother = {m.label for tokens in opening for m in _phrases("mother").find(tokens)}
        self._grown = "woman" in mother
        self.aliases = Phrases()
        if mother >= {"woman", "birth"}:
            self.aliases.add(data("persons")["mother"]["names"], "patient")
        if relative := next(_told_of(opening), ""):
            found = (m for s in sentences for m in _phrases("told_by_kin").find(tokenize(s.text)))
            if all(match.label == "names" for match in found):
                self.aliases.add(relative, "patient")
        # For "he" and "she": the last sentence that named such a relative, and the last in which
        # the word may mean one, even if it fits the patient too.
        self._named: dict[str, int] = {}
        self._rival: dict[str, int] = {}
        # The last sentences that gave an age, authors, and another's death.
        self._seen: dict[str, int] = {}
        self._found: list[tuple[Match, Whose]] = []

    def follow(self, scan: Scan, theirs: Sequence[Match]) -> None:
        """`theirs` are the terms that the sentence's cues give to a relative."""
        self._scan, self._count, self._found = scan, self._count + 1, []
        # In "the wife reports that her husband died", the husband is the patient.
        sexes = (m for m in _phrases("sex").find(scan.tokens) if not self._is_void(m))
        self._own = self._own or next((match.label for match in sexes), "")
        # A relative who has died is not the one who dies next.
        ill = bool(theirs) and all(term.label not in DEATHS for term in theirs)
        kin = {cue.last: cue for cue in scan.context.cues("relative") if cue.label == "before"}
        named = {match.last: match for match in longest(_phrases("persons").find(scan.tokens))}
        named |= {match.last: match for match in scan.aliases}
        self._cited &= all(match.label != "patient" for match in named.values())
        for match in sorted(_phrases("cited").find(scan.tokens)):
            self._cited |= match.label == "age" and "age" in self._seen and self._just("authors")
            self._seen[match.label] = self._count
        for _, match in sorted((kin | named).items()):
            pronoun = _PRONOUNS.get(match.label, "")
            self._named[pronoun] = self._count
            if match.last in kin:
                if not self._tells(match.last, len(scan.keys)):
                    self._rival[pronoun] = self._count + ill
                self._found.append((match, "other"))
            elif not pronoun and scan.keys[max(match.first - 2, 0) : match.first] != ["of", "the"]:
                self._found.append((match, self._resolve(match.label)))

    @property
    def opens_with_patient(self) -> bool:
        return any(match.first == 0 and whose == "patient" for match, whose in self._found[:1])

    @property
    def moves_on(self) -> bool:
        """Whether it tells more of the patient, and does not look back with "had been"."""
        named = (match for match, whose in self._found if whose == "patient")
        return any(not _PLUPERFECT.match(" ".join(self._scan.keys[m.last :][:2])) for m in named)

    def mourn(self) -> None:
        """Notes that someone else has died."""
        self._seen["death"] = self._count

    def in_mourning(self, at: int) -> bool:
        """Whether someone else has just died, and the patient is not named again by this token."""
        named = any(match.first <= at and whose == "patient" for match, whose in self._found)
        return self._just("death") and not named

    def is_another(self, at: int) -> bool:
        """Whether this token is told of a "he" or "she" who is not the patient."""
        match, whose = self._last(at)
        owns = match and match.last == at and self._owns(match)
        return self._cited or bool(
            match and (owns or match.label in ("he", "she")) and whose == "other"
        )

    def is_about_another(self, at: int) -> bool:
        """Whether the only ones whom the sentence names are others, just after this token."""
        end = len(self._scan.keys)
        return bool(self._found) and all(
            whose == "other" and 0 <= match.first - at <= 2 and not self._tells(match.last, end)
            for match, whose in self._found
        )

    def may_be_relative(self, at: int) -> bool:
        """Whether this token is told of a "he" or "she" that also fits a relative just named."""
        match, _ = self._last(at)
        return bool(match and self._since(match.label) <= 1)

    def subject(self, verb: int) -> Whose:
        """Who did what the verb at this token says."""
        scan, (match, whose) = self._scan, self._last(verb)
        start, after = verb, match.last if match else 0
        while start > max(verb - _SUBJECT, after) and self._goes_on(scan.keys[start - 1]):
            start -= 1
        said = [at for at in range(start, verb) if at not in scan.timed and self._weighs(at)]
        if len(said) > 1 and scan.keys[said[-1]] == "who":  # "they had a boy who died"
            return "unknown"
        if said and scan.keys[start] in words("leading"):
            said = []
        if match and start <= after:
            # "The patient's hamster died", "he said that the pain died".
            thing = any(self._owns(match) or scan.keys[at] in words("determiners") for at in said)
            return "unknown" if thing else whose
        if said:
            titled = all(scan.words(at, at + 1).istitle() for at in said)
            if titled and scan.keys[said[-1]] not in words("things"):
                return "patient"
            someone = scan.keys[said[0]] in ("this", "our") or any(
                _phrases("persons").find(scan.tokens[said[0] : verb])
            )
            return "unsure" if someone else "unknown"
        # The subject is left out, so it is the last one named.
        if not match:
            return "unnamed" if start else "patient"
        return "unsure" if whose == "other" and match.label not in ("he", "she") else whose

    def _just(self, seen: str) -> bool:
        return seen in self._seen and self._count - self._seen[seen] <= 1

    def _owns(self, match: Match) -> bool:
        return self._scan.words(match.first, match.last).endswith(("'s", "’s"))

    def _is_void(self, match: Match) -> bool:
        return (
            match.first > 0
            and self._scan.context.void("relative", match.first)
            and any(
                self._scan.context.void("relative", at)
                for at in range(match.first - 2, match.first)
            )
        )

    def _resolve(self, label: str) -> Whose:
        if self._cited:
            return "other"
        if label == "child" and not self._grown:
            label = "patient"
        if label == "patient":
            self._rival.clear()
        if label not in ("he", "she"):
            return "patient" if label == "patient" else "other"
        if self._own not in ("", label) and self._since(label) <= _MEMORY:
            self._named[label] = self._count
            return "other"
        # After "his father had a stroke", "he" may be either.
        return "unsure" if self._count <= self._rival.get(label, 0) else "patient"

    def _since(self, pronoun: str) -> float:
        return self._count - self._named.get(pronoun, float("-inf"))

    def _last(self, at: int) -> tuple[Match | None, Whose]:
        """The last person named up to this token, unless they only tell of the patient."""
        before = [each for each in self._found if each[0].first <= at]
        if not before:
            return None, "patient"
        match, whose = before[-1]
        if whose == "patient":
            return match, whose
        keys = self._scan.keys
        aside = (
            "whose" in keys[max(match.first - 2, 0) : match.first] and "," in keys[match.last : at]
        )
        return (None, "patient") if aside or self._tells(match.last, at + 1) else (match, whose)

    def _tells(self, start: int, end: int) -> bool:
        """As in "his wife found him dead", but not "his wife was found dead"."""
        stops = self._scan.context.stops("relative")
        return any(start <= at < end and self._weighs(at - 1) for at in stops)

    def _weighs(self, at: int) -> bool:
        key = self._scan.keys[at]
        return key not in words("light") and (key == "family" or not key.endswith("ly"))

    @staticmethod
    def _goes_on(key: str) -> bool:
        return key[0].isalnum() and key not in words("joining")
