"""Reads a criterion as a tree of conditions.

Where the wording is ambiguous, as in "severe asthma or COPD", it is read twice, once with
modifiers and "and" reaching widely and once narrowly. The rules settle only what both agree on.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from clingate_server.heads.criteria.atoms import PEOPLE, Frame
from clingate_server.heads.criteria.clauses import DENIALS, MAX_DEPTH, Clauses
from clingate_server.heads.criteria.conditions import Condition, Node
from clingate_server.heads.criteria.lists import has, place, trimmed
from clingate_server.heads.criteria.scan import JOINS, TERMS, Scanned, Token, Tokens, plain, scan
from clingate_server.heads.criteria.vocabulary import GRAMMAR, implied
from clingate_server.vetoes.legibility import in_known_script
from clingate_text import Fact
from clingate_text.quantities import PLAIN, Interval, Quantity, Unit

# A longer criterion is left to the learned head, and escalates.
MAX_CHARACTERS = 3000
_BULLET = re.compile(r"(?:[-*+•·–◦o☐□]|\[ ?\]|\(?(?:\d{1,2}|[a-z]|[ivx]{1,4})[.)])\s+")
_INLINE_BULLET = re.compile(r"(?<=[ :;])\(?(?:[1-9]|[a-h]|i{2,3}|iv)\) (?=\w)")
_SILENT = ("filler", "self", "pronoun", "possessive", "positive", "listed", "sex_label", "foreign")
_NOTHING = Node("all", ())


class Criterion(NamedTuple):
    condition: Condition
    tokens: Tokens
    # False for one that is too long, or in another language.
    legible: bool


def parse(text: str, exclusion: bool) -> Criterion:
    if len(text) > MAX_CHARACTERS:
        return Criterion(_NOTHING, (), False)
    tokens = [*_with_history(scan(_on_one_line(plain(text))))]
    grouped = _consent(tokens) or _grouped(_with_windows(_with_spans(_without_silent(tokens))))
    if [token.kind for token in grouped] == ["quantity"] and grouped[0].amount.unit == PLAIN:
        grouped = [Token("age"), *grouped]  # "18 and over"
    wide, narrow = (Clauses(exclusion, w).read(grouped, Frame()) or _NOTHING for w in (True, False))
    condition = wide if wide == narrow else Node("readings", (wide, narrow))
    if _only_of_women(tokens):
        condition = Node("if_female", (condition,))
    legible = not has(tokens, "foreign") and in_known_script([Fact(text)])
    return Criterion(condition, tokens, legible)


def _on_one_line(text: str) -> str:
    """Lines become items between semicolons, and deeper ones go in brackets."""
    indents: list[int] = []
    out = ""
    for line in filter(str.strip, text.expandtabs(4).splitlines()):
        indent, words = len(line) - len(line.lstrip()), line.strip()
        bullet = _BULLET.match(words)
        words = words[bullet.end() :] if bullet else words
        indent = 2 * indent + bool(bullet)
        wrapped = not bullet and words[0].islower() and len(out) > 50 and out[-1] not in ":;.,"
        if not out or wrapped:
            out += f" {words}"
            indents = indents or [indent]
        elif out.endswith(":") or indent > indents[-1] + 2 or (bullet and indents == [0]):
            out = f"{out.rstrip(':.')}: ( {words}"
            indents.append(indent)
        else:
            while len(indents) > 1 and indent < indents[-1] - 2:
                out += " )"
                indents.pop()
            out += f" ; {words}"
    lettered = ":" in out and len(_INLINE_BULLET.findall(out)) > 1
    return _INLINE_BULLET.sub("; ", out) if lettered else out


def _with_history(scanned: Scanned) -> Iterator[Token]:
    """ "No history of" is a denial and a tense."""
    for token, (start, end) in zip(scanned.tokens, scanned.spans, strict=True):
        yield token
        if token.kind == "deny" and "history" in scanned.text[start:end].lower():
            yield Token("tense", "past")


def _without_silent(tokens: Tokens) -> list[Token]:
    kept = [
        t
        for t in tokens
        if t.kind not in _SILENT and (t.kind != "verb" or t.value in ("current", "done"))
    ]
    # "Men and women" and "current or prior" are each one thing, not two claims.
    merged: list[Token] = []
    for token in kept:
        alike = PEOPLE if token.kind in PEOPLE else (token.kind,)
        mergeable = token.kind in (*PEOPLE, "tense", "deny", "allergy")
        if mergeable and len(merged) > 1 and merged[-1].kind in JOINS and merged[-2].kind in alike:
            merged.pop()
            if token.kind == "deny":
                continue
        merged.append(token)
    return merged


def _with_spans(tokens: list[Token]) -> list[Token]:
    """ "For 6 weeks or more but 1 year or less" is one length of time, and no age."""
    kept: list[Token] = []
    for token in tokens:
        lead, first, joint = ([Token("stop")] * 3 + kept[-3:])[-3:]
        timed = all(
            each.kind == "quantity" and "time" in each.amount.unit and not each.amount.aged
            for each in (first, token)
        )
        if timed and lead.value == "for" and joint.kind in ("and", "but", "comma"):
            (least, most), (low, high) = first.amount.days, token.amount.days
            if not (first.amount.exact or token.amount.exact) and max(least, low) < min(most, high):
                days = Quantity(Interval(max(least, low), min(most, high)), Unit("time", 1))
                kept[-2:] = [first._replace(amount=days)]
                continue
        kept.append(token)
    return kept


def _with_windows(tokens: list[Token]) -> list[Token]:
    """ "No seizure for at least a year" means none within a year."""
    for at in range(place(tokens, *DENIALS) + 1, len(tokens) - 1):
        amount = tokens[at + 1].amount
        if tokens[at].value == "for" and amount.unit.dimension == "time" and not amount.aged:
            length = max(filter(math.isfinite, amount.interval))
            window = amount._replace(interval=Interval(-math.inf, length))
            tokens[at + 1] = Token("ago", amount=window)
    return tokens


def _grouped(tokens: Tokens) -> list[Token]:
    stack: list[list[Token]] = [[]]
    for token in [*tokens, *[Token("close")] * MAX_DEPTH]:
        if token.kind == "open" and len(stack) <= MAX_DEPTH:
            stack.append([])
        elif token.kind == "close" and len(stack) > 1:
            inside = trimmed(stack.pop(), "stop")
            window = has(inside, "ago") and not has(inside, *TERMS)
            stack[-1] += (
                inside if window or not inside else [Token("brackets", inside=tuple(inside))]
            )
        elif token.kind not in ("open", "close"):
            stack[-1].append(token)
    return list(trimmed(stack[0], "stop"))


def _consent(tokens: Tokens) -> list[Token]:
    """The many wordings of "gives informed consent", and of its opposite, as one."""
    terms = {token.value for token in tokens if token.kind in TERMS} - {*GRAMMAR["consent"]}
    denials = [token for token in tokens if token.kind in DENIALS]
    if terms != {"informed consent"} or has(tokens, "quantity", *PEOPLE, "but", "hedge"):
        return []
    return [*denials[:1], Token("concept", terms.pop())]


def _only_of_women(tokens: Tokens) -> bool:
    """Whether it is a demand on pregnant or fertile women, and so says nothing of anyone else."""
    if any(token.value in ("male", "other") and token.kind != "qualifier" for token in tokens):
        return False
    terms = [token for token in tokens if token.kind == "concept" or token.kind == "sex"]
    fertile = [token for token in terms if "@fertile" in implied(token.value)]
    about = [t for t in terms[:2] if t.kind == "sex" or {"@female", "@fertile"} <= implied(t.value)]
    alone = all(t.kind == "sex" or implied(t.value) & {"@female", "@fertile"} for t in terms)
    opens = any(token in about for token in [t for t in tokens if t.kind in (*TERMS, "sex")][:2])
    return bool(fertile and about and alone and opens and not has(tokens, "relative"))
