"""Says whether every word, number and mark of one statement is accounted for.

The rules read past what they do not know. That is good enough for an answer, but not for an act.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clingate_server.heads.criteria import plain
from clingate_server.heads.criteria.clauses import DENIALS
from clingate_server.heads.criteria.scan import TERMS, Scanned, Token, scan
from clingate_server.heads.criteria.vocabulary import GRAMMAR, implied
from clingate_text import Fact, status
from clingate_text.quantities import PLAIN

_LONGEST, _LONGEST_ABBREVIATION = 500, 4
_NOTHING = Token("stop")
_ASIDES = re.compile("|".join(plain.LISTS["asides"]), re.IGNORECASE)
# A tick box, a blank, an arrow, a quotation or a loose plus or minus may be the whole answer.
_ODD_MARK = re.compile(
    r"[^\w\s.,;:()/%<>=^°·×≤≥'&+–-]|_|\( ?\)|[:=–-] ?\.?$|\.\.|[=-]>|--|: ?[.,;/–-]"
    r"|(?<![\w)] )(?<![\w)])[–-](?!\d)|(?<= )[–-](?=[a-z])|(?<=[a-z])[–-](?!\w)|(?<!\d)\+",
    re.IGNORECASE,
)
_INTRODUCING = re.compile(plain.LISTS["introducing"], re.IGNORECASE)
_PAST_VERB = re.compile(
    r"\b(?:was|were|did|took|received|smoked|drank|(?<!has )(?<!have )had)\b(?! diagnosed)", re.I
)
_EVER = re.compile(r"\b(?:history|hx|pmh|n?ever|prior|previous(?:ly)?|past)\b", re.I)
_GOES_ON = re.compile(r"\b(?:since|for \d)", re.I)
_IS_A = re.compile(r"^an? $|\bis an? $", re.I)
_BEFORE_PROPER_NAMES = ("a", "the", "in", "at", "from")
_UNSETTLING = ("doubt", "doubt_back", "foreign")
_OTHER_QUALIFIERS = ("other", "another", "secondary")
_LIGHT = ("filler", "tense", "qualifier", "verb", "link", "colon", "open", "close", "scale")


class Claim(NamedTuple):
    """What a finding takes from a statement."""

    # The criterion's own terms, and all that they are kinds of.
    terms: tuple[str, ...]
    wanted: frozenset[str]
    # It is about how things are now. It is about a measurement.
    present: bool = False
    measured: bool = False
    # It holds of something that is over.
    past: bool = False
    allergy: bool = False
    of_relative: bool = False
    denied: bool = False


class Statement:
    """A fact with its heading, or with the question that it answers."""

    def __init__(self, fact: Fact, scanned: Scanned) -> None:
        """`scanned` is of the fact's text alone, which is usually all that there is."""
        text = str(fact)
        if fact.context.endswith("?") and " " not in fact.text:
            text = f"{fact.context.rstrip('?')}: {fact.text}"
        kept = _ASIDES.sub("", text[:_LONGEST])
        self._text, self._tokens, self._spans = scanned if kept == fact.text else scan(kept)
        self._legible = len(text) <= _LONGEST and not _ODD_MARK.search(self._text)
        self._in_past_tense = bool(_PAST_VERB.search(text[:_LONGEST]))

    def bears_out(self, claim: Claim) -> bool:
        # "Has had a cough since May" goes on, and "has had a pregnancy" need not.
        had = "@state" in claim.wanted and " had " in self._text
        over = self._in_past_tense or (had and not _GOES_ON.search(self._text))
        if not self._legible or (claim.present and over and not claim.denied):
            return False
        # "No seizures" says nothing of earlier years.
        if claim.denied and claim.past and not _EVER.search(self._text):
            return False
        places = range(len(self._tokens))
        mentions = [at for at in places if self._names(at, claim)]
        return (
            all(self._accounted(at, claim) for at in places)
            and all(self._stands_alone(at, claim) and self._is_stated(at, claim) for at in mentions)
            and all(self._reader_agrees(at, claim) for at in mentions[:1] + mentions[1:][-1:])
        )

    def introduces(self) -> bool:
        """Whether all is plain up to the first age or sex, as in "Ann is a 58-year-old who..."."""
        nothing = Claim((), frozenset())
        told = next(
            (at for at, t in enumerate(self._tokens) if t.kind == "sex" or t.amount.aged), 0
        )
        # A heading may have any words: the reader has said that it is no relative's.
        start = max((at + 1 for at in range(told) if self._tokens[at].kind == "colon"), default=0)
        if self._tokens[told:] and self._tokens[told].amount.aged:
            lead = self._text[self._spans[start][0] : self._spans[told][0]]
            kin = any(token.kind == "relative" for token in self._tokens[start : told + 3])
            if not kin and _INTRODUCING.fullmatch(lead) and not self._is_another(told + 1):
                return True
        for at, token in enumerate(self._tokens[start:], start):
            if token.kind == "sex" or token.amount.aged:
                lead = self._text[self._spans[start][0] : self._spans[at][0]]
                # "A 58-year-old man's daughter"
                anothers = "relative" in (self._at(at + 1).kind, self._at(at + 2).kind)
                return not (anothers or _ODD_MARK.search(f"{lead}it") or _PAST_VERB.search(lead))
            named = at < start + 2 and token.kind == "word" and self._said(at)[0].isupper()
            if not (named or self._accounted(at, nothing)):
                return False
        return False

    def _is_another(self, at: int) -> bool:
        """Whether the word after an age may name an animal or a thing: "a 12-year-old dog"."""
        token = self._at(at)
        return plain.is_strange(token) and not any(t.kind == "sex" for t in self._onward(at, 1))

    def _at(self, at: int) -> Token:
        return self._tokens[at] if 0 <= at < len(self._tokens) else _NOTHING

    def _said(self, at: int) -> str:
        return self._text[slice(*self._spans[at])] if at >= 0 else ""

    def _onward(self, at: int, step: int) -> Iterator[Token]:
        """The next few tokens in one direction, without those that only hold them together."""
        near = (self._at(at + step * count) for count in range(1, 8))
        return (token for token in near if token.kind not in _LIGHT)

    def _names(self, at: int, claim: Claim) -> bool:
        token = self._tokens[at]
        named = token.kind in ("word", "concept", "measure")
        return named and not implied(token.value).isdisjoint(claim.terms)

    def _accounted(self, at: int, claim: Claim) -> bool:
        token = self._tokens[at]
        said = plain.words(self._said(at))
        if token.kind == "quantity":
            return self._placed(at, claim)
        if token.kind in ("date", "ago", "sex", "group", "scale") or plain.is_name(token):
            return True
        if claim.measured and self._is_another_value(at):
            return True
        if token.kind in TERMS and token.value in claim.wanted:
            return True
        if token.kind in DENIALS or token.kind in ("or", "but"):
            return self._has_object(at, claim)
        if token.kind in ("relative", "family"):
            return claim.of_relative
        if token.kind in ("allergy", "no_allergy"):
            return claim.allergy or token.kind == "no_allergy"
        if token.kind == "reference":
            return self._at(at + 1).kind == "quantity" and self._at(at - 2).kind == "quantity"
        if token.kind == "qualifier":
            return token.value not in _OTHER_QUALIFIERS
        if token.value == "ended" and token.kind == "tense":
            return claim.past and not plain.OVER.isdisjoint(said)
        if token.kind in _UNSETTLING or (token.kind == "hedge" and said != ["note"]):
            return False
        if claim.measured and not plain.EARLIER.isdisjoint(said):
            return False
        also = plain.CONSENT if "informed consent" in claim.wanted else ()
        return all(word in plain.WORDS or word in also for word in said)

    def _is_another_value(self, at: int) -> bool:
        """Whether it is an abbreviation that opens its own item of a list: "..., MCV 95"."""
        said = self._said(at)
        abbreviated = said.isupper() and len(said) <= _LONGEST_ABBREVIATION
        listed = self._at(at - 1).kind in ("comma", "and") and self._at(at).kind == "word"
        valued = next(self._onward(at, 1), _NOTHING).kind == "quantity"
        return abbreviated and listed and valued and not self._text.isupper()

    def _placed(self, at: int, claim: Claim) -> bool:
        """Whether the number is an age, a length of time, a dose or the value of something."""
        token, before = self._tokens[at], self._at(at - 1)
        amount = token.amount
        name = next((t for t in self._onward(at, -1) if t.kind not in ("ago", "date")), _NOTHING)
        if amount.second:
            out_of_ten = claim.measured and name.kind == "word" and amount.second.low == 10
            return name.value == "blood_pressure" or out_of_ten
        if name.kind in ("measure", "age", "reference") or before.kind == "scale":
            return True
        if amount.aged or token.value in claim.terms:
            return True
        if claim.measured and any(map(self._is_another_value, range(max(at - 2, 0), at))):
            return True
        if claim.measured and (name.value in claim.terms or name.value in GRAMMAR["descriptions"]):
            return True
        dose = "@drug" in implied(name.value) and amount.unit == PLAIN and amount.interval.low > 1
        united = amount.unit != PLAIN or self._at(at + 1).kind in ("concept", "word")
        counted = united and "%" not in self._said(at)
        return dose or (counted and amount.interval.high > 0)

    def _has_object(self, at: int, claim: Claim) -> bool:
        """Whether a denial, an "or" or a "but" is plainly about a thing that it names."""
        token = self._tokens[at]
        if token.value in ("unable", "further", "except"):
            return False
        if claim.denied:
            # "Cancer-free" is said of someone who had it.
            return "free" not in self._said(at).lower()
        if token.kind == "or":
            return any(each.kind == "deny" for each in self._tokens[:at])
        after = next((t for t in self._onward(at, 1) if t.kind not in (*DENIALS, "pronoun")), token)
        other = implied(after.value).isdisjoint(claim.wanted - {"@event", "@drug", "@state"})
        return token.kind != "deny_back" and plain.is_name(after) and other

    def _stands_alone(self, at: int, claim: Claim) -> bool:
        """Whether the name is not a part of another, as in "stroke ward" or "passive smoker"."""
        before, after = self._at(at - 1), self._at(at + 1)
        for beside in (after,) if claim.measured else (before, after):
            own = beside.value in claim.wanted or not implied(beside.value).isdisjoint(claim.terms)
            own |= beside.value in plain.MODIFIERS
            own |= beside.value in plain.DOSING and "@drug" in claim.wanted
            if beside.kind in ("word", "concept") and not own:
                return False
            if beside.kind == "slash" and not (claim.denied or claim.measured):
                return False
        if after.kind in ("self", "sex", "group"):
            # "A pregnant woman" is the patient only where she is introduced.
            return before.amount.aged or bool(_IS_A.search(self._text[: self._spans[at][0]]))
        return not (self._said(at).istitle() and self._said(at - 1) in _BEFORE_PROPER_NAMES)

    def _is_stated(self, at: int, claim: Claim) -> bool:
        """Whether the words that lead to the name, and on from it, leave it a plain fact."""
        before, kinds, after = self._at(at - 1), implied(self._tokens[at].value), self._at(at + 1)
        if (after.kind == "link" and before.kind != "quantity") or (
            claim.denied and after.kind == "cause"
        ):
            # "A stroke in 2019" and "gout on colchicine", but not "no seizures on phenytoin".
            then = next(self._onward(at, 1), _NOTHING)
            settles = then.kind in ("date", "ago", "quantity") or "@drug" in implied(then.value)
            settles = settles or after.value == "since"
            if not (then.value in claim.wanted or (settles and not claim.denied)):
                return False
        if before.value == "for":
            # "Admitted for a bypass" and "seen for a stroke" say why, and not that it is so.
            reason = self._at(at - 2)
            given = plain.is_name(reason) or reason.kind in ("quantity", "qualifier", "filler")
            return given and "surgery" not in kinds
        if "@drug" in kinds and self._said(at - 1) in ("has", "have"):
            return False
        return before.value not in ("to", "by") or claim.allergy

    def _reader_agrees(self, at: int, claim: Claim) -> bool:
        found = status(self._text, *self._spans[at])
        if claim.denied != found.denied or found.doubted or found.hypothetical:
            return False
        outdated = found.past and (claim.present or claim.measured) and not claim.denied
        return not outdated and (claim.of_relative or not found.other_person)
