"""Builds a criterion's tree, by splitting its tokens at the loosest joint that they have."""

from typing import NamedTuple

from clingate_server.heads.criteria import lists
from clingate_server.heads.criteria.atoms import LINKS, PEOPLE, Frame, atom, framed
from clingate_server.heads.criteria.conditions import (
    Condition,
    Node,
    Sex,
    Term,
    hedged,
    joined,
    negated,
)
from clingate_server.heads.criteria.lists import has, numeric, place, split, trimmed
from clingate_server.heads.criteria.scan import JOINS, TERMS, Token, Tokens

MAX_DEPTH = 12
DENIALS = ("deny", "deny_back", "deny_next")
_LEADS = ("list", "colon")
# In a lead-in, these ask more of each item than the item says.
_CONDITIONS = ("concept", "quantity", "qualifier", "cause", "deny", "hedge", "doubt")
_LONGEST_ACRONYM = 6


class Clauses(NamedTuple):
    """Each method returns None for tokens that ask nothing."""

    exclusion: bool
    # Whether modifiers, denials and "and" reach as far as they may, or as little.
    wide: bool
    depth: int = 0
    # How the items of a list combine, if its lead-in says.
    op: str = ""

    def read(self, tokens: Tokens, frame: Frame, op: str = "") -> Condition | None:
        if self.depth > MAX_DEPTH:
            return hedged(Term(()))
        inner = self._replace(depth=self.depth + 1, op=op)
        if len(tokens) == 1 and tokens[0].kind == "brackets":
            return inner.read(tokens[0].inside, frame, op)
        lead, stop, but = place(tokens, *_LEADS), place(tokens, "stop"), place(tokens, "but")
        if lead < stop and not op:
            return inner._led(tokens[:lead], tokens[lead:], frame)
        if stop < len(tokens):
            return inner._sentences(tokens, frame)
        if has(tokens, "hedge"):
            kept = [token for token in tokens if token.kind != "hedge" or token.value == "if"]
            kept = [Token("with") if token.kind == "hedge" else token for token in kept]
            return hedged(inner.read(kept, frame, op))
        if but == len(tokens):
            return inner._clause(trimmed(tokens), frame)
        main, aside = inner.read(tokens[:but], frame, op), inner.read(tokens[but + 1 :], frame)
        if tokens[but].value != "except":
            return joined("all", [main, aside])
        return Node("except", (main, aside)) if main and aside else hedged(main or aside)

    def _led(self, head: Tokens, rest: Tokens, frame: Frame) -> Condition | None:
        """A lead-in, such as "any of the following", "defined as" or a label, and its list."""
        lead_in, body = lists.lead_in(rest)
        if not has(body, *TERMS, *PEOPLE, "brackets", "allergy", "age") and not (
            has(head[-1:], "quantity") or has(body, "stop")
        ):
            return self.read([*head, *body], frame)
        if has(body[:1], "quantity") and has(head[-1:], "measure", "age", "brackets"):
            return self.read([*head, *body], frame)
        marks, need = {token.value for token in lead_in if token.kind == "list"}, 0
        if "some" in marks and has(head[-1:], "quantity"):
            need, head = round(max(head[-1].amount.interval.low, 0)), head[:-1]
        denied = has(head, "deny") and not has(head, "and", "or", "with")
        head = [token for token in head if not (denied and token.kind == "deny")]
        either = need or denied or marks & {"any", "none", "examples"}
        op = "some" if need > 1 else "all" if "all" in marks else "any" if either else ""
        own = framed([*head, *lead_in], frame)
        items = self.read(body, own, op)
        if op == "some":
            counted = isinstance(items, Node) and items.op == op and len(items.parts) >= need
            items = (
                Node("some", items.parts, need)
                if counted and isinstance(items, Node)
                else hedged(items)
            )
        if has(lead_in, *_CONDITIONS) or ("some" in marks and not need):
            items = hedged(items)
        condition = self._under(head, marks, negated(items) if "none" in marks else items, frame)
        return negated(condition) if denied else condition

    def _under(
        self, head: Tokens, marks: set[str], items: Condition | None, frame: Frame
    ) -> Condition | None:
        """A list's items, with the words before its lead-in."""
        named = self.read(head, frame)
        if not (named and items) or has(head[-1:], "or"):
            return joined("any", [named, items])
        if "examples" in marks:
            narrowed = self.wide and has(head, "qualifier", *LINKS) and not _measures(items)
            return joined("any", [named, hedged(items) if narrowed else items])
        people = has(head, *PEOPLE) and "defined" not in marks
        if people or has(head[-1:], "and", "with") or has(head, "quantity"):
            return joined("all", [named, items])
        if marks - {"defined"}:
            return joined("all", [named, items]) if self.wide and has(head, "concept") else items
        return items if _measures(items) else Node("same", (items, named))

    def _sentences(self, tokens: Tokens, frame: Frame) -> Condition | None:
        """Parts between semicolons or full stops, which may end or start with "and" or "or"."""
        sentences = split(tokens, "stop")
        said = {end.kind for part in sentences for end in (part[0], part[-1])} & {"and", "or"}
        if self.op or said == {"or"}:
            op = self.op or "any"
        elif self.exclusion:
            op = "all" if said and not self.wide else "any"
        else:
            sure = said == {"and"} or (not said and (self.depth == 1 or numeric(tokens)))
            op = "all" if sure or self.wide else "any"
        condition = joined(op, [self.read(trimmed(each), frame) for each in sentences])
        # A later sentence may be an exception to the first.
        excepted = not self.op and any(has(each, "hedge") for each in sentences[1:])
        return hedged(condition) if excepted else condition

    def _clause(self, tokens: Tokens, frame: Frame) -> Condition | None:
        joint, listed = _joint(tokens), has(tokens, *JOINS)
        left, right = tokens[:joint], trimmed(tokens[joint:])
        of_people = not has(left, *TERMS) and not (self.op and has(left, *JOINS))
        if not (right and (of_people or not listed or (self.wide and not self.op))):
            return self._list(tokens, frame) if listed else self._item(tokens, frame)
        if has(left, "deny") and not has(right[:1], *DENIALS) and (self.wide or not listed):
            return self._denied(tokens, frame, "")
        # "A relative with cancer" is one claim.
        whose = frame._replace(whose=framed(left, frame).whose)
        further = self.read(right, whose)
        # In "sexually active with men" the sex is someone else's.
        partner = tokens[joint].kind == "with" and has(right[:1], *PEOPLE)
        return joined("all", [self.read(left, frame), hedged(further) if partner else further])

    def _list(self, tokens: Tokens, frame: Frame) -> Condition | None:
        items, said = lists.items(tokens, bool(self.op), self.wide)
        if len(items) == 1:
            return self.read(items[0], frame)
        later = [token for item in items[1:] for token in item]
        # "No A or B" denies both, but "unable to A or B" may not.
        sure = "or" in said and Token("deny", "unable") not in items[0]
        reaches = (self.wide or sure) and not has(later, *DENIALS, *PEOPLE, "age")
        if has(items[0], "deny") and reaches:
            return self._denied(tokens, frame, "any")
        op = lists.operator(items, said, self.op, self.exclusion, self.wide)
        shared = lists.shared(items, frame, "comma" in said, self.wide)
        parts = [self.read(item, own) for item, own in shared]
        # "Men or women of any race or creed, aged 18 or more" is not met by being either.
        asking = [part for part in parts if not (isinstance(part, Sex) and len(part.allowed) > 1)]
        return joined(op, asking if op == "any" and any(asking) else parts)

    def _denied(self, tokens: Tokens, frame: Frame, op: str) -> Condition | None:
        at = place(tokens, *DENIALS)
        rest = [*tokens[:at], *tokens[at + 1 :]]
        return negated(self.read(rest, frame, op))

    def _item(self, tokens: Tokens, frame: Frame) -> Condition | None:
        at = place(tokens, "brackets", *DENIALS)
        if at == len(tokens):
            condition = atom(tokens, frame)
            return hedged(condition) if has(tokens, "doubt", "doubt_back") else condition
        before, token, after = tokens[:at], tokens[at], tokens[at + 1 :]
        if token.kind == "brackets":
            return self._aside(before, token.inside, after, frame)
        if token.kind == "deny_next":
            denied, rest = after[:1], [*before, *after[1:]]
        elif token.kind == "deny_back" and has(before, *TERMS):
            denied, rest = before, list(after)
        else:
            return self._denied(tokens, frame, "")
        return joined("all", [negated(self.read(denied, frame)), self.read(rest, frame)])

    def _aside(
        self, before: Tokens, inside: Tokens, after: Tokens, frame: Frame
    ) -> Condition | None:
        """Brackets hold another name, a definition, examples, an exception or a remark."""
        outside, bounded = [*before, *after], has([*before, *after], "quantity")
        inline = all(token.kind == "qualifier" for token in inside)
        inline |= not has(inside, *TERMS, "list", "hedge", "but", *JOINS)
        # The same name again, or the same bound in other units.
        if all(token in before for token in inside) or (
            inline and bounded and has(inside, "quantity")
        ):
            return self.read(outside, frame)
        if inline:
            return self.read([*before, *inside, *after], frame)
        if has(inside[:1], "but", "or", "and"):
            return self.read([*outside, *inside], frame)
        if len(inside) == 1 and has(before[-1:], "word") and not has(after, "brackets"):
            start = len(before) - place(before[::-1], *LINKS, "tense", "qualifier")
            names = outside, [*before[:start], *inside, *after]
            return joined("same", [self.read(name, frame) for name in names])
        if has(inside, "word") and len(inside) == 1 and len(inside[0].value) <= _LONGEST_ACRONYM:
            initial = has(before[-1:], "concept") and before[-1].value[0] == inside[0].value[0]
            return (
                self.read(outside, frame)
                if initial or bounded
                else hedged(self.read(outside, frame))
            )
        listed = has(inside, *JOINS) and has(inside, "concept")
        if (
            bounded
            or has(inside, "hedge")
            or not (listed or numeric(inside) or has(inside[:1], "list"))
        ):
            return hedged(self.read(outside, frame))
        mark = Token("list", "defined" if numeric(inside) else "examples")
        condition = self._led(
            outside, inside if has(inside[:1], "list") else [mark, *inside], frame
        )
        return hedged(condition) if has(after, *TERMS) and numeric(inside) else condition


def _joint(tokens: Tokens) -> int:
    """Where a further claim starts, as at "with" or in "diabetes not on insulin"."""
    claim = place(tokens, *TERMS, *PEOPLE, "quantity")
    for at, token in enumerate(tokens[1:], 1):
        denies = token.kind == "deny" and claim < at and tokens[at - 1].kind not in JOINS
        if token.kind == "with" or (denies and has(tokens[at:], *TERMS)):
            return at
    return len(tokens)


def _measures(condition: Condition) -> bool:
    if isinstance(condition, Node):
        return any(map(_measures, condition.parts))
    return not isinstance(condition, Term)
