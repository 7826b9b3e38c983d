"""Finds what a record says of a condition, a drug or a procedure."""

import math
import re
from functools import lru_cache

from clingate_server.heads.criteria.conditions import UNMENTIONED, Finding, Outcome, Term
from clingate_server.heads.criteria.phrases import Phrase
from clingate_server.heads.criteria.record import STALE_DAYS, Record, closure
from clingate_server.heads.criteria.vocabulary import GRAMMAR, PARENTS, PHRASES, implied
from clingate_text.quantities import Interval

_QUALIFIERS = {" ".join(words) for words, (kind, _) in PHRASES.items() if kind == "qualifier"}
_GAP = re.compile(GRAMMAR["gaps"], re.IGNORECASE)
_RELATIVES = {"patient": ("patient",), "family": ("family", "first"), "first": ("first",)}
# What was so this many days ago is taken to be so now.
_RECENT = Interval(-math.inf, 30)
_LONGEST_PREGNANCY = 310
# Longer phrases are not names, and would cost time for each of their terms.
_LONGEST = 40


def judge(term: Term, record: Record) -> Finding:
    wanted, keys = sought(term.terms, term.allergy)
    if record.mentions.keys().isdisjoint(keys):
        return UNMENTIONED
    candidates = {id(p): p for key in keys for p in record.mentions.get(key, ())}
    said: dict[str, list[int]] = {}
    for phrase in sorted(candidates.values(), key=lambda phrase: phrase.fact):
        bearing = _bearing(term, wanted, phrase, record)
        said.setdefault(bearing, []).append(phrase.fact)
    bearing = next(filter(said.__contains__, _PRECEDENCE), "")
    for rival in filter(said.__contains__, _CONTRADICTED_BY.get(bearing, ())):
        return Finding(Outcome.CONFLICT, (said[bearing][0], said[rival][0], *said[bearing][1:]))
    # An older event does not undo one inside the window.
    undone = "over" in said and not (term.window and "@event" in wanted)
    if "yes" in said and undone and said["over"][-1] > said["yes"][-1]:
        return Finding(Outcome.UNSURE, (said["yes"][-1], said["over"][-1]))
    if not bearing:
        return UNMENTIONED
    outcome = Outcome.UNSURE if _UNSETTLED_BY.get(bearing) in said else _PRECEDENCE[bearing]
    # What is over may have a successor that goes by another name.
    plain = bearing != "lately" and (bearing != "over" or bool(term.window and "@event" in wanted))
    return Finding(outcome, tuple(said[bearing]), plain)


@lru_cache(4096)
def sought(terms: tuple[str, ...], allergy: bool = False) -> tuple[frozenset[str], list[str]]:
    """All that a criterion's terms imply, and what to look up in a record for them."""
    wanted = closure(terms)
    return wanted, sorted(key for key in wanted if key[0] != "@") + ["@allergy"] * allergy


_PRECEDENCE = {
    "yes": Outcome.MET,
    "unclear": Outcome.UNSURE,
    "no": Outcome.NOT_MET,
    "undated": Outcome.MISSING,
    "unknown": Outcome.MISSING,
    # It was so when an earlier note was written, and nothing says that it has changed.
    "lately": Outcome.MET,
    "doubted": Outcome.UNSURE,
    "partly": Outcome.UNSURE,
    "over": Outcome.NOT_MET,
    "of another": Outcome.UNMENTIONED,
}
# An undated mention may be of the event that is dated elsewhere, or of another.
_UNSETTLED_BY = {"no": "partly", "undated": "over"}
_CONTRADICTED_BY = {"yes": ["no"], "lately": ["over", "not then"]}


def _bearing(term: Term, wanted: frozenset[str], phrase: Phrase, record: Record) -> str:
    """How one phrase bears on the term: a key of `_PRECEDENCE`, if it settles anything."""
    terms = phrase.terms[:_LONGEST]
    numbers = [number.text for number in phrase.numbers[:_LONGEST]]
    covers = closure([*terms, *numbers]).issuperset(term.terms)
    own = phrase.whose in _RELATIVES[term.whose] and phrase.allergy == term.allergy
    if phrase.stance == "denied":
        own = own or (term.whose == "first" and phrase.whose == "family")
        named = term.whose != "patient" and phrase.whose == "first"
        return _denial(term, wanted, phrase, record) if own and not named else ""
    if not covers:
        return "partly" if own and phrase.stance == "affirmed" and _overlaps(term, terms) else ""
    if not own:
        unclear = phrase.whose == "unclear" or (term.whose == "first" and phrase.whose == "family")
        return "doubted" if unclear else "of another"
    if phrase.stance == "doubtful":
        return "unknown" if _GAP.search(record.facts[phrase.fact].text) else "doubted"
    return _in_time(term, wanted, phrase, record)


