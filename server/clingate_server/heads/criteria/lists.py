"""Lists in a criterion: their items, how those combine, and the words that they share."""

from collections.abc import Iterator
from itertools import groupby

from clingate_server.heads.criteria.atoms import LINKS, PEOPLE, Frame, framed
from clingate_server.heads.criteria.scan import JOINS, TERMS, Token, Tokens
from clingate_server.heads.criteria.vocabulary import GRAMMAR, implied
from clingate_text.quantities import MEASURES

_SHARED = 8
_WHOLE_NAMES = tuple(GRAMMAR["whole_names"])


def has(tokens: Tokens, *kinds: str) -> bool:
    return any(token.kind in kinds for token in tokens)


def place(tokens: Tokens, *kinds: str) -> int:
    """Of the first token of these kinds, or the end."""
    return next((at for at, token in enumerate(tokens) if token.kind in kinds), len(tokens))


def split(tokens: Tokens, *kinds: str) -> list[Tokens]:
    runs = groupby(tokens, lambda token: token.kind in kinds)
    return [list(run) for between, run in runs if not between]


def trimmed(tokens: Tokens, *kinds: str) -> Tokens:
    """Without these kinds at either end or, if none is given, without conjunctions."""
    loose = kinds or (*JOINS, "with")
    places = [at for at, token in enumerate(tokens) if token.kind not in loose]
    return tokens[places[0] : places[-1] + 1] if places else ()


def numeric(tokens: Tokens) -> bool:
    return has(tokens, "measure", "age") and has(tokens, "quantity")


def lead_in(tokens: Tokens) -> tuple[Tokens, Tokens]:
    """Parts "any of the following within a year:" from its items."""
    end = place(tokens, "colon", "brackets")
    words = tokens[1:end]
    counts = tokens[0].value not in ("defined", "examples") and has(tokens[end:][:1], "colon")
    own = has(words, "concept", "quantity") or (has(words, *TERMS) and has(words, *JOINS))
    own |= has(words, *TERMS) and tokens[0].value in ("defined", "examples")
    if end == len(tokens) or has(words, "stop") or (own and not counts):
        end = 1
    while end < len(tokens) and tokens[end].kind in ("list", "colon", "comma"):
        end += 1
    return tokens[:end], tokens[end:]


def items(tokens: Tokens, led: bool, wide: bool) -> tuple[list[Tokens], set[str]]:
    """The items at the list's outermost level, and the kinds of join between them."""
    joins = {token.kind for token in tokens} & JOINS
    if "comma" in joins:
        at = {"comma"} if led or {"and", "or"} <= joins or numeric(tokens) else joins
    elif {"and", "or"} <= joins:
        at = {"and" if wide else "or"}
    else:
        at = joins - {"slash"} or joins
    parts = split(tokens, *at)
    said = at | ({part[0].kind for part in parts} & JOINS)
    if said == {"comma"} and not led and parts and not has(parts[-1], "quantity"):
        said |= {token.kind for token in parts[-1]} & JOINS
    return [item for part in parts if (item := trimmed(part))], said


def operator(items: list[Tokens], said: set[str], led: str, exclusion: bool, wide: bool) -> str:
    flat = [[t for token in item for t in token.inside or (token,)] for item in items]
    sexes = [{token.value for token in item if token.kind == "sex"} for item in flat]
    # "Men over 45 and women over 55"
    if sum(map(bool, sexes)) > 1 and len(set().union(*sexes)) > 1:
        return "any"
    if led and said != {"and"}:
        return led
    if said & {"and", "or"} == {"or"}:
        return "any"
    bounds = all(has(item, "quantity", "measure", *PEOPLE) for item in items)
    if said == {"and"} or (bounds and not exclusion and "or" not in said):
        return "all"
    if "slash" in said:
        return "any"
    people = any(has(item, *PEOPLE, "age") or any(t.amount.aged for t in item) for item in items)
    if exclusion:
        return "all" if wide and (people or "and" in said) else "any"
    return "all" if wide or ("or" not in said and (people or "and" in said)) else "any"


