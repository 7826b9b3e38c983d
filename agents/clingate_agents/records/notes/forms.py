"""Puts a form's tick boxes and yes/no tables into words, such as "Stroke: No".

A form prints every item, whether or not it applies, so an item's name alone affirms nothing.
All other text is left as it is.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from clingate_text import status

_TICKS, _CROSSES = "✓✔√🗸\uf0fc", "xX×✗✘❌🗶\uf0fb"
MARKS = frozenset(_TICKS + _CROSSES)
_EMPTY = re.compile(r"\[[ _]{0,3}\](?!\()|\( {1,3}\)|[□◻⬜❏❐❑❒🞎🞏🗆\uf0a8\uf06f\uf071]")
_TICKED = re.compile(rf"\[ ?[{_TICKS}{_CROSSES}] ?\]|[☑✅⊠⌧⮽🗹🗷🗵\uf0fe\uf0fd\uf078]")
_WORD = r"(?:yes|no|y|n|present|absent|unknown|unk|unsure|not sure|not known|don.t know|n/?a)"
_ANSWER = re.compile(rf"(?<![\w/]){_WORD}(?![\w/])", re.IGNORECASE)
_CHOICE = re.compile(
    rf"((?:[☐☒] ?{_WORD}\b[\s|/,;]*){{2,}}|(?:\b{_WORD}[ :]{{0,3}}[☐☒][\s|/,;]*){{2,}})", re.I
)
_ONLY_ANSWERS = re.compile(rf"[\s-]*(?:[☐☒] ?{_WORD}\s*|{_WORD} ?[☐☒]\s*)+", re.IGNORECASE)
_SPACED_MARK = re.compile(rf"[☐☒]|(?<!\S)[{_TICKS}{_CROSSES}](?=\s\s|\s*$)")
_RULE = re.compile(r"\s*|[\s|:+]*[=_-][\s|:+=_-]*")
_SPELLED = {"y": "Yes", "n": "No", "yes": "Yes", "no": "No", "absent": "No", "present": "Yes"}
_UNKNOWN = re.compile(r"unk(nown)?|unsure|not sure|not known|don.t know|n/?a|\?", re.IGNORECASE)
_EDGES = " \t|:;,.-–•*_"
# A longer line is prose.
_LONGEST = 1000


def spell_out(text: str) -> str:
    original = text.split("\n")
    lines = [_boxes(line) for line in original]
    # "Dr. [X]" is a name that was removed, unless there are other boxes.
    if not re.search("[☐☒]", re.sub(r"\[X\]|\[x\]", "", text)) and not (
        _EMPTY.search(text) or re.search(r"(?m)^[\s*-]*\[[xX]\]|[☑✅]", text)
    ):
        lines = original
    said: list[str] = []
    for delimiter, group in groupby(_with_bars(_gathered(lines)), _delimiter):
        block = list(group)
        rows = [
            _cells(line, delimiter) for line in block if delimiter and not _RULE.fullmatch(line)
        ]
        said += list(_table(rows)) or (each for line in block for each in _line(line))
    return "\n".join(said) if said != lines else text


def _boxes(line: str) -> str:
    """Every way of drawing a box becomes ☐ or ☒."""
    if len(line) > _LONGEST:
        return line
    # These are also bullets and brackets, so they are boxes only beside their opposites.
    for empty, ticked in (("□", "■"), ("○", "●"), ("○", "◉"), ("( )", "(x)"), ("( )", "(X)")):
        if empty in line and ticked in line:
            line = line.replace(empty, "☐").replace(ticked, "☒")
    line = re.sub(r"^(\s*)\([xX]\)(?= (?i:yes|no)\s*$)", r"\1☒", line)
    return _TICKED.sub("☒", _EMPTY.sub("☐", line))


def _gathered(lines: list[str]) -> list[str]:
    """Answers on lines of their own join their question."""
    gathered: list[str] = []
    for line in lines:
        if len(line) < _LONGEST and ("☐" in line or "☒" in line) and _ONLY_ANSWERS.fullmatch(line):
            while gathered and not gathered[-1].strip():
                gathered.pop()
            line = f"{gathered.pop() if gathered else ''} {line.strip(_EDGES)}"
        gathered.append(line)
    return gathered


def _delimiter(line: str) -> str:
    return "" if len(line) > _LONGEST else "|" if "|" in line else "\t" if "\t" in line else ""


def _cells(line: str, delimiter: str) -> list[str]:
    inner = line.strip().removeprefix("|").removesuffix("|") if delimiter == "|" else line
    return [cell.strip() for cell in inner.split(delimiter)]


def _with_bars(lines: list[str]) -> Iterator[str]:
    """A table whose "Yes" and "No" columns are lined up with spaces is given bars."""
    at = 0
    while at < len(lines):
        header, kept = lines[at], 0
        rows: list[list[str]] = []
        at += 1
        columns = [] if _delimiter(header) or len(header) > _LONGEST else _answer_columns(header)
        while columns and at + len(rows) < len(lines):
            if (row := _spaced_row(lines[at + len(rows)], columns)) is None:
                break
            rows.append(row)
            # An unmarked row counts if it is among, or straight below, the marked ones.
            if any(row[1:-1]) or (row[0] and kept and kept == len(rows) - 1):
                kept = len(rows)
        if not kept:
            yield header
            continue
        names = [header[: columns[0].start()].strip(), *(each[0] for each in columns), ""]
        yield from (f"| {' | '.join(row)} |" for row in [names, *rows[:kept]] if any(row))
        at += kept


def _answer_columns(header: str) -> list[re.Match[str]]:
    found = list(_ANSWER.finditer(header))
    if {_SPELLED.get(each[0].lower()) for each in found} >= {"Yes", "No"}:
        between = _ANSWER.sub("", header[found[0].start() : found[-1].end()])
        return [] if between.strip() else found
    return []


def _spaced_row(line: str, columns: list[re.Match[str]]) -> list[str] | None:
    """Its label, a cell for each answer, and what follows them. None if it is not a row."""
    if _RULE.fullmatch(line):
        return [""] * (len(columns) + 2)
    marks = list(_SPACED_MARK.finditer(line))
    if not marks:
        is_row = len(line.rstrip()) < columns[0].start() and line.rstrip()[-1] not in ".:"
        return [line.strip(), *[""] * len(columns), ""] if is_row else None
    cells = [mark[0] for mark in marks]
    if len(marks) != len(columns):
        cells = [""] * len(columns)
        for mark in marks:
            away = [max(c.start() - mark.start(), mark.end() - c.end(), 0) for c in columns]
            nearest, second = sorted(away)[:2]
            if second < 2 * nearest + 1 or nearest > 6:  # it is under neither
                cells = ["☒"] * len(columns)
                break
            cells[away.index(nearest)] = mark[0]
    before, after = line[: marks[0].start()].strip(), line[marks[-1].end() :].strip()
    return [before or after, *cells, after if before else ""]


def _table(rows: list[list[str]]) -> Iterator[str]:
    """Nothing, unless some columns hold only marks, or only yes and no."""
    if len(rows) < 2 or max(map(len, rows)) > 64:
        return
    header, *body = map(list, zip(*zip_longest(*rows, fillvalue=""), strict=True))
    if any(cell in MARKS or cell in ("☐", "☒") for cell in header):
        return
    columns = list(zip(*body, strict=True))
    marked = _marked(header, columns)
    if not any(marked) or all(marked):
        yield from _answered(header, body)
        return
    runs = [list(run) for _, run in groupby(range(len(header)), marked.__getitem__)]
    # The items' names are before their boxes, or else after them.
    pairs = list(zip(runs[marked[0] :: 2], runs[not marked[0] :: 2], strict=False))
    rest = runs[-1] if len(runs) % 2 and not marked[0] else []
    if title := header[pairs[0][0][-1]].strip(_EDGES):
        yield f"{title}:"
    for row in body:
        for names, boxes in pairs:
            label = " ".join(filter(None, (row[at] for at in names)))
            chosen = [header[at] or "Yes" for at in boxes if row[at] not in ("", "☐")]
            # In a column that has ticks, a cross means no.
            if len(boxes) == 1 and chosen and row[boxes[0]] in _CROSSES:
                chosen = ["No"] if set(columns[boxes[0]]) & set(_TICKS) else chosen
            notes = [f"{header[at]} {row[at]}".strip() for at in rest if row[at]]
            if label or chosen:
                yield _statement(label, chosen, "; ".join(notes))
    yield ""


def _marked(header: list[str], columns: list[tuple[str, ...]]) -> list[bool]:
    """Which columns are for marks. An empty one is, if it stands among them."""
    is_form = sum(map(bool, map(_ANSWER.fullmatch, header))) > 1
    marked: list[bool] = []
    pairs = zip(header, columns, strict=True)
    for possible, run in groupby(pairs, lambda pair: set(pair[1]) <= MARKS | {"", "☐", "☒"}):
        used = [any(cells) or (is_form and _ANSWER.fullmatch(name)) for name, cells in run]
        marked += [possible and any(used)] * len(used)
    return marked


def _answered(header: list[str], body: list[list[str]]) -> Iterator[str]:
    """Only a table that has a blank, an unknown or an initial for an answer needs new words."""
    for at in range(1, len(header)):
        given = {row[at].lower() for row in body} | ({header[at].lower()} & {"yes", "no"})
        answers = {each for each in given if each and not _UNKNOWN.fullmatch(each)}
        # A lone N may mean normal.
        is_form = answers - {"n"} or re.search(r"y(es)? ?/ ?n", header[at], re.IGNORECASE)
        if is_form and answers <= {"y", "n", "yes", "no"} and given - {"yes", "no"}:
            break
    else:
        return
    if _ANSWER.fullmatch(header[at]):
        header, body = [""] * len(header), [header, *body]
    if header[0]:
        yield f"{header[0].strip(_EDGES)}:"
    for row in body:
        notes = [f"{name} {cell}".strip() for name, cell in zip(header, row, strict=True) if cell]
        others = notes[len(list(filter(None, row[: at + 1]))) :]
        yield _statement(" ".join(row[:at]), [row[at]] if row[at] else [], "; ".join(others))
    yield ""


def _line(line: str) -> Iterator[str]:
    if len(line) > _LONGEST or not re.search("[☐☒]", line):
        yield line
    elif len(parts := _CHOICE.split(line)) > 1:
        first = bool(parts[0].strip(_EDGES))
        labels = parts[0:-1:2] if first else parts[2::2]
        for label, choice in zip(labels, parts[1::2], strict=True):
            ticks = zip(_ANSWER.findall(choice), re.findall("[☐☒]", choice), strict=False)
            yield _statement(label, [answer for answer, box in ticks if box == "☒"])
        if first and parts[-1].strip(_EDGES):
            yield from _line(parts[-1].strip("| "))
    else:
        yield from _items(line)


def _items(line: str) -> Iterator[str]:
    parts = re.split("([☐☒])", line)
    boxes, label, names = parts[1::2], parts[0].strip(_EDGES), parts[2::2]
    if not parts[-1].strip(_EDGES):  # each box follows its item
        label, _, first = parts[0].rstrip(_EDGES).rpartition(":")
        label, names = label.strip(_EDGES), [first, *names[:-1]]
    elif re.fullmatch(r"\(?\w{1,2}\)?", label):  # a list's number
        label = ""
    names = [name.strip(_EDGES) for name in names]
    if not all(names):
        # Which box is whose cannot be told.
        yield _statement(" ".join(filter(None, [label, *names])), [], "", "Not clear")
    elif label:
        yield _statement(label, [n for n, box in zip(names, boxes, strict=True) if box == "☒"])
    else:
        for name, box in zip(names, boxes, strict=True):
            yield _statement(name, ["Yes"] * (box == "☒"), "", "Not ticked")


def _statement(
    label: str, chosen: Sequence[str], note: str = "", blank: str = "Not answered"
) -> str:
    label = " ".join(label.replace("|", " ").split()).strip(_EDGES)
    answers = list(dict.fromkeys(_SPELLED.get(each.lower(), each) for each in chosen))
    note = f" ({note})" if note else ""
    if {"Yes", "No"} <= set(answers):
        answers, blank = [], "Not clear"
    elif any(map(_UNKNOWN.fullmatch, answers)):
        answers, blank = [], "Not known"
    if not answers:
        return f"{label.rstrip('?')}? {blank}{note}." if label else ""
    if label and all(
        status(f"{each} had it", len(each) + 5, len(each) + 7).other_person for each in answers
    ):
        return f"Family history: {', '.join(answers)} had {label}{note}"
    return f"{label}{'' if label.endswith('?') else ':'} {', '.join(answers)}{note}".lstrip(": ")
