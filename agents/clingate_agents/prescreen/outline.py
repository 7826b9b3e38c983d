"""Splits one section of eligibility text into criteria, keeping each nested list whole."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from clingate_agents.prescreen import subheadings
from clingate_agents.prescreen.groups import is_numbered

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
        return self.leads_in and subheadings.is_formula(self.text)

    def whole(self, nested: bool = False) -> str:
        if not self.children:
            return self.text
        parts = "; ".join(child.whole(nested=True).rstrip(";,. ") for child in self.children)
        parts = re.sub(r"[;,]? (OR|AND|or|and); ", r"; \1 ", parts)
        head = self.text.rstrip(":. ")
        return f"{head} ({parts})" if nested else f"{head}: {parts}"


def _numbered(line: str) -> Iterator[str]:
    """A numbered item may have the next ones run on after it."""
    while (own := re.match(r"( *)(\d\d?)\. ", line)) and (
        after := re.search(rf"(?<=[a-z)]\.) (?={int(own[2]) + 1}\. [A-Z])", line)
    ):
        if ":" in line[: after.start()]:  # the numbers may be its own list's
            break
        yield line[: after.start()]
        line = own[1] + line[after.end() :]
    yield line


def lines_of(text: str) -> Iterator[Line]:
    gap, last = False, ""
    for raw in (part for line in text.expandtabs(4).splitlines() for part in _numbered(line)):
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


def criteria_of(
    lines: Sequence[Line], inclusion: bool, notes: list[str]
) -> Iterator[tuple[str, str]]:
    """Each criterion, behind the subheading that says whom or what it is for, if there is one.

    `notes` is told of each place where the text leaves its own structure open.
    """
    for title, part in _parts(_unwrapped(lines), notes):
        for own, text in _items(_tree(part), inclusion, notes):
            yield own or title, text


def _parts(lines: list[Line], notes: list[str]) -> Iterator[tuple[str, list[Line]]]:
    """The lines under each subheading. One that only names a topic is dropped."""
    titles = [at for at, line in enumerate(lines[:-1]) if _is_title(line, lines[at + 1])]
    unmarked = [at for at in titles if not lines[at].marker]
    # Whether the section plainly has subheadings: a known one, or one inside a numbered list.
    divided = any(
        subheadings.is_topic(lines[at].text)
        or (at and lines[at - 1].marker == lines[at + 1].marker == "number")
        for at in unmarked
    )
    kinds = {at: _title_kind(lines, at, len(unmarked) > 1, divided) for at in titles}
    starts = [at for at, kind in kinds.items() if kind]
    if guessed := [f'"{lines[at].text}"' for at in starts if kinds[at] == "guess"]:
        notes.append(f"Read as subheadings, and not assessed: {', '.join(guessed)}.")
    yield "", lines[: starts[0] if starts else None]
    for at, end in zip(starts, [*starts[1:], None], strict=False):
        yield lines[at].text.rstrip(": ") * (kinds[at] == "cohort"), lines[at + 1 : end]


def _is_title(line: Line, below: Line) -> bool:
    if line.marker:  # such as "A. General", above a list of another kind
        heads = line.marker in ("letter", "roman") and below.marker not in ("", line.marker)
        return heads and line.indent <= below.indent and line.indent < 2
    return bool(below.marker or below.leads_in or line.text.isupper()) or _is_named(line)


def _is_named(line: Line) -> bool:
    numbered = is_numbered(line.text.rstrip(": ")) and not re.search(r": \S", line.text)
    return numbered or (
        line.text.endswith(":")
        and (subheadings.is_topic(line.text) or subheadings.is_cohort(line.text))
    )


def _title_kind(lines: list[Line], at: int, several: bool, divided: bool) -> str:
    """ "topic", "cohort", "guess" for what only its place shows to be one, or nothing."""
    line, text = lines[at], lines[at].text
    if subheadings.is_topic(text):
        return "topic"
    if subheadings.is_formula(text):
        return ""
    numbered = is_numbered(text.rstrip(": "))
    bare = subheadings.could_be_title(text) and not line.leads_in and bool(lines[at + 1].marker)
    if numbered and (text.endswith(":") or bare):
        return "cohort"
    labelled = text.endswith(":") and (several or text.startswith("For "))
    if subheadings.is_cohort(text) and (labelled or (bare and (several or not at))):
        return "cohort"
    return "guess" if bare and divided and not re.search(r"\b\d", text) else ""


def _items(items: list[Line], inclusion: bool, notes: list[str]) -> Iterator[tuple[str, str]]:
    first = True
    while items:
        item = items.pop(0)
        if _is_preamble(item, inclusion, first, bool(items)):
            if not subheadings.is_formula(item.text):
                notes.append(f'Read as a heading, and not assessed: "{item.text}"')
            items[:0] = item.children
            continue
        first = False
        # Of a list that had its own bullets, the registry makes the first item the parent.
        pasted = item.text.startswith("• ") and not item.leads_in
        item.text = item.text.removeprefix("• ")
        if pasted or (not item.marker and _stands_alone(item)):
            items[:0], item.children = item.children, []
        if (
            item.children
            and not item.marker
            and _TITLE.fullmatch(item.text)
            and not _CHOICE.search(item.text)
        ):
            yield from ((item.text[:-1], child.whole()) for child in item.children)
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
        yield "", text.rstrip("; ")


def _stands_alone(item: Line) -> bool:
    """The registry indents every list, so a whole statement above one is not its parent."""
    opens = _CHOICE.search(item.text) or re.search(
        r"following|below|includ|such as|defined", item.text
    )
    return not (opens or item.leads_in) and bool(
        re.search(r"(?<!must)[.;]$|\d( years?( old)?)?$", item.text)
    )


def _is_preamble(item: Line, inclusion: bool, first: bool, more: bool) -> bool:
    says_so = bool(re.search("clu|eligib|criteri|enrol", item.text, re.IGNORECASE))
    if not (item.children or more or (says_so and item.leads_in)) or not subheadings.is_preamble(
        item.text, inclusion
    ):
        return False
    if not item.leads_in:
        return not item.marker and says_so and first
    if item.marker:
        return first and says_so and not (item.children and more)
    return inclusion or says_so or (first and not (item.children and more))


def _unwrapped(lines: Sequence[Line]) -> list[Line]:
    joined: list[Line] = []
    for line, below in zip_longest(lines, lines[1:]):
        if joined and (
            _OR.fullmatch(line.text)
            or (_continues(joined[-1], line) and not _interrupts(joined[-1], line, below))
        ):
            joined[-1].text += f" {line.text}"
        else:
            joined.append(line)
    return joined


def _interrupts(above: Line, line: Line, below: Line | None) -> bool:
    """The registry indents a subheading as if it belonged to the numbered item above it."""
    between = bool(below and above.marker == below.marker == "number" and line.gap)
    titled = subheadings.could_be_title(line.text) and not _ASIDE.match(line.text)
    return between and titled and not line.leads_in and not re.search(r"\b\d", line.text)


def _continues(above: Line, line: Line) -> bool:
    if _ASIDE.match(line.text):
        return True
    if line.marker or above.leads_in:
        return False
    if line.gap and line.text[0].isupper() and (subheadings.is_topic(line.text) or _is_named(line)):
        return False
    if not above.marker and subheadings.is_topic(above.text) and line.text[0].isupper():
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
