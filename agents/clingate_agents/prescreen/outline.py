"""Splits one section of eligibility text into criteria, keeping each nested list whole."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_MARKERS = {
    "bullet": r"[*+](?=\s)|[-–—](?!\d)|[•●·▪■►➢\uf0b7\uf0a7]|o(?=\s+[A-Z])|[◦○]",
    "number": r"\(?\d{1,3}(?:\)|\.(?!\d))|\[\d{1,3}\]|[IE]C?\d{1,2}[.:)](?=\s)",
    "decimal": r"\d{1,2}(?:\.\d{1,2})+\.?(?=\s+[A-Z][a-z])",
    "roman": r"\(?(?:i{2,3}|iv|vi{1,3}|ix)[.)](?=\s)",
    "letter": r"\(?[a-z][.)](?=\s)|\(?[A-Z](?:\)|\.(?=\s+[A-Z]))",
}
_MARKER = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _MARKERS.items()))
_LEAD_IN = re.compile(r"(:|\b(following|below)( criteria| conditions)?\.?)$", re.IGNORECASE)
_CHOICE = re.compile(r"\b(any|one|two|1|2|either|least|none)\b", re.IGNORECASE)
_OR = re.compile(r"\bor[:,.]?$", re.IGNORECASE)
_ASIDE = re.compile(r"\W*(notes?|nb|exceptions?)\b", re.IGNORECASE)
# A lead-in made only of these words adds nothing to the list that follows it.
_FORMULA = re.compile(
    r"(a|all|an|any|apply|applies|are|at|be|below|conditions?|criteri\w+|each|eligib\w+"
    r"|enrol\w+|exclu\w+|following|for|from|fulfil\w*|ha(s|ve)|if|in|inclu\w+|individuals?"
    r"|ineligible|into|is|least|meet\w*|met|more|must|none|not|of|one|only|or|order|participa\w+"
    r"|patients?|potential|satisfy|study|subjects?|the|these|they|this|to|trial|who|will|with)",
    re.IGNORECASE,
)
_TITLE = re.compile(r"(?!.*\b(of|with|either|following|for|to|by|has|have):)(\S+ ){0,3}\S+:", re.I)
_WRAPPED = 50
_MAX_DEPTH = 12


@dataclass
class Line:
    """`marker` is the kind of bullet, or empty. `gap` is true after a blank line."""

    indent: int
    marker: str
    text: str
    gap: bool
    children: list["Line"] = field(default_factory=list)

    @property
    def leads_in(self) -> bool:
        return bool(_LEAD_IN.search(self.text[-40:]))

    @property
    def is_formula(self) -> bool:
        return self.leads_in and all(map(_FORMULA.fullmatch, re.findall(r"\w+", self.text)))

    def whole(self, nested: bool = False) -> str:
        if not self.children:
            return self.text
        parts = "; ".join(child.whole(nested=True).rstrip(";,. ") for child in self.children)
        parts = re.sub(r"[;,]? (OR|AND|or|and); ", r"; \1 ", parts)
        head = self.text.rstrip(":. ")
        return f"{head} ({parts})" if nested else f"{head}: {parts}"


def lines_of(text: str) -> Iterator[Line]:
    gap, last = False, ""
    for raw in text.expandtabs(4).splitlines():
        words = " ".join(raw.split())
        kind = ""
        if found := _MARKER.match(words):
            kind, words = found.lastgroup or "", words[found.end() :].strip()
            letter = found[0].strip("(.)")
            if kind == "bullet":
                kind = found[0]
            elif kind == "letter" and letter in "ivx" and last != chr(ord(letter) - 1):
                kind = "roman"
            last = letter
        if any(map(str.isalnum, words)):
            yield Line(len(raw) - len(raw.lstrip()), kind, words, gap)
            gap = False
        else:
            gap = True


def criteria_of(lines: Sequence[Line], inclusion: bool, notes: list[str]) -> Iterator[str]:
    """`notes` is told of each place where the text leaves its own structure open."""
    items = _tree(_unwrapped(lines))
    while items:
        item = items.pop(0)
        choice = bool(_CHOICE.search(item.text))
        # "Must meet all of these", or "excluded by any of these", is what a section means anyway.
        opens = item is lines[0] and not (item.children and items)
        implied = not (choice or " not " in item.text) if inclusion else opens
        if implied and item.is_formula and not item.marker:
            items[:0] = item.children
            continue
        if item.children and not (item.marker or choice) and _TITLE.fullmatch(item.text):
            yield from (f"{item.text} {child.whole()}" for child in item.children)
            continue
        if item.leads_in and items and not item.children:
            count, sure = _flattened(items)
            item.children, items = items[:count], items[count:]
            if not sure:
                notes.append(
                    f'The list after "{item.text}" is not indented, so its end is a guess: '
                    f"the next {count} lines were taken. Indent the lines that belong to it."
                )
        text = item.whole()
        # Each alternative on its own would be a requirement.
        while inclusion and items and (_OR.search(text[-5:]) or items[0].text.startswith("OR ")):
            text = f"{text} {items.pop(0).whole()}"
        yield text.rstrip("; ")


def _unwrapped(lines: Sequence[Line]) -> list[Line]:
    joined: list[Line] = []
    for line in lines:
        if joined and (_OR.fullmatch(line.text) or _continues(joined[-1], line)):
            joined[-1].text += f" {line.text}"
        else:
            joined.append(line)
    return joined


def _continues(above: Line, line: Line) -> bool:
    if _ASIDE.match(line.text):
        return True
    if line.marker or above.leads_in:
        return False
    if above.marker and line.indent > above.indent + 1 and not line.leads_in:
        return True
    unfinished = not line.gap and above.text[-1] not in ".;"
    signs = len(above.text) >= _WRAPPED, not line.text[0].isupper()
    # Where other lines have bullets, the lack of one is itself a sign.
    return unfinished and (any if above.marker and not line.leads_in else all)(signs)


def _tree(lines: Sequence[Line]) -> list[Line]:
    top: list[Line] = []
    path: list[Line] = []
    for line in lines:
        # Numbers are often aligned on the right, so one space is not a level.
        while path and path[-1].indent > line.indent + 1:
            path.pop()
        level = [each for each in path if each.indent >= line.indent - 1]
        twins = (each for each in level if each.marker == line.marker)
        sibling = next(twins, None) or next((e for e in level[-1:] if not _holds(e, line)), None)
        if sibling and not line.marker:
            sibling = level[0]
        while sibling and path.pop() is not sibling:
            pass
        del path[_MAX_DEPTH:]
        (path[-1].children if path else top).append(line)
        path.append(line)
    return top


def _holds(above: Line, line: Line) -> bool:
    """Whether a change of bullet, with no change of indent, opens a list inside `above`."""
    ordered = above.marker in ("number", "decimal", "letter")
    return bool(line.marker) and (above.leads_in or ordered)


def _flattened(items: Sequence[Line]) -> tuple[int, bool]:
    """How many of these belong to the lead-in above them, and whether the text shows it."""
    for count, item in enumerate(items):
        above = items[count - 1].text if count else ""
        if count and (item.leads_in or item.children or (item.gap and not items[1].gap)):
            return count, item.gap
        if _OR.search(above) and not _OR.search(item.text):
            return count + 1, True
        if above and not above.endswith(".") and item.text.endswith("."):
            return count + 1, above[-1] in ",;"
    return len(items), len(items) <= 2
