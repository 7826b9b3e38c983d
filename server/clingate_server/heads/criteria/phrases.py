"""Reads one fact as phrases: what each is about, of whom, when, and whether it is denied."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from clingate_server.heads.criteria import dates
from clingate_server.heads.criteria.scan import JOINS, TERMS, Token
from clingate_server.heads.criteria.vocabulary import implied
from clingate_text.quantities import PLAIN, Quantity

_ENDS = JOINS | {"stop", "open", "close", "with", "but", "cause", "list"}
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


class Reader:
    """A cue holds for the rest of its clause. `scope` has what the next phrase inherits."""

    def __init__(self, base: Phrase) -> None:
        self.base, self.scope = base, replace(base)
        self.phrases: list[Phrase] = []
        self.phrase = self._fresh()
        # Nothing has come since the cue that set the scope, so a verb does not end it.
        self._just_cued = False
        self._lists = base.stance == "denied"
        self._reference = self._joined = False
        self._hands_back: dict[str, str] = {}
        # Where the phrases start that tell of one event, as "prescribed X for Y" does.
        self._event, self._continues = 0, False
        # Where the list starts that a later cue may be about, and whether a verb came before it.
        self._list, self._after_verb = 0, False
        # "Stopped" came before the drugs that it is about.
        self._stopping = False

    def read(self, tokens: Sequence[Token]) -> list[Phrase]:
        tokens = _without_relatives_ages(tokens)
        last_or = max((at for at, token in enumerate(tokens) if token.kind == "or"), default=-1)
        padded = [_NOTHING] * 2 + [*tokens, _NOTHING, _NOTHING]
        for at, token in enumerate(tokens):
            before, after = padded[at + 1], padded[at + 3]
            if token.kind in TERMS:
                self._term(token, before)
            elif token.kind in ("quantity", "ago", "date"):
                self._amount(token, before, after)
            elif token.kind in _ENDS:
                self._end(token, before, padded[at], listing=at <= last_or)
            elif token.kind in ("relative", "family"):
                # "His" may come between "by" and "mother".
                led_by = padded[at] if before.kind in ("possessive", "filler") else before
                self._relative(token, led_by, after)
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
        if token.kind == "measure" and self.scope.stance == "denied" and not self._just_cued:
            self._close()
            self._set(stance=self.base.stance)
        if before.value == "on" and "@drug" in implied(token.value):
            self._set(tense="current" if self.phrase.tense in ("", "past") else self.phrase.tense)
        self.phrase.terms.append(token.value)
        self._just_cued = self._reference = False
        if before.kind == "deny_next":
            self.phrase.stance = "denied"
            self._close()

    def _amount(self, token: Token, before: Token, after: Token) -> None:
        phrase, amount = self.phrase, token.amount
        if before.kind in ("concept", "tense") and amount.exact and amount.unit == PLAIN:
            token = _as_year(token, before, after)
        labelled = bool(phrase.person) and phrase.person[-1].kind == "age" and not phrase.terms
        if token.kind != "quantity":
            if any(each.kind == "born" for each in phrase.person):
                phrase.person.append(token)
            elif not (self.phrases or phrase.terms or phrase.person or before.value == "since"):
                self.scope.when = self.scope.when or token
            elif not phrase.when:
                phrase.when, phrase.since = token, before.value == "since"
        elif before == Token("hedge", "age"):
            return
        elif amount.aged or labelled or (after.kind == "sex" and "time" in amount.unit):
            phrase.person.append(token)
        elif "time" in amount.unit and (before.value == "for" or after.value == "past"):
            (self.phrases[-1] if before.value == "for" and self.phrases else phrase).lasted = amount
        else:
            role: Literal["value", "reference", "change"] = "value"
            if self._reference or (before.kind == "open" and not amount.exact):
                role = "reference"
            elif before.value == "by":
                role = "change"
            phrase.numbers.append(Number(amount, token.value, len(phrase.terms), role))
            self._reference = False

    def _end(self, token: Token, before: Token, earlier: Token, *, listing: bool) -> None:
        kind, scope = token.kind, self.scope
        if kind == "slash" and self.phrase.person:
            return
        bare = not (self.phrase.terms or self.phrase.numbers)
        if kind == "with" and (before.kind == "verb" or (bare and self._just_cued)):
            return
        if kind in ("with", "cause") and bare:
            # "Presented on 2 April with a stroke"
            scope.when = self.phrase.when or scope.when
        self._close()
        self._continues = kind in ("cause", "open", "slash")
        self._stopping = self._stopping and kind in JOINS
        if kind == "close" and scope.aim:
            self._set(stance=self.base.stance, aim=False)
        if kind not in JOINS:
            self._list = len(self.phrases)
        self._after_verb = self._after_verb and kind != "stop"
        self._joined = kind in ("and", "or", "slash")
        self._just_cued = self._just_cued and bare and kind not in ("comma", "and", "stop")
        if kind == "with" and token.value == "who" and "relative" in (before.kind, earlier.kind):
            self._set(whose=(before if before.kind == "relative" else earlier).value)
            self._just_cued = True
        elif kind in ("stop", "but"):
            about_another = scope.whose != self.base.whose
            self.scope = replace(self.base, when=scope.when)
            self.phrase = self._fresh()
            self._set(whose="unclear" if about_another else self.base.whose)
            if token.value == "except" and scope.stance != "denied":
                self._set(stance="doubtful")
        elif scope.stance == "denied" != self.base.stance and not self._just_cued:
            # "No fever, cough or rash" is one denial, but "No fever, diabetes" may be two claims.
            listed = self._lists or (listing and kind == "comma")
            if kind in ("with", "cause") or (kind in ("comma", "and") and not listed):
                self._set(stance="doubtful")
        if kind in ("with", "cause", "open") and not self._just_cued:
            self._set(allergy=self.base.allergy)

    def _relative(self, token: Token, led_by: Token, after: Token) -> None:
        if any(each.amount.aged for each in self.phrase.person) and not self.phrase.fact:
            if len(self.phrase.person) > 1:
                self._close()  # "A 38-year-old woman asks about her father"
            elif not (self.phrases or self._after_verb):
                return  # "A 30-year-old mother"
        informs = after.value == "reports" or led_by.value in ("by", "to")
        accompanies = led_by.kind == "with" and after.kind in _ENDS - {"with"}
        if self.phrase.terms and led_by.kind == "link" and self._joined and not self._after_verb:
            self._reach_back(whose="unclear")
        if token.kind == "family":
            self._set(whose="unclear" if token.value == "too" else "family")
        elif not (informs or accompanies):
            self._set(whose=token.value)
        self._just_cued = self._just_cued or self.scope.whose != "patient"

    def _cue(self, token: Token, before: Token, after: Token) -> None:
        phrase, kind = self.phrase, token.kind
        if kind in ("sex", "sex_label", "pronoun", "possessive", "age", "born"):
            phrase.person.append(token)
        if kind == "possessive" and (before.kind == "cause" or before.value == "since"):
            self._take_for_granted()
        elif token.value == "aim":
            self._open("doubtful", token, before)
            self._set(aim=True)
        elif kind in ("verb", "self", "pronoun"):
            self._turn(token, before, after)
        elif kind == "tense" and token.value == "ended":
            phrase.tense = self._hands_back["tense"] = "ended"
            self._stopping = not phrase.terms
            if self._stopping and after.kind in ("colon", "stop") and not self.phrases:
                self.scope.tense = "ended"  # a heading
        elif kind == "tense" and token.value != "latest":
            self.scope.tense = token.value
            phrase.tense = phrase.tense if phrase.tense == "ended" else token.value
        elif kind == "deny" and after.kind in _ENDS and after.kind != "cause":
            phrase.stance = "denied" if phrase.terms or phrase.allergy else phrase.stance
        elif kind == "deny_back" and (phrase.terms or after.kind not in TERMS):
            phrase.stance = self._hands_back["stance"] = "denied"
            phrase.result = True
            # "A and B were ruled out" denies both, but "has A and B was ruled out" does not.
            if self._joined and not self._after_verb:
                self._reach_back(stance="denied" if before.value == "plural" else "doubtful")
            self._close()
        elif kind == "doubt_back" or (kind == "doubt" and after.kind in ("stop", "comma", "but")):
            phrase.stance = self._hands_back["stance"] = "doubtful"
            if self._joined and not self._after_verb:
                self._reach_back(stance="doubtful")
        elif kind in ("deny", "deny_back", "doubt") or token == Token("hedge", "if"):
            self._open("denied" if "deny" in kind else "doubtful", token, before)
        elif kind == "positive":
            phrase.result = True
        elif kind == "allergy":
            phrase.allergy, self.scope.allergy = True, not phrase.terms
        elif kind == "no_allergy":
            self.phrases.append(replace(self._fresh(), stance="denied", allergy=True))
        elif kind == "reference":
            self._reference = True

    def _take_for_granted(self) -> None:
        """ "He has not driven since his stroke" does not deny the stroke."""
        if self.scope.stance != self.base.stance and not self.scope.aim:
            self._close()
            self._set(stance=self.base.stance)

    def _open(self, stance: str, token: Token, before: Token) -> None:
        if before.kind == "colon":
            # "Smoking: never smoked" does not affirm its label.
            self.phrase.stance = "doubtful"
        if self.phrase.terms or self.phrase.person:
            self._close()
        # A denial of a doubt, or a doubt of a denial, settles nothing.
        twice = self._just_cued and self.scope.stance != "affirmed" and self.scope.stance != stance
        self._set(stance="doubtful" if twice else stance, aim=False)
        self.phrase.result = token.value == "result"
        if token.value == "further":
            self._set(tense="current")
        self._lists, self._just_cued = token.value == "list", True

    def _turn(self, token: Token, before: Token, after: Token) -> None:
        """A new subject, or a new verb, ends what earlier cues began."""
        subject = token.kind != "verb" or token.value == "presents"
        if token.value == "shows" and self.phrase.terms:
            self._close()
        if token.kind == "verb" and not self.phrase.terms:
            self._list = len(self.phrases)
        if (before.kind in ("comma", "and", "with") and before.value != "which") or subject:
            if not self._just_cued or token.kind == "self":
                if self.phrase.terms and token.kind == "verb":
                    self._close()
                if not self.phrase.terms:
                    self._set(stance=self.base.stance, allergy=False, tense="")
            if after.kind != "relative" and not self.phrase.terms:
                self._whose_turn(token, subject)
        if token.value in ("current", "done"):
            self._set(tense=token.value)
        told = self.scope.whose == "patient" and not self.phrase.terms
        self._after_verb |= token.kind == "verb" and told

    def _whose_turn(self, token: Token, subject: bool) -> None:
        whose = self.scope.whose
        if token.kind == "self" or (whose == "family" and not self._just_cued and not subject):
            self._set(whose="patient" if token.kind == "self" else self.base.whose)
        elif (subject or (self._after_verb and not self._just_cued)) and whose != "patient":
            own = subject and (whose == "unclear" or token.kind == "verb")
            own = own and self.base.whose == "patient"
            self._set(whose="patient" if own else "unclear")

    def _reach_back(self, **fields: str) -> None:
        for earlier in self.phrases[self._list :]:
            for name, value in fields.items():
                setattr(earlier, name, value)
        self._list = len(self.phrases)

    def _set(self, **fields: object) -> None:
        for name, value in fields.items():
            setattr(self.scope, name, value)
            setattr(self.phrase, name, value)

    def _fresh(self) -> Phrase:
        scope = self.scope
        phrase = Phrase(scope.fact, scope.stance, scope.whose, scope.allergy, scope.tense)
        phrase.aim = scope.aim
        return phrase

    def _close(self) -> None:
        phrase, event = self.phrase, self.phrases[self._event :][-_EVENT_PHRASES:]
        if "test" in phrase.terms and not phrase.result:
            phrase.stance = "doubtful"
        told = phrase.terms or phrase.numbers or phrase.person or phrase.allergy
        # As in "pneumonia, resolved", "a stroke (2019)" and "admitted for a stroke in 2019".
        for earlier in event if self._continues or not told else ():
            if not told and earlier.whose == phrase.whose:
                for name, value in self._hands_back.items():
                    setattr(earlier, name, value)
            # The day on which a drug was stopped is the last on which it was taken.
            taken = any("@drug" in implied(term) for term in earlier.terms[:3])
            if not earlier.when and (taken or not self._hands_back):
                earlier.when, earlier.since = phrase.when, phrase.since
        if told:
            phrase.noted = self.base.noted
            if phrase.tense == "past":
                phrase.noted = self.scope.when or phrase.noted
            else:
                phrase.when = phrase.when or self.scope.when
            self._event = self._event if self._continues else len(self.phrases)
            self.phrases.append(phrase)
        self.phrase, self._hands_back, self._continues = self._fresh(), {}, False


def _without_relatives_ages(tokens: Sequence[Token]) -> list[Token]:
    """As in "brought by her 28-year-old mother"."""
    padded = [_NOTHING, *tokens, _NOTHING]
    return [
        token
        for before, token, after in zip(padded, tokens, padded[2:], strict=False)
        if not (token.amount.aged and before.kind == "possessive" and after.kind == "relative")
    ]


def _as_year(token: Token, before: Token, after: Token) -> Token:
    """As in "CABG 2019", but not "metformin 2000"."""
    dose = "@drug" in implied(before.value) or after.kind in TERMS
    days = None if dose or not dates.YEARS.fullmatch(token.value) else dates.span(token.value)
    return Token("date", amount=Quantity(days, PLAIN)) if days else token
