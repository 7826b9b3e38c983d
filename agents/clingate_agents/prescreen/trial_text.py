"""Splits eligibility text into a trial's criteria."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from clingate_agents.prescreen import subheadings
from clingate_agents.prescreen.groups import is_numbered, key, names_people, tagged
from clingate_agents.prescreen.outline import Line, criteria_of, lines_of
from clingate_agents.prescreen.trial import Criterion, Kind, Trial, TrialError

MAX_CHARACTERS = 200_000

_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_ENTITY = re.compile(r"&#?\w{2,8};")
_EMPHASIS = re.compile(r"\*\*|__|^ *#+ ", re.MULTILINE)
_KIND = r"(?P<kind>(?:non-? ?)?inclusion|exclusion|excluding|ineligibility)"
_HEADING = re.compile(
    rf"(?P<before>(?:[\w/'’()-]+:? ){{0,5}}?){_KIND}s?(?P<word> criteri\w+)?"
    r"\*?(?P<after>(?: (?:for|in|of|include|are|specific|will|[(–-])|--?)[^:]{0,80})? ?"
    r"(?:[:.] ?(?P<rest>.*))?",
    re.IGNORECASE,
)
# Text that has lost its line breaks.
_RUN_ON = re.compile(r"(?<=\S)(?<!Key) (?=(?:Key )?(?:Exclusion [Cc]riteria|EXCLUSION CRITERIA):)")
_EXCLUDES = re.compile(r"exclu|ineligib|not (be )?(eligib|inclu|enrol)", re.IGNORECASE)
# A heading that begins so is a sentence about the criteria.
_SENTENCE = re.compile(r"\b(no|not|any|meet\w*|met|see|per|fulfil\w*|inclusion)\b", re.IGNORECASE)
_FILLER = re.compile(
    r"\b(key|main|major|general|additional|other|the|(?<!sub-)(?<!sub )study|criteri\w+|for|in"
    r"|of|includes?|are|as|follows|following|specific|to|all|will|must|be)\b|[():–]|(?<!\w)-",
    re.IGNORECASE,
)
_MISSPELT = re.compile(r"\b[ie][a-z]{6,9}(?= criteri\w+ ?:? *$)", re.IGNORECASE | re.MULTILINE)
_NOTHING = re.compile(r"(none|n/?a|not applicable)\.?", re.IGNORECASE)
_SEE_PROTOCOL = re.compile(
    r"^[ *-]*(note: )?(other|additional|further),? [\w /-]{0,60}criteria "
    r"((may |could |will |might )?(also )?apply|are \w+ in the (study )?protocol)\.? *$",
    re.IGNORECASE | re.MULTILINE,
)


def parse_trial(text: str) -> Trial:
    """Criteria under "Inclusion criteria" and "Exclusion criteria". A line above is the title."""
    notes: list[str] = []
    opening, sections = _sections(text, notes)
    if not sections:
        raise TrialError(
            'Nothing says which criteria are which. Put them under the headings "Inclusion '
            'criteria:" and "Exclusion criteria:".'
        )
    _name_scopes(sections)
    if _holds_several(text, sections):
        raise TrialError(
            "It seems to hold several trials. Give each its own file or, if they are cohorts, "
            'name them, as in "Inclusion criteria for Cohort B:".'
        )
    headed = sections[0].kind == "inclusion" or any(line.marker for line in opening)
    title = opening.pop(0).text if headed and opening and not opening[0].marker else ""
    return Trial(criteria=_criteria(opening, sections, notes), title=title, notes=tuple(notes))


def study_criteria(text: str, notes: list[str]) -> tuple[Criterion, ...]:
    """A registry's eligibility text, which need have no heading."""
    return _criteria(*_sections(text, notes), notes)


def _holds_several(text: str, sections: Sequence["_Section"]) -> bool:
    registered = set(re.findall(r"(?m)^.{0,40}?\b(NCT\d{8})\b", text))
    kinds = "".join(each.kind[0] for each in sections if each.lines and not each.scope)
    return bool(re.search("i+e+i+e", kinds) or (len(registered) > 1 and "ei" in kinds))


