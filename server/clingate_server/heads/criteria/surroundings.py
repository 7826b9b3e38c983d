"""What the rest of a record may do to a statement: give it another subject, or take it back."""

import re
from typing import NamedTuple

from clingate_server.heads.criteria import plain
from clingate_server.heads.criteria.clauses import DENIALS
from clingate_server.heads.criteria.lists import has
from clingate_server.heads.criteria.phrases import Phrase
from clingate_server.heads.criteria.record import STALE_DAYS, Record
from clingate_server.heads.criteria.scan import TERMS, Token, Tokens, scan
from clingate_server.heads.criteria.statements import Claim
from clingate_server.heads.criteria.vocabulary import implied
from clingate_text import SPLITTER_RULES
from clingate_text.sections import Headings

_RETRACTING, _DISOWNING, _POINTING, _ANNOUNCING, _EXAMINED = (
    re.compile(plain.LISTS[name], re.IGNORECASE)
    for name in ("retracting", "disowning", "pointing", "announcing", "examined")
)
_SEXES = {word: sex for sex, listed in plain.LISTS["relatives"].items() for word in listed.split()}
_HEADINGS = Headings(SPLITTER_RULES)
_FIELDS = frozenset(plain.LISTS["fields"].split())
_TICK = re.compile(r"[\[(][ xX]?[\])]|[☐-☒✓-✘□■○●◯⬜✅❌]")
_PAST = re.compile(r"\b(?:was|were|had|died|took|showed|underwent)\b", re.IGNORECASE)
_SUBJECTS = ("pronoun", "possessive", "self")
_CUES = (*DENIALS, "doubt", "doubt_back", "allergy")
_ENDED, _HISTORY = Token("tense", "ended"), Token("tense", "past")
# How many statements on an "it" may still point back.
_REACH = 2


class Scene(NamedTuple):
    """What earlier statements leave in force."""

    # A line that may be a heading, so that nothing below it need be the patient's own.
    headed: bool = False
    # A denial, a doubt or an end that may run on over a list of names.
    listing: bool = False
    # Someone else was spoken of: their possible sexes, and whether in the past tense.
    other: frozenset[str] = frozenset()
    other_in_past: bool = False
    # A time long ago, in which a story in the past tense may go on.
    long_ago: bool = False