def shared(
    items: list[Tokens], frame: Frame, commas: bool, wide: bool
) -> Iterator[tuple[Tokens, Frame]]:
    """If `wide`, modifiers that may or may not be shared are."""
    items = _with_numbers(items)
    first, last = items[0], items[-1]
    leading = framed(first[: place(first, *TERMS)], frame)
    # "Stroke or MI within 6 months", and "penicillin or sulfa allergy".
    trailing = framed(last[place(last, *TERMS) :] if has(last, *TERMS) else last, Frame())
    prefix = _copied(_prefix(first)) if wide else []
    suffix = _copied(last[place(last, "cause") :]) if wide and has(last, *TERMS) else []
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
            item = [*item, *_copied(_head(item, last)), *([] if has(item, "quantity") else suffix)]
        if index and has(item, *TERMS) and not has(item, "qualifier", "tense", "quantity"):
            item = [*prefix, *item]
        if index and wide and _is_lone(item):
            # "Venous puncture or catheterisation"
            item = [*_copied([token for token in first if token.kind in TERMS][:-1]), *item]
        if has(last, "relative") and all(token.kind in PEOPLE for token in item):
            item = [*item, Token("hedge")]
        if index == 0 and _only_sex(item) and has(items[1], "sex"):
            # "Male or non-pregnant female over 18"
            item = [*item, *items[1][place(items[1], "sex") + 1 :]]
        yield item, own


def _with_numbers(items: list[Tokens]) -> list[Tokens]:
    """Completes "AST or ALT > 3 x ULN" and "BMI < 18 or > 35"."""
    items = list(items)
    for at in range(len(items) - 2, -1, -1):
        item, following = items[at], items[at + 1]
        units = {MEASURES[t.value]["unit"] for t in (*item, *following) if t.kind == "measure"}
        alike = len(units) == 1 or any(t.amount.unit.dimension == "uln" for t in following)
        alone = has(item, "measure") and not has(item, "quantity", "concept", "word")
        if alone and alike and has(following, "measure") and has(following, "quantity"):
            items[at] = [*item, *_copied(following[place(following, "quantity") :])]
    for at in range(1, len(items)):
        item, previous = items[at], items[at - 1]
        if has(item, "quantity") and not has(item, *TERMS, "age") and has(previous, "quantity"):
            cut = place(previous, "quantity")
            name = _copied([token for token in previous[:cut] if token.kind not in PEOPLE])
            number, earlier = item[place(item, "quantity")], previous[cut]
            if number.amount.aged and not has(name, *TERMS):
                items[at - 1] = (
                    [Token("age"), *previous] if not has(previous, *PEOPLE) else previous
                )
            elif not number.amount.aged:
                items[at] = [*(name or [Token("age")] * earlier.amount.aged), *item]
            if not earlier.amount.unit.dimension and not number.amount.aged:
                united = earlier._replace(amount=earlier.amount._replace(unit=number.amount.unit))
                items[at - 1] = [*previous[:cut], united, *previous[cut + 1 :]]
    return items


def _copied(tokens: Tokens) -> list[Token]:
    """Shared words are few and flat, so that copying them cannot multiply the work."""
    return [token for token in tokens[:_SHARED] if token.kind not in ("brackets", *JOINS)]


def _only_sex(tokens: Tokens) -> bool:
    return all(token.kind == "sex" for token in tokens)


def _prefix(first: Tokens) -> Tokens:
    """As in "severe asthma or COPD" and "contraindication to aspirin or clopidogrel"."""
    if has(first, "quantity"):
        return []
    start = place(first, *TERMS)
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
    nouns = [token for token in last[: place(last, *LINKS)] if token.kind in TERMS]
    if all(token.kind == "qualifier" for token in terms):
        return [token for token in last if token.kind != "qualifier"]
    if not _is_lone(item):
        return []
    if len(nouns) > 1:
        return nouns[-1:]
    return [Token("hedge")] if nouns and " " in nouns[0].value else []
