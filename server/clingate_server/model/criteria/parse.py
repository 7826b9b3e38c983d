"""Reads a criterion as a tree of conditions.

Where the wording is ambiguous, as in "severe asthma or COPD", it is read twice, once with
modifiers and "and" reaching widely and once narrowly. The rules settle only what both agree on.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from clingate_server.model.criteria.atoms import LINKS, PEOPLE, Frame, atom, framed, hedged, joined
from clingate_server.model.criteria.conditions import Condition, Node, Term
from clingate_server.model.criteria.lists import has, shared, split
from clingate_server.model.criteria.scan import JOINS, TERMS, Token, plain, scan
from clingate_server.model.criteria.vocabulary import GRAMMAR, implied
from clingate_server.model.facts import Fact
from clingate_server.model.legibility import in_known_script

# Past these, a criterion is left to the learned head.
_MAX_CHARACTERS, _MAX_DEPTH = 3000, 12
_BULLET = re.compile(r"(?:[-*+•·–◦o]|\(?(?:\d{1,2}|[a-z]|[ivx]{1,4})[.)])\s+")
_INLINE_BULLET = re.compile(r"(?<=[ :;])\(?(?:[1-9]|[a-h]|i{2,3}|iv)\) (?=\w)")
_DENIALS = ("deny", "deny_back", "deny_next")
_SILENT = ("filler", "self", "pronoun", "possessive", "positive", "listed", "sex_label", "foreign")

Tokens = Sequence[Token]


class Criterion(NamedTuple):
    condition: Condition
    tokens: Tokens
    # False for one that is too long, or in another language.
    legible: bool


def parse(text: str, exclusion: bool) -> Criterion:
    if len(text) > _MAX_CHARACTERS:
        return Criterion(Node("all", ()), (), False)
    tokens = scan(_on_one_line(plain(text)))
    grouped = _consent(tokens) or _grouped(_without_silent(tokens))
    readings = [_Reader(exclusion, wide).whole(grouped) for wide in (True, False)]
    # Tuples of different types can be equal, so their spellings are compared.
    same = repr(readings[0]) == repr(readings[1])
    condition = readings[0] if same else Node("readings", tuple(readings))
    if _only_of_women(tokens):
        condition = Node("if_female", (condition,))
    legible = not has(tokens, "foreign") and in_known_script([Fact(text)])
    return Criterion(condition, tokens, legible)


class _Reader(NamedTuple):
    exclusion: bool
    wide: bool
    depth: int = 0
    # How the items of a list combine, if its lead-in says.
    op: str = ""

    def whole(self, tokens: Tokens) -> Condition:
        return self.read(tokens, Frame()) or Node("all", ())

    def read(self, tokens: Tokens, frame: Frame, op: str = "") -> Condition | None:
        """Splits at the loosest joint that the tokens have. None if they ask nothing."""
        if self.depth > _MAX_DEPTH:
            return hedged(Term(()))
        inner = self._replace(depth=self.depth + 1, op=op)
        if len(tokens) == 1 and tokens[0].kind == "brackets":
            return inner.read(tokens[0].inside, frame, op)
        lead = next((at for at, t in enumerate(tokens) if t.kind in ("list", "colon")), None)
        stop = next((at for at, t in enumerate(tokens) if t.kind == "stop"), len(tokens))
        if lead is not None and lead < stop and not op:
            return inner._led(tokens[:lead], tokens[lead:], frame)
        if stop < len(tokens):
            return inner._sentences(tokens, frame)
        if has(tokens, "hedge"):
            kept = [Token("with") if t.value == "if" else t for t in tokens if _kept(t)]
            return _maybe(hedged, inner.read(kept, frame, op))
        for at, token in enumerate(tokens):
            if token.kind == "but":
                sides = [inner.read(side, frame) for side in (tokens[:at], tokens[at + 1 :])]
                if token.value == "except" and sides[0] and sides[1]:
                    return Node("except", (sides[0], sides[1]))
                return _maybe(hedged, _all(sides)) if token.value else _all(sides)
        return inner._clause(tokens, frame)

    def _led(self, head: Tokens, rest: Tokens, frame: Frame) -> Condition | None:
        """A lead-in, such as "any of the following", "defined as" or a label, and its list."""
        colon = next((at for at, t in enumerate(rest) if t.kind in ("colon", "brackets")), 0)
        if any(token.kind in (*TERMS, "stop") for token in rest[:colon]) and has(
            rest[1:colon], "quantity", "stop"
        ):
            colon = 0
        while colon + 1 < len(rest) and rest[colon + 1].kind in ("list", "colon", "comma"):
            colon += 1
        body = rest[colon:] if rest[colon].kind == "brackets" else rest[colon + 1 :]
        lead_in = rest[: len(rest) - len(body)]
        if not has(body, *TERMS, *PEOPLE, "brackets", "allergy") or has(body[:1], "quantity"):
            return self.read([*head, *body], frame)
        marks = {token.value for token in lead_in if token.kind == "list"}
        need = 0
        if "some" in marks and has(head[-1:], "quantity"):
            need, head = round(max(head[-1].amount.interval.low, 0)), head[:-1]
        op = (
            "all"
            if "all" in marks
            else "any"
            if need or marks & {"any", "none", "examples"}
            else ""
        )
        negated = "none" in marks or has(head, "deny")
        op = op or ("any" if negated else "")
        head = [token for token in head if token.kind != "deny"]
        frame = framed([*head, *lead_in], frame._replace(negated=negated))
        items = self.read(body, frame, "some" if need > 1 else op)
        if need > 1 and items:
            countable = isinstance(items, Node) and items.op == "some" and len(items.parts) >= need
            items = (
                items._replace(need=need)
                if isinstance(items, Node) and countable
                else hedged(items)
            )
        condition = self._under(head, marks, items, frame)
        return _maybe(_not, condition) if negated else condition

    def _under(
        self, head: Tokens, marks: set[str], items: Condition | None, frame: Frame
    ) -> Condition | None:
        named = self.read(head, frame)
        if not (named and items):
            return named or items
        if has(head[-1:], "or"):
            return joined("any", [named, items])
        if has(head[-1:], "and", "with") or has(head, *PEOPLE, "quantity"):
            if "examples" not in marks and not (
                has(head, *PEOPLE) and not has(head, "quantity") and "defined" in marks
            ):
                return joined("all", [named, items])
        if "examples" in marks:
            qualified = self.wide and has(head, "qualifier", *LINKS)
            return joined("any", [named, hedged(items) if qualified and _bare(items) else items])
        return items if _measures(items) or marks - {"defined"} else Node("same", (items, named))

    def _sentences(self, tokens: Tokens, frame: Frame) -> Condition | None:
        """Parts between semicolons or full stops, which may end or start with "and" or "or"."""
        sentences = [part for part in split(tokens, "stop") if part]
        ends = {end.kind for part in sentences for end in (part[0], part[-1])} & {"and", "or"}
        if self.op:
            op = self.op
        elif len(ends) == 1:
            op = "all" if "and" in ends and not (self.exclusion and self.wide) else "any"
        else:
            op = "any" if self.exclusion else "all" if self.wide or not ends else "any"
            op = op if self.depth == 1 or self.exclusion or self.wide or _numeric(tokens) else "any"
        parts = [part for each in sentences if (part := self.read(_trimmed(each), frame))]
        if not self.op and any(has(each, "hedge") for each in sentences[1:]):
            # A later sentence may be an exception to the first.
            return _maybe(hedged, _combined(op, parts))
        return _combined(op, parts)

    def _clause(self, tokens: Tokens, frame: Frame) -> Condition | None:
        tokens = _trimmed(tokens)
        joint = next((at for at in range(1, len(tokens)) if _attaches(tokens, at)), None)
        listed = has(tokens, *JOINS)
        if joint and not (self.op and listed and has(tokens[:joint], *JOINS)):
            left, right = tokens[:joint], tokens[joint + has(tokens[joint:][:1], "with") :]
            of_people = not has(left, *TERMS)
            if of_people or not listed or (self.wide and not self.op):
                if has(left, "deny") and not has(right[:1], *_DENIALS):
                    affirmed = [token for token in tokens if token is not _first(left, "deny")]
                    return _maybe(_not, self.read(affirmed, frame._replace(negated=True), "any"))
                # "A relative with cancer" is one claim, and so is "an allergy with a rash".
                whose = frame._replace(whose=framed(left, frame).whose)
                return _all([self.read(left, frame), self.read(right, whose)])
        return self._list(tokens, frame) if listed else self._item(tokens, frame)

    def _list(self, tokens: Tokens, frame: Frame) -> Condition | None:
        joins = [token.kind for token in tokens if token.kind in JOINS]
        if "comma" in joins:
            at = ("comma",) if self.op or {"and", "or"} <= {*joins} or _numeric(tokens) else JOINS
        elif {"and", "or"} <= {*joins}:
            at = ("and",) if self.wide else ("or",)
        else:
            at = tuple(JOINS) if len({*joins}) == 1 else ("and", "or")
        raw = [part for part in split(tokens, *at) if part]
        said = {token.kind for token in tokens if token.kind in at}
        said |= {part[0].kind for part in raw if part[0].kind in JOINS}
        if at == ("comma",) and said == {"comma"} and not self.op and not has(raw[-1], "quantity"):
            said |= {token.kind for token in raw[-1] if token.kind in JOINS}
        items = [item for part in raw if (item := _trimmed(part))]
        if len(items) == 1:
            return self.read(items[0], frame)
        op = self._operator(said, items)
        denial = _first(items[0], "deny")
        if denial and not any(has(item, *_DENIALS) for item in items[1:]):
            covers = "or" in said or (said != {"and"} and self.wide) or self.wide
            if covers and not has([t for item in items[1:] for t in item], *PEOPLE, "age"):
                affirmed = [token for token in tokens if token is not denial]
                return _maybe(_not, self.read(affirmed, frame._replace(negated=True), "any"))
        parts = [self.read(*each) for each in shared(items, frame, "comma" in joins, self.wide)]
        return _combined(op, [part for part in parts if part])

    def _operator(self, said: set[str], items: list[Tokens]) -> str:
        sexes = [{token.value for token in _flat(item) if token.kind == "sex"} for item in items]
        if sum(map(bool, sexes)) > 1 and len(set().union(*sexes)) > 1:
            return "any"
        if self.op and said != {"and"}:
            return self.op
        if said & {"and", "or"} == {"or"}:
            return "any"
        numeric = all(has(item, "quantity", "measure", *PEOPLE) for item in items)
        people = any(has(item, *PEOPLE, "age") or _aged(item) for item in items)
        if said == {"and"} or (numeric and not self.exclusion):
            return "all"
        if "slash" in said:
            return "any"
        if self.exclusion:
            return "all" if self.wide and (people or "and" in said) else "any"
        return "all" if self.wide or people or said & {"and", "or"} == {"and"} else "any"

    def _item(self, tokens: Tokens, frame: Frame) -> Condition | None:
        for at, token in enumerate(tokens):
            before, after = tokens[:at], tokens[at + 1 :]
            if token.kind == "brackets":
                return self._aside(before, token.inside, after, frame)
            if token.kind == "deny_next":
                rest = self.read([*before, *after[1:]], frame)
                return _all([_maybe(_not, self.read(after[:1], frame)), rest])
            if token.kind == "deny_back" and has(before, *TERMS):
                return _all([_maybe(_not, self.read(before, frame)), self.read(after, frame)])
            if token.kind in _DENIALS:
                return _maybe(_not, self.read([*before, *after], frame._replace(negated=True)))
        condition = atom(tokens, frame)
        return _maybe(hedged, condition) if has(tokens, "doubt", "doubt_back") else condition

    def _aside(
        self, before: Tokens, inside: Tokens, after: Tokens, frame: Frame
    ) -> Condition | None:
        """Brackets hold another name, a definition, examples, an exception or a remark."""
        outside = [*before, *after]
        if all(token in before or token.kind == "filler" for token in inside):
            return self.read(outside, frame)
        bounded = has(outside, "quantity")
        if not has(inside, *TERMS, "list", "hedge", "but", *JOINS):
            # A bound in brackets is the bound, unless it is the same one in other units.
            again = bounded and has(inside, "quantity")
            return self.read(outside if again else [*before, *inside, *after], frame)
        if has(inside[:1], "but", "or", "and"):
            return self.read([*outside, *inside], frame)
        if len(inside) == 1:
            start = max(
                (
                    at + 1
                    for at, t in enumerate(before)
                    if t.kind not in ("word", "concept", "scale")
                ),
                default=0,
            )
            names = [
                self.read(each, frame) for each in (outside, [*before[:start], *inside, *after])
            ]
            return Node("same", tuple(name for name in names if name))
        if bounded or has(inside, "hedge"):
            return _maybe(hedged, self.read(outside, frame))
        defines = _numeric(inside) or has(inside[:1], "list")
        lead = (
            [] if has(inside[:1], "list") else [Token("list", "defined" if defines else "examples")]
        )
        condition = self._led(outside, [*lead, *inside], frame)
        return _maybe(hedged, condition) if has(after, *TERMS) and defines else condition


def _attaches(tokens: Tokens, at: int) -> bool:
    """Whether a further claim starts here, as at "with" or in "diabetes not on insulin"."""
    if tokens[at].kind == "with":
        return True
    follows = tokens[at - 1].kind not in JOINS and has(tokens[:at], *TERMS, *PEOPLE, "quantity")
    return tokens[at].kind == "deny" and follows and has(tokens[at:], *TERMS)


def _consent(tokens: Tokens) -> list[Token]:
    """The many wordings of "gives informed consent", and of its opposite, as one."""
    terms = {token.value for token in tokens if token.kind in TERMS} - {*GRAMMAR["consent"]}
    denials = [token for token in tokens if token.kind in _DENIALS]
    if terms != {"informed consent"} or has(tokens, "quantity", *PEOPLE, "but", "hedge"):
        return []
    return [*denials[:1], Token("concept", *terms)]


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
    return (
        _INLINE_BULLET.sub("; ", out)
        if len(_INLINE_BULLET.findall(out)) > 1 and ":" in out
        else out
    )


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


def _grouped(tokens: Tokens) -> list[Token]:
    stack: list[list[Token]] = [[]]
    for token in [*tokens, *[Token("close")] * _MAX_DEPTH]:
        if token.kind == "open" and len(stack) <= _MAX_DEPTH:
            stack.append([])
        elif token.kind == "close" and len(stack) > 1:
            inside = _trimmed(stack.pop(), "stop")
            stack[-1] += [Token("brackets", inside=tuple(inside))] if inside else []
        elif token.kind not in ("open", "close"):
            stack[-1].append(token)
    return list(_trimmed(stack[0], "stop"))


def _trimmed(tokens: Tokens, *kinds: str) -> Tokens:
    loose = kinds or (*JOINS, "with")
    places = [at for at, token in enumerate(tokens) if token.kind not in loose]
    return tokens[places[0] : places[-1] + 1] if places else ()


def _flat(tokens: Tokens) -> Iterator[Token]:
    for token in tokens:
        yield from token.inside or (token,)


def _first(tokens: Tokens, kind: str) -> Token | None:
    return next((token for token in tokens if token.kind == kind), None)


def _kept(token: Token) -> bool:
    return token.kind != "hedge" or token.value == "if"


def _aged(tokens: Tokens) -> bool:
    return any(token.amount.aged for token in tokens)


def _numeric(tokens: Tokens) -> bool:
    return has(tokens, "measure", "age") and has(tokens, "quantity")


def _measures(condition: Condition) -> bool:
    if isinstance(condition, Node):
        return any(map(_measures, condition.parts))
    return not isinstance(condition, Term)


def _bare(condition: Condition) -> bool:
    return not _measures(condition)


def _not(condition: Condition) -> Condition:
    return Node("not", (condition,))


def _maybe(wrap: Callable[[Condition], Condition], condition: Condition | None) -> Condition | None:
    return None if condition is None else wrap(condition)


def _all(parts: Sequence[Condition | None]) -> Condition | None:
    return _combined("all", [part for part in parts if part])


def _combined(op: str, parts: list[Condition]) -> Condition | None:
    if op == "some" and parts:
        return Node("some", tuple(parts), len(parts))
    return joined(op, parts) if parts else None