class Surroundings:
    def __init__(self, record: Record) -> None:
        self._record, self._phrases = record, record.by_fact
        whole = "\n".join(map(str, record.facts))
        self.retracts = bool(_RETRACTING.search(whole))
        self.disowns = self.retracts and bool(_DISOWNING.search(whole))
        self._is_form = bool(_TICK.search(whole))
        self._scenes: list[Scene] = []
        self._last_end: int | None = None

    def leave_alone(self, fact: int, claim: Claim) -> bool:
        return self.sets_up(fact, claim) and not self._takes_back(fact, claim)

    def retracts_near(self, fact: int) -> bool:
        near = self._record.facts[fact + 1 : fact + 1 + _REACH]
        return self.retracts and any(_RETRACTING.search(each.text) for each in near)

    def is_old(self, phrase: Phrase) -> bool:
        """Whether it is dated long ago, or has a date and there is no `as_of` to count from."""
        ago = self._record.days_ago(phrase)
        return bool(phrase.when) and not phrase.since and (ago is None or ago.high > STALE_DAYS)

    def sets_up(self, fact: int, claim: Claim) -> bool:
        # Each scene is worked out once, and only as far as a cited fact.
        while len(self._scenes) <= fact:
            at = len(self._scenes)
            left = self._leave(at - 1, self._scenes[-1]) if at else Scene()
            self._scenes.append(self._enter(at, left))
        scene, (text, tokens, _) = self._scenes[fact], self._record.scanned[fact]
        past, sentence = bool(_PAST.search(text)), has(tokens, "verb")
        if scene.headed or (scene.long_ago and past and (claim.measured or claim.present)):
            return False
        # "Her mother had gout. LVEF is 35%." has moved on, and "Her mother is 80. Has gout." not.
        moved_on = (claim.measured or sentence) and not has(tokens[:1], "verb")
        if scene.other and not claim.of_relative:
            return scene.other_in_past and not past and moved_on
        bare = not (claim.measured or claim.denied or has(tokens, *_SUBJECTS))
        return not (bare and (scene.listing or self._is_form))

    def _enter(self, index: int, scene: Scene) -> Scene:
        """The scene of a statement, once its own heading or subject has ended what it ends."""
        record = self._record
        fact, earlier = record.facts[index], record.facts[index - 1].context if index else ""
        title = _HEADINGS.label(fact.text) or (fact.context != earlier) * fact.context.rstrip(":")
        section = title.lower() in _HEADINGS.known and title.lower() not in _FIELDS
        if index in record.datelines or section:
            scene = scene if scene.headed else Scene()
        elif earlier and not fact.context and _has_cue(scan(earlier).tokens):
            # A blank line ends a heading for the splitter, but perhaps not for the writer.
            scene = scene._replace(listing=True)
        dated = [each for each in self._phrases[index] if each.when and each.when.kind == "date"]
        if dated and not any(map(self.is_old, dated)):
            scene = scene._replace(long_ago=False)
        subject = _subject(record.scanned[index].tokens)
        if not subject:
            return scene
        if subject.value in scene.other:
            return scene._replace(headed=False, listing=False)
        return Scene(long_ago=scene.long_ago)

    def _leave(self, index: int, scene: Scene) -> Scene:
        """What a statement leaves in force for the next."""
        if index in self._record.datelines:
            return scene
        (text, tokens, _), phrases = self._record.scanned[index], self._phrases[index]
        past, closed = bool(_PAST.search(text)), text.endswith((".", "!"))
        if has(tokens[:3], "relative") or any(phrase.whose != "patient" for phrase in phrases):
            sexes = {_SEXES[word] for word in plain.words(text) if word in _SEXES}
            scene = scene._replace(other=frozenset(sexes or _SEXES.values()), other_in_past=past)
        elif _has_strange_subject(tokens):
            scene = scene._replace(other=scene.other | {"it"}, other_in_past=past)
        elif scene.other and _subject(tokens):
            scene = scene._replace(other_in_past=True)
        old = any(map(self.is_old, phrases)) or (has(tokens, "date") and not phrases)
        unsettled = _has_cue(tokens) or has(tokens, "relative")
        strange = any(plain.is_strange(token, plain.EVERYDAY) for token in tokens)
        if any(map(plain.is_name, tokens)) or has(tokens, "verb", "sex", "age", "quantity"):
            cut_short = (unsettled or (strange and has(tokens, "verb"))) and not has(
                tokens, "colon"
            )
            # "He came with his son. Asthma since birth."
            headed, listing = False, (cut_short and not closed) or has(tokens[-2:], "relative")
        else:
            headed = not closed and (strange or old or unsettled or _HISTORY in tokens)
            listing = strange or (unsettled and not has(tokens, *TERMS))
        return scene._replace(
            headed=scene.headed or headed or bool(_ANNOUNCING.search(text)),
            listing=scene.listing or listing,
            long_ago=old or (scene.long_ago and past),
        )

    def _takes_back(self, fact: int, claim: Claim) -> bool:
        count = len(self._record.facts)
        if claim.allergy and claim.denied:
            # Only an allergy can take back "none", and any that is named has been read.
            return False
        if claim.present and not claim.denied and fact < self._last_ending():
            return True
        if any(self._points_back(at) for at in range(fact + 1, min(fact + 1 + _REACH, count))):
            return True
        return fact + 1 < count and self._leans_back(fact + 1, claim)

    def _points_back(self, index: int) -> bool:
        """As "That was later withdrawn" does. "It is mild" changes nothing."""
        text, tokens, spans = self._record.scanned[index]
        if not _POINTING.search(text):
            return False
        return _has_cue(tokens) or not plain.WORDS.issuperset(
            word
            for token, span in zip(tokens, spans, strict=True)
            if not plain.is_name(token) and token.kind not in ("qualifier", "ago")
            for word in plain.words(text[slice(*span)])
        )

    def _leans_back(self, index: int, claim: Claim) -> bool:
        """Whether it has no topic of its own, and may say something new of the last one."""
        text, tokens, _ = self._record.scanned[index]
        said = plain.words(text)
        if index in self._record.datelines or not plain.EVERYDAY.isdisjoint(said):
            return False
        # "HEENT: Atraumatic" has a topic, but "Assessment: Resolved" has none.
        if _EXAMINED.match(text) or _EXAMINED.match(str(self._record.facts[index])):
            return False
        if any(map(plain.is_name, tokens)) or has(
            tokens, "sex", "age", "relative", "allergy", "no_allergy"
        ):
            return False
        # "An X-ray has been ordered" starts afresh, and has no other value to give.
        if claim.measured and said[:1] in (["a"], ["an"]) and not has(tokens, "quantity"):
            return False
        if not has(tokens[:1], *_SUBJECTS) or claim.present:
            return not plain.WORDS.issuperset(said)
        return _has_cue(tokens) and not has(tokens[-2:-1], "word")

    def _last_ending(self) -> int:
        """The last statement that ends something without naming a drug or a habit."""
        if self._last_end is None:
            self._last_end = -1
            for index, (text, tokens, _) in enumerate(self._record.scanned):
                kinds = {kind for t in tokens if plain.is_name(t) for kind in implied(t.value)}
                ends = _ENDED in tokens or not plain.ENDING.isdisjoint(plain.words(text))
                if ends and kinds.isdisjoint(("@drug", "@state")):
                    self._last_end = index
        return self._last_end


def _subject(tokens: Tokens) -> Token | None:
    """The word that opens a statement, if it may be the patient."""
    first = next((t for t in tokens if t.kind not in ("filler", "date", "link", "comma")), None)
    return first if first and (first.kind in _SUBJECTS or first.amount.aged) else None


def _has_cue(tokens: Tokens) -> bool:
    return has(tokens, *_CUES, "family") or _ENDED in tokens


def _has_strange_subject(tokens: Tokens) -> bool:
    """As in "Her dog is 12" and "The donor has gout"."""
    for token in tokens[:4]:
        if token.kind == "verb":
            return token.value != "shows" and any(
                plain.is_strange(each, plain.EVERYDAY) for each in tokens[: tokens.index(token)]
            )
        if token.kind in ("pronoun", "self", "quantity"):
            break
    return False