def _overlaps(term: Term, terms: list[str]) -> bool:
    """The phrase names one of the term's concepts, or something broader, or most of its words."""
    had = closure(terms)
    concepts = [each for each in term.terms if each in PARENTS]
    if any(each in had or not implied(each).isdisjoint(terms) for each in concepts):
        return True
    nouns = [each for each in term.terms if each not in _QUALIFIERS]
    return 2 * sum(each in had for each in nouns) > len(nouns)


def _denial(term: Term, wanted: frozenset[str], phrase: Phrase, record: Record) -> str:
    denied = set(phrase.terms[:_LONGEST])
    if "test" in term.terms and not phrase.result:
        return ""
    nouns = [each for each in term.terms if each != "test"]
    # "No chest pain on exertion" is taken for none, but "no spinal fracture" is not "no fracture".
    leading, rest = phrase.terms[: len(term.terms)], denied - wanted
    same = {*leading} == {*term.terms} and not any(r in _QUALIFIERS or r in PARENTS for r in rest)
    denied -= {"test"}
    broader = (
        denied <= wanted
        and term.simple
        and (not denied.isdisjoint(implied(nouns[-1])) if denied and nouns else term.allergy)
    )
    if not (broader or (same and term.terms)):
        return ""
    if phrase.when and phrase.when.kind == "ago" and not phrase.when.amount.exact:
        # "None in the last year" says nothing of the year before.
        days = term.window.days.high if term.window else 0 if is_present(term, wanted) else math.inf
        return "no" if days <= phrase.when.amount.days.high * 1.02 else ""
    ago = record.days_ago(phrase, measured=True)
    if (ago and not ago.within(_RECENT)) or phrase.tense == "ended":
        return "not then"
    if phrase.tense == "current" and (term.tense == "past" or term.window):
        return ""
    # "No prior surgery" says nothing of the operation that is planned.
    if phrase.tense == "past" and "surgery" in wanted and not (term.tense == "past" or term.window):
        return ""
    # "Does not smoke" leaves a past habit open.
    return (
        "over" if "@state" in wanted and phrase.tense != "past" and term.tense == "past" else "no"
    )


def is_present(term: Term, wanted: frozenset[str]) -> bool:
    """Whether the criterion asks how things are now."""
    lasting = term.tense == "" and not term.allergy and bool(wanted & {"@state", "@drug"})
    return not term.window and (term.tense == "current" or lasting)


def _in_time(term: Term, wanted: frozenset[str], phrase: Phrase, record: Record) -> str:
    ago = record.days_ago(phrase)
    if ago and ago.high < 0:
        return "over" if term.window else "doubted"
    ongoing = phrase.tense == "current" or phrase.since
    ongoing = phrase.tense != "ended" and (ongoing or bool(phrase.lasted and not phrase.when))
    if term.lasted:
        lasted = phrase.lasted.days if phrase.lasted else ago if phrase.when else None
        verdict = lasted.within(term.lasted.days) if lasted and phrase.tense != "ended" else None
        return {True: "yes", False: "over", None: "undated"}[verdict]
    if term.window:
        window = record.window(term.window)
        if ongoing and "@event" not in closure(phrase.terms[:_LONGEST]):
            noted = record.days_ago(phrase, measured=True) if not phrase.when else None
            fresh = window.low <= 0 and (not phrase.noted or (noted and noted.within(window)))
            return "yes" if fresh and wanted & {"@state", "@drug"} else "unclear"
        verdict = ago.within(window) if ago else None
        if verdict is False and "@drug" in wanted and phrase.tense not in ("ended", "done", "past"):
            return "doubted"
        return {True: "yes", False: "over", None: "undated"}[verdict]
    if not is_present(term, wanted):
        resolved = phrase.tense == "ended" and term.tense != "past" and "@event" not in wanted
        return "doubted" if resolved and term.whose == "patient" else "yes"
    if phrase.tense == "ended":
        return "over"
    seen = record.days_ago(phrase, measured=True)
    if "pregnancy" in wanted and seen and seen.low > _LONGEST_PREGNANCY:
        return "over"
    dated = (phrase.when and not ongoing) or phrase.noted
    stale = dated and not (seen and seen.within(_RECENT))
    if phrase.tense in ("past", "done") or (stale and seen and seen.low > STALE_DAYS):
        return "doubted"
    return "yes" if not stale else "doubted" if phrase.when and not ongoing else "lately"