@dataclass
class _Section:
    kind: Kind
    # The cohort or part that the heading names, if any.
    scope: str
    lines: list[Line]
    # Whether the scope is from a line above the heading.
    titled: bool = False


def _sections(text: str, notes: list[str]) -> tuple[list[Line], list[_Section]]:
    """The lines above the first heading, and the sections."""
    if len(text) > MAX_CHARACTERS:
        raise TrialError(f"It has over {MAX_CHARACTERS:,} characters. Give only the criteria.")
    text = _ESCAPE.sub(r"\1", _EMPHASIS.sub("", text))
    text = _MISSPELT.sub(_respelt, text)
    text, more = _SEE_PROTOCOL.subn("", _ENTITY.sub(lambda found: html.unescape(found[0]), text))
    if more:
        notes.append("The protocol has more criteria than these.")
    parts = (_RUN_ON.sub("\n", raw) if _runs_on(raw) else raw for raw in text.splitlines())
    lines = list(lines_of("\n".join(parts)))
    headings = [_heading(line) for line in lines]
    opening: list[Line] = []
    sections: list[_Section] = []
    for index, (line, heading) in enumerate(zip(lines, headings, strict=True)):
        current = sections[-1].lines if sections else opening
        if not heading:
            current.append(line)
        elif _is_stray(line, current, lines[index + 1 : index + 2], headings[index + 1 :]):
            notes.append(f'"{line.text}" stands inside a nested list, and was passed over.')
        else:
            # A sentence that only restates the heading above it keeps that heading's cohort.
            if sections and not current and sections[-1].kind == heading.kind:
                heading.scope = heading.scope or sections[-1].scope
            sections.append(_under_title(heading, current, sections))
    return opening, sections


def _respelt(word: re.Match[str]) -> str:
    """Under "Excusion criteria", exclusions would otherwise be read as more inclusions."""
    close = get_close_matches(word[0].lower(), ["inclusion", "exclusion"], 1, 0.85)
    return close[0] if close and close[0] != word[0].lower() else word[0]


def _under_title(section: _Section, above: list[Line], earlier: list[_Section]) -> _Section:
    """A cohort's name may stand on the line above its headings. If so, it leaves `above`."""
    last = above[-1] if above and not above[-1].marker else None
    name = last.text.rstrip(": ") if last else ""
    if section.scope:
        return section
    labelled = bool(last and last.text.endswith(":") and not subheadings.is_formula(name))
    brief = labelled or (len(name.split()) <= 3 and subheadings.could_be_title(name or "?"))
    again = section.kind == "inclusion" and (
        (len(above) == 1 and not earlier) or bool(earlier and earlier[-1].titled)
    )
    if name and (
        is_numbered(name)
        or (again and brief and names_people(name) and not subheadings.is_for_all(name))
    ):
        above.pop()
        return replace(section, scope=re.sub("^[Ff]or ", "", name), titled=True)
    if (
        earlier
        and earlier[-1].titled
        and (earlier[-1].kind, section.kind) == ("inclusion", "exclusion")
    ):
        # One list of exclusions after several cohorts is for all of them.
        shared = len(earlier) > 1 and earlier[-2].kind == "inclusion"
        return section if shared else replace(section, scope=earlier[-1].scope, titled=True)
    return section


def _runs_on(raw: str) -> bool:
    """Whether more stands before "Exclusion criteria:" than a heading's own first words."""
    found = _RUN_ON.search(raw)
    return bool(found and re.search(r"[a-z][.;]|(?i:inclusion.*:)", raw[: found.start()]))


