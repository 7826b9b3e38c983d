"""What a criterion asks, as a tree, and the logic that combines the answers to its parts."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Literal, NamedTuple, cast

from clingate_text.quantities import Quantity


class Term(NamedTuple):
    """The record speaks of this."""

    terms: tuple[str, ...]
    # The terms are a noun and its modifiers, so to deny the noun is to deny them all.
    simple: bool = True
    tense: str = ""
    # "patient", "first" or "family"
    whose: str = "patient"
    allergy: bool = False
    window: Quantity | None = None
    lasted: Quantity | None = None


class Threshold(NamedTuple):
    name: tuple[str, ...]
    bound: Quantity
    window: Quantity | None = None
    latest: bool = False


class Age(NamedTuple):
    bound: Quantity


class Sex(NamedTuple):
    allowed: frozenset[str]


Op = Literal["all", "any", "some", "not", "hedged", "except", "same", "readings", "if_female"]


class Node(NamedTuple):
    """ "hedged": its part may mean something else. "except": the first part, unless the second.
    "same": the parts are names for one thing. "readings": the wording allows each part."""

    op: Op
    parts: tuple["Condition", ...]
    # How many parts "some" needs.
    need: int = 0


Condition = Term | Threshold | Age | Sex | Node


def joined(op: str, parts: Sequence[Condition | None]) -> Condition | None:
    kept = tuple(part for part in parts if part)
    if op == "some" or len(kept) > 1:
        return Node(cast("Op", op), kept, len(kept))
    return kept[0] if kept else None


def hedged(condition: Condition | None) -> Condition | None:
    return Node("hedged", (condition,)) if condition else None


def negated(condition: Condition | None) -> Condition | None:
    return Node("not", (condition,)) if condition else None


class Outcome(IntEnum):
    """From false to true, so that "all" is the least of its parts and "any" the greatest."""

    NOT_APPLICABLE = 0
    NOT_MET = 1
    # The record does not speak of it, which is not the same as denying it.
    UNMENTIONED = 2
    # A value or a date that it needs is not in the record.
    MISSING = 3
    # The record touches on it, but the rules cannot settle it.
    UNSURE = 4
    CONFLICT = 5
    # It holds if what is unmentioned is absent.
    PRESUMED = 6
    MET = 7


class Finding(NamedTuple):
    outcome: Outcome
    facts: tuple[int, ...] = ()
    # False if the facts may be out of date. The answer stands, but cannot act.
    plain: bool = True
    # It follows from the patient's age or sex, and not from what is said of its subject.
    personal: bool = False


UNMENTIONED = Finding(Outcome.UNMENTIONED)
_OPPOSITES = {Outcome.MET: Outcome.NOT_MET, Outcome.UNMENTIONED: Outcome.PRESUMED}
_OPPOSITES |= {opposite: outcome for outcome, opposite in _OPPOSITES.items()}
SETTLED = (Outcome.MET, Outcome.NOT_MET)


def combine(node: Node, found: Sequence[Finding]) -> Finding:
    # Most parts of most criteria are not in the record at all.
    if node.op != "not" and found.count(UNMENTIONED) == len(found):
        return UNMENTIONED
    outcomes = [each.outcome for each in found]
    outcome = _outcome(node, outcomes)
    # Whether a value that is never named matters hangs on what else the record leaves unsaid.
    unnamed = not any(each.facts for each in found if each.outcome == Outcome.MISSING)
    if (
        (node.op, outcome) == ("any", Outcome.MISSING)
        and unnamed
        and Outcome.UNMENTIONED in outcomes
    ):
        outcome = Outcome.UNMENTIONED
    deciding = [each for each in found if each.outcome == outcome and each.facts]
    if outcome not in (*SETTLED, Outcome.CONFLICT) or not deciding:
        deciding = list(found)
    return Finding(outcome, tuple(dict.fromkeys(fact for each in deciding for fact in each.facts)))


def _outcome(node: Node, outcomes: list[Outcome]) -> Outcome:
    first, distinct = outcomes[0], set(outcomes)
    match node.op:
        case "not":
            return _OPPOSITES.get(first, first)
        case "hedged" | "if_female":
            return Outcome.UNSURE if first in SETTLED and node.op == "hedged" else first
        case "except":
            unaffected = outcomes[1] <= Outcome.UNMENTIONED or first not in SETTLED
            return first if unaffected else Outcome.UNSURE
        case "same":
            settled = distinct & {*SETTLED}
            if len(settled) > 1:
                return Outcome.UNSURE
            return settled.pop() if settled else max(outcomes)
        case "readings":
            if len(distinct) == 1 or Outcome.CONFLICT in distinct:
                return Outcome.CONFLICT if Outcome.CONFLICT in distinct else first
            return Outcome.UNSURE if max(outcomes) >= Outcome.UNSURE else Outcome.UNMENTIONED
    need = {"all": len(outcomes), "any": 1}.get(node.op, node.need)
    outcome = sorted(outcomes, reverse=True)[min(need, len(outcomes)) - 1]
    if Outcome.CONFLICT in distinct and Outcome.NOT_MET < outcome < Outcome.MET:
        return Outcome.CONFLICT
    return outcome
