"""Reads one fact as phrases: what each is about, of whom, when, and whether it is denied."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from clingate_server.heads.criteria.scan import JOINS, TERMS, Scanned, Token, Tokens, scan
from clingate_server.heads.criteria.vocabulary import implied
from clingate_text import stances
from clingate_text.quantities import PLAIN, Quantity

_ENDS = JOINS | {"stop", "open", "close", "with", "but", "cause", "list"}
_RELATIVES = ("relative", "family")
_NOTHING = Token("stop")
_EVENT_PHRASES = 3


class Number(NamedTuple):
    amount: Quantity
    text: str
    # How many of its phrase's terms come before it.
    place: int
    # It is the top of a reference range, or a change, and not a value.
    role: Literal["value", "reference", "change"]


@dataclass(slots=True)
class Phrase:
    fact: int = 0
    stance: Literal["affirmed", "denied", "doubtful"] = "affirmed"
    # "patient", "unclear", or a relative: "first" (degree), "family" or "other" (not by blood).
    whose: str = "patient"
    allergy: bool = False
    # "", "current", "past" (a history of it), "done" (it was undergone) or "ended"
    tense: str = ""
    # A "date" or an "ago".
    when: Token | None = None
    # The date of the document, or of the visit at which a history was taken.
    noted: Token | None = None
    # How long it has gone on, and whether that is since `when`.
    lasted: Quantity | None = None
    since: bool = False
    terms: list[str] = field(default_factory=list)
    numbers: list[Number] = field(default_factory=list)
    # The tokens that tell of age and sex.
    person: list[Token] = field(default_factory=list)
    # It has a test's result, so "test" casts no doubt.
    result: bool = False
    # Its numbers are goals, not measurements.
    aim: bool = False
    # The first and last of the tokens that name it.
    first: int = 0
    last: int = 0


def read_phrases(
    scanned: Scanned, context: str, heading: Tokens, fact: int, noted: Token | None
) -> list[Phrase]:
    """`heading` is the tokens of the fact's `context`. The reader of clinical text says whether
    each phrase is denied, doubted or another's."""
    above = _Cutter(Phrase())
    above.cut(heading)
    tokens = scanned.tokens
    base = replace(above.scope, fact=fact, when=None, noted=noted)
    phrases = _Cutter(base).cut(tokens)
    spans = [(scanned.spans[p.first][0], scanned.spans[p.last][1]) for p in phrases]
    relatives = [at for at, token in enumerate(tokens) if token.kind in _RELATIVES]
    for phrase, (said, whose) in zip(phrases, stances(scanned.text, spans, context), strict=True):
        untested = "test" in phrase.terms and not phrase.result
        if phrase.stance == "affirmed":
            phrase.stance = "doubtful" if untested or phrase.aim else said
        if whose == "unclear":
            phrase.whose = whose
        elif whose == "other":
            # The last relative before it, or one after "a family history of".
            at = bisect_left(relatives, phrase.first)
            before, after = relatives[:at][-1:], relatives[at:][:1]
            near = [*(tokens[each] for each in before), *heading[::-1]]
            near += (tokens[each] for each in after)
            named = [t for kind in _RELATIVES for t in near if t.kind == kind]
            phrase.whose = _kinship(named[0]) if named else "unclear"
    return phrases


def _kinship(token: Token) -> str:
    return "unclear" if token.value == "too" else token.value or "family"