def _heading(line: Line) -> _Section | None:
    found = _HEADING.fullmatch(line.text)
    plain = found and found["word"] and not found["before"]
    if line.is_formula and not line.marker and not plain:
        kinds = bool(_EXCLUDES.search(line.text)), "inclusion" in line.text.lower()
        # "Must meet any of these inclusion criteria" is a criterion, to be kept whole.
        if kinds == (True, False) or (kinds == (False, True) and " all " in line.text):
            return _Section("exclusion" if kinds[0] else "inclusion", "", [])
    if not found or _SENTENCE.search(found["before"]):
        return None
    odd = not subheadings.is_formula(found["before"]) or (found["before"] and line.marker)
    if not found["word"] and (found["after"] or (odd and ":" not in line.text)):
        return None
    scope = " ".join(_FILLER.sub(" ", found["before"] + (found["after"] or "")).split()).strip(",")
    own = "" if key(scope) == key("") else scope
    if line.marker and line.indent and own and not (is_numbered(scope) or names_people(scope)):
        return None  # a list of its own, such as "Exclusion criteria for MRI:"
    if own and line.marker and not line.text.endswith(":"):
        return None  # such as "* Standard MRI exclusion criteria"
    scope = "" if own and subheadings.is_formula(scope) else scope
    kind: Kind = "inclusion" if found["kind"].lower() == "inclusion" else "exclusion"
    # A list that was flattened onto its heading's line.
    rest = found["rest"] or ""
    if re.match(r"[-*•] |\(?1[.)] ", rest):
        rest = re.sub(r" (?=[-*•] [^\d]|\(?\d\d?[.)] [A-Z])", "\n", rest)
    return _Section(kind, scope, [replace(each, indent=line.indent) for each in lines_of(rest)])


def _is_stray(
    line: Line, above: Sequence[Line], below: Sequence[Line], later: Sequence[_Section | None]
) -> bool:
    """The registry has been seen to put a second heading in the middle of a nested list."""
    if not (above and below) or min(line.indent, below[0].indent) <= above[0].indent + 1:
        return False
    return above[-1].indent > above[0].indent + 1 and any(later)


def _criteria(
    opening: list[Line], sections: list[_Section], notes: list[str]
) -> tuple[Criterion, ...]:
    headed = any(section.kind == "inclusion" for section in sections)
    if opening and (not headed or any(line.marker for line in opening)):
        notes.append("Lines under no heading were read as inclusion criteria.")
        sections = [_Section("inclusion", "", opening), *sections]
    elif opening:
        notes.append(f"Not assessed: {' '.join(line.text for line in opening)}")
    texts: dict[Kind, list[tuple[str, str]]] = {"inclusion": [], "exclusion": []}
    _name_scopes(sections)
    _drop_topics(sections)
    for section in sections:
        for title, text in criteria_of(section.lines, section.kind == "inclusion", notes):
            if not _NOTHING.fullmatch(text):
                above = f"For {section.scope}: " * bool(section.scope) + f"{title}: " * bool(title)
                texts[section.kind].append((above + text, section.scope or title))
    if not any(texts.values()):
        raise TrialError("There are no criteria under the headings.")
    if not any(section.kind == "exclusion" for section in sections):
        notes.append('No heading "Exclusion criteria" was found: all were read as inclusion.')
    numbered = [
        (Criterion(f"{kind[0].upper()}{number}", kind, text), heading)
        for kind, each in texts.items()
        for number, (text, heading) in enumerate(each, 1)
    ]
    criteria = tagged(numbered)
    scopes = {each.scope for each in sections} - {""}
    if loose := {
        h: 0 for c, (_, h) in zip(criteria, numbered, strict=True) if h in scopes and not c.cohorts
    }:
        notes.append(
            f"These were not taken for cohorts, so they count for all: {'; '.join(loose)}."
        )
    return tuple(criteria)


def _name_scopes(sections: list[_Section]) -> None:
    """Finds the scopes that follow a heading's colon, as in "Inclusion criteria: Parents"."""
    for section in sections:
        if section.scope or len(section.lines) < 2:
            continue
        first, second = section.lines[:2]
        twins = sum(each.kind == section.kind for each in sections) > 1
        brief = not first.marker and second.marker and len(first.text.split()) <= 3
        if twins and brief and subheadings.is_cohort(first.text):
            section.scope, section.lines = first.text.rstrip(": "), section.lines[1:]


def _drop_topics(sections: list[_Section]) -> None:
    """ "For patients" says nothing, unless another section is for other people."""
    alone = len({key(each.scope) for each in sections if names_people(each.scope)}) < 2
    for section in sections:
        generic = key(section.scope) == key("") and alone
        if generic or (subheadings.is_topic(section.scope) and key(section.scope) != key("")):
            section.scope = ""
