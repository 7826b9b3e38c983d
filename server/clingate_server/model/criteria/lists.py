"""Gives each item of a list the words that it shares with the others."""

from collections.abc import Iterator, Sequence

from clingate_server.model.criteria.atoms import LINKS, PEOPLE, Frame, framed
from clingate_server.model.criteria.scan import TERMS, Token
from clingate_server.model.criteria.vocabulary import GRAMMAR, implied

Tokens = Sequence[Token]
_WHOLE_NAMES = tuple(GRAMMAR["whole_names"])


def has(tokens: Tokens, *kinds: str) -> bool:
    return any(token.kind in kinds for token in tokens)


def split(tokens: Tokens, *kinds: str) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.kind in kinds:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def shared(
    items: list[Tokens], frame: Frame, commas: bool, wide: bool
) -> Iterator[tuple[Tokens, Frame]]:
    """If `wide`, modifiers that may or may not be shared are."""
    items = _with_numbers(items)
    first, last = items[0], items[-1]
    leading = framed(first[: _place(first, *TERMS)], frame)
    # "Stroke or MI within 6 months", and "penicillin or sulfa allergy".
    trailing = framed(last[_place(last, *TERMS) :] if has(last, *TERMS) else last, Frame())
    prefix = _prefix(first) if wide else []
    suffix = last[_place(last, "cause") :] if wide and has(last, *TERMS) else []
    for index, item in enumerate(items):
        own = leading if index else frame
        events = any("@event" in implied(token.value) for token in item if token.kind == "concept")
        if trailing.window and (wide or events or not commas or not has(last, *TERMS)):
            own = own._replace(window=trailing.window)
        if trailing.allergy and (wide or not commas):
            own = own._replace(allergy=True)
        if trailing.whose != "patient":
            own = own._replace(whose=trailing.whose)
        if index + 1 < len(items) and has(item, *TERMS):
            item = [*item, *_head(item, last), *([] if has(item, "quantity") else suffix)]
        if index and has(item, *TERMS) and not has(item, "qualifier", "tense", "quantity"):
            item = [*prefix, *item]
        if index and wide and _is_lone(item):
            # "Venous puncture or catheterisation"
            item = [*[token for token in first if token.kind in TERMS][:-1], *item]
        if has(last, "relative") and all(token.kind in PEOPLE for token in item):
            item = [*item, Token("hedge")]
        if index == 0 and _only_sex(item) and has(items[1], "sex"):
            # "Male or non-pregnant female over 18"
            item = [*item, *items[1][_place(items[1], "sex") + 1 :]]
        yield item, own


def _with_numbers(items: list[Tokens]) -> list[Tokens]:
    """Completes "AST or ALT > 3 x ULN" and "BMI < 18 or > 35"."""
    items = list(items)
    for at in range(len(items) - 2, -1, -1):
        item, following = items[at], items[at + 1]
        alone = has(item, "measure") and not has(item, "quantity", "concept")
        if alone and has(following, "measure") and has(following, "quantity"):
            items[at] = [*item, *following[_place(following, "quantity") :]]
    for at in range(1, len(items)):
        item, previous = items[at], items[at - 1]
        if has(item, "quantity") and not has(item, *TERMS, "age") and has(previous, "quantity"):
            place = _place(previous, "quantity")
            name = [token for token in previous[:place] if token.kind not in PEOPLE]
            number, earlier = item[_place(item, "quantity")], previous[place]
            if number.amount.aged and not has(name, *TERMS):
                items[at - 1] = (
                    [Token("age"), *previous] if not has(previous, *PEOPLE) else previous
                )
            elif not number.amount.aged:
                items[at] = [*(name or [Token("age")] * earlier.amount.aged), *item]
            if not earlier.amount.unit.dimension and not number.amount.aged:
                united = earlier._replace(amount=earlier.amount._replace(unit=number.amount.unit))
                items[at - 1] = [*previous[:place], united, *previous[place + 1 :]]
    return items


def _place(tokens: Tokens, *kinds: str) -> int:
    return next((at for at, token in enumerate(tokens) if token.kind in kinds), len(tokens))


def _only_sex(tokens: Tokens) -> bool:
    return all(token.kind == "sex" for token in tokens)


def _prefix(first: Tokens) -> Tokens:
    """As in "severe asthma or COPD" and "contraindication to aspirin or clopidogrel"."""
    if has(first, "quantity"):
        return []
    start = _place(first, *TERMS)
    links = [at for at, token in enumerate(first[:-1]) if token.kind in LINKS and at > start]
    return first[start : links[-1] + 1] if links else [t for t in first if t.kind == "qualifier"]


def _is_lone(item: Tokens) -> bool:
    """Whether it is one word that may be only a part of a name."""
    nouns = [token for token in item if token.kind in (*TERMS, "quantity")]
    nouns = [token for token in nouns if token.kind != "qualifier"]
    return [t.kind for t in nouns] == ["word"] and not nouns[0].value.endswith(_WHOLE_NAMES)


def _head(item: Tokens, last: Tokens) -> Tokens:
    """The noun that a lone adjective lacks, as in "visual or hearing impairment"."""
    terms = [token for token in item if token.kind in TERMS]
    nouns = [token for token in last[: _place(last, *LINKS)] if token.kind in TERMS]
    if all(token.kind == "qualifier" for token in terms):
        return [token for token in last if token.kind != "qualifier"]
    if not _is_lone(item):
        return []
    if len(nouns) > 1:
        return nouns[-1:]
    return [Token("hedge")] if nouns and " " in nouns[0].value else []