class _Cutter:
    """Cuts tokens into phrases. `scope` has what the next phrase inherits."""

    def __init__(self, base: Phrase) -> None:
        self.base, self.scope = base, replace(base)
        self.phrases: list[Phrase] = []
        self.phrase = self._fresh()
        self._at = 0
        # A reference range comes next. The phrase says that something has ended.
        self._reference = self._ends = False
        # Where the phrases start that tell of one event, as "prescribed X for Y" does.
        self._event, self._continues = 0, False
        # "Stopped" came before the drugs that it is about.
        self._stopping = False

    def cut(self, tokens: Tokens) -> list[Phrase]:
        padded = [_NOTHING, *tokens, _NOTHING]
        for self._at, token in enumerate(tokens):
            before, after = padded[self._at], padded[self._at + 2]
            if token.kind in TERMS:
                self._term(token, before)
            elif token.kind in ("quantity", "ago", "date"):
                self._amount(token, before, after)
            elif token.kind in _ENDS:
                self._end(token, before)
            else:
                self._cue(token, before, after)
        self._close()
        return self.phrases

    def _term(self, token: Token, before: Token) -> None:
        if before.kind in JOINS:
            self._stopping = self._stopping and "@drug" in implied(token.value)
            if self._stopping and before.kind == "comma":
                self.phrase.stance = "doubtful"
            elif self._stopping:
                self.phrase.tense = "ended"
        if before.value == "on" and "@drug" in implied(token.value):
            self._set(tense="current" if self.phrase.tense in ("", "past") else self.phrase.tense)
        self._cover(afresh=not self.phrase.terms and before.kind != "doubt_back")
        self.phrase.terms.append(token.value)
        self._reference = False
        if before.kind == "deny_next":
            self._close()

    def _amount(self, token: Token, before: Token, after: Token) -> None:
        phrase, amount = self.phrase, token.amount
        if before.kind in ("concept", "tense") and amount.exact and amount.unit == PLAIN:
            token = _as_year(token, before, after)
        labelled = bool(phrase.person) and phrase.person[-1].kind == "age" and not phrase.terms
        anothers = amount.aged and before.kind == "possessive" and after.kind == "relative"
        if token.kind != "quantity":
            if any(each.kind == "born" for each in phrase.person):
                phrase.person.append(token)
            elif not (self.phrases or phrase.terms or phrase.person or before.value == "since"):
                self.scope.when = self.scope.when or token
            elif not phrase.when:
                phrase.when, phrase.since = token, before.value == "since"
        elif anothers or before == Token("hedge", "age"):
            return
        elif amount.aged or labelled or (after.kind == "sex" and "time" in amount.unit):
            self._cover(afresh=not phrase.terms)
            phrase.person.append(token)
        elif "time" in amount.unit and (before.value == "for" or after.value == "past"):
            (self.phrases[-1] if before.value == "for" and self.phrases else phrase).lasted = amount
        else:
            role: Literal["value", "reference", "change"] = "value"
            if self._reference or (before.kind == "open" and not amount.exact):
                role = "reference"
            elif before.value == "by":
                role = "change"
            if not phrase.terms:
                self._cover(afresh=True)
            phrase.numbers.append(Number(amount, token.value, len(phrase.terms), role))
            self._reference = False

    def _end(self, token: Token, before: Token) -> None:
        kind, scope = token.kind, self.scope
        if (kind == "slash" and self.phrase.person) or (kind, before.kind) == ("with", "verb"):
            return
        if kind in ("with", "cause") and not (self.phrase.terms or self.phrase.numbers):
            # "Presented on 2 April with a stroke"
            scope.when = self.phrase.when or scope.when
        self._close()
        self._continues = kind in ("cause", "open", "slash")
        self._stopping = self._stopping and kind in JOINS
        if kind in ("stop", "but"):
            self.scope = replace(self.base, when=scope.when)
            self.phrase = self._fresh()
        elif kind == "close":
            self._set(aim=False)
        elif kind in ("with", "cause", "open"):
            self._set(allergy=self.base.allergy)

    def _cue(self, token: Token, before: Token, after: Token) -> None:
        phrase, kind = self.phrase, token.kind
        if kind == "possessive" and before.value == "since":
            self._close()
            phrase = self.phrase
        if kind in ("sex", "sex_label", "pronoun", "possessive", "age", "born"):
            if not phrase.terms:
                self._cover(afresh=True)
            phrase.person.append(token)
        if kind in ("verb", "self", "pronoun"):
            self._turn(token, before)
        elif kind in _RELATIVES and len(phrase.person) > 1:
            self._close()  # "A 38-year-old woman asks about her father"
        elif kind == "tense" and token.value == "ended":
            phrase.tense, self._ends, self._stopping = "ended", True, not phrase.terms
            if self._stopping and after.kind in ("colon", "stop") and not self.phrases:
                self.scope.tense = "ended"  # a heading
        elif kind == "tense" and token.value != "latest":
            self.scope.tense = token.value
            phrase.tense = phrase.tense if phrase.tense == "ended" else token.value
        elif kind in ("positive", "deny_back"):
            phrase.result = True
            if kind == "deny_back" and phrase.terms:
                self._close()
        elif kind == "doubt_back":
            self._cover(afresh=not phrase.terms)
        elif kind in ("deny", "doubt") or token.value in ("if", "aim"):
            self._open(token, before, after)
        elif kind == "allergy":
            self._cover(afresh=not phrase.terms)
            phrase.allergy, self.scope.allergy = True, not phrase.terms
        elif kind == "no_allergy":
            none = replace(self._fresh(), stance="denied", allergy=True)
            self.phrases.append(replace(none, first=self._at, last=self._at))
        elif kind == "reference":
            self._reference = True

    def _open(self, token: Token, before: Token, after: Token) -> None:
        """A denial or a doubt starts a phrase of its own."""
        if before.kind == "colon" and after.kind not in _ENDS:
            # "Smoking: never smoked" does not affirm its label.
            self.phrase.stance = "doubtful"
        if self.phrase.terms or self.phrase.person:
            self._close()
        self._set(aim=token.value == "aim")
        if token.value == "further":
            self._set(tense="current")

    def _turn(self, token: Token, before: Token) -> None:
        """A new subject, or a new verb, ends what earlier cues began."""
        subject = token.kind != "verb" or token.value == "presents"
        joined = before.kind in ("comma", "and", "with") and before.value != "which"
        parts = token.kind == "verb" and (subject or joined or token.value == "shows")
        if parts and self.phrase.terms:
            self._close()
        if (subject or joined) and not self.phrase.terms:
            self._set(allergy=False, tense="", aim=False)
        if token.value in ("current", "done"):
            self._set(tense=token.value)

    def _cover(self, *, afresh: bool) -> None:
        """Takes the current token into the words that the reader is asked about."""
        self.phrase.first, self.phrase.last = self._at if afresh else self.phrase.first, self._at

    def _set(self, **fields: object) -> None:
        for name, value in fields.items():
            setattr(self.scope, name, value)
            setattr(self.phrase, name, value)

    def _fresh(self) -> Phrase:
        scope = self.scope
        return Phrase(scope.fact, allergy=scope.allergy, tense=scope.tense, aim=scope.aim)

    def _close(self) -> None:
        phrase, event = self.phrase, self.phrases[self._event :][-_EVENT_PHRASES:]
        told = phrase.terms or phrase.numbers or phrase.person or phrase.allergy
        # As in "pneumonia, resolved", "a stroke (2019)" and "admitted for a stroke in 2019".
        for earlier in event if self._continues or not told else ():
            if self._ends and not told:
                earlier.tense = "ended"
            # The day on which a drug was stopped is the last on which it was taken.
            taken = any("@drug" in implied(term) for term in earlier.terms[:3])
            if not earlier.when and (taken or not self._ends):
                earlier.when, earlier.since = phrase.when, phrase.since
        if told:
            phrase.noted = self.base.noted
            if phrase.tense == "past":
                phrase.noted = self.scope.when or phrase.noted
            else:
                phrase.when = phrase.when or self.scope.when
            self._event = self._event if self._continues else len(self.phrases)
            self.phrases.append(phrase)
        self.phrase, self._ends, self._continues = self._fresh(), False, False


def _as_year(token: Token, before: Token, after: Token) -> Token:
    """As in "CABG 2019", but not "metformin 2000"."""
    dose = "@drug" in implied(before.value) or after.kind in TERMS
    found = [] if dose else scan(f"in {token.value}").tokens[-1:]
    return found[0] if found and found[0].kind == "date" else token
