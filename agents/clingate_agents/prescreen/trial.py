"""Reads a trial: a ClinicalTrials.gov v2 study, or its criteria as pasted text."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from clingate import GateError
from clingate_agents.prescreen.outline import Line, criteria_of, lines_of
from clingate_agents.records.limits import DOCUMENT_BYTES, check_size
from clingate_agents.records.rows import read_objects, read_text
from clingate_text.rows import whole

Kind: TypeAlias = Literal["inclusion", "exclusion"]

_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_ENTITY = re.compile(r"&#?\w{2,8};")
_EMPHASIS = re.compile(r"\*\*|__|^ *#+ ", re.MULTILINE)
_KIND = r"(?P<kind>(?:non-? ?)?inclusion|exclusion|ineligibility)"
_HEADING = re.compile(
    rf"(?P<before>(?:[\w/-]+:? ){{0,4}}?){_KIND}s?(?P<word> criteri\w+)?"
    r"(?P<after> (?:for|in|of|include|are|specific|[(–-])[^:]{0,80})? ?(?:[:.] ?(?P<rest>.*))?",
    re.IGNORECASE,
)
# Text that has lost its line breaks.
_RUN_ON = re.compile(r"(?<=\S)(?<!Key) (?=(?:Key )?(?:Exclusion [Cc]riteria|EXCLUSION CRITERIA):)")
_EXCLUDES = re.compile(r"exclu|ineligib|not (be )?(eligib|inclu|enrol)", re.IGNORECASE)
# A heading that begins so is a sentence about the criteria.
_SENTENCE = re.compile(r"\b(no|not|any|meet\w*|met|see|per|fulfil\w*|inclusion)\b", re.IGNORECASE)
_FILLER = re.compile(
    r"\b(key|main|major|general|additional|other|the|study|criteri\w+|for|in|of|includes?|are"
    r"|as|follows|following|specific|to|all|patients?|subjects?|participants?)\b|[():–]|(?<!\w)-",
    re.IGNORECASE,
)
_AGE = re.compile(r"([\d.]+ (year|month|week|day|hour|minute)s?)?")
_NOTHING = re.compile(r"(none|n/?a|not applicable)\.?", re.IGNORECASE)
_SEE_PROTOCOL = re.compile(
    r"^[ *-]*(note: )?(other|additional) [\w /-]{0,60}criteria (may |could |will )?apply\.? *$",
    re.IGNORECASE | re.MULTILINE,
)


class TrialError(GateError, ValueError):
    """The trial's criteria cannot be read."""


@dataclass(frozen=True)
class Criterion:
    """`id` is I1, I2, E1 and so on, or Age or Sex for a study's structured limits."""

    id: str
    kind: Kind
    text: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """`notes` are the places where reading the criteria took a guess."""

    criteria: tuple[Criterion, ...]
    id: str = ""
    title: str = ""
    notes: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if not self.criteria or len({each.id for each in self.criteria}) < len(self.criteria):
            raise TrialError("A trial needs at least one criterion, each with its own id.")
        for each in self.criteria:
            if each.kind not in ("inclusion", "exclusion") or not any(map(str.isalnum, each.text)):
                raise TrialError(f"Criterion {each.id} needs words, and inclusion or exclusion.")


def read_trial(path: Path | str, study: str | None = None) -> Trial:
    """`study` is the NCT number to take from a file that holds several."""
    path = Path(path)
    check_size(path, DOCUMENT_BYTES)
    text = read_text(path)
    try:
        if path.suffix.lower() != ".json" and not text.lstrip().startswith("{"):
            return replace(parse_trial(text), id=path.name)
        return _study([each for _, each in read_objects(path)], study)
    except TrialError as error:
        raise TrialError(f"{path}: {error}") from None
    except (AttributeError, KeyError, TypeError):
        raise TrialError(
            f"{path} is not a ClinicalTrials.gov v2 study, with a protocolSection. "
            "Save the study as JSON, or paste its criteria into a text file."
        ) from None


def parse_trial(text: str) -> Trial:
    """Criteria under "Inclusion criteria" and "Exclusion criteria". A line above is the title."""
    notes: list[str] = []
    opening, sections = _sections(text, notes)
    if not sections:
        raise TrialError(
            'Nothing says which criteria are which. Put them under the headings "Inclusion '
            'criteria:" and "Exclusion criteria:".'
        )
    headed = sections[0].kind == "inclusion" or any(line.marker for line in opening)
    title = opening.pop(0).text if headed and opening and not opening[0].marker else ""
    return Trial(criteria=_criteria(opening, sections, notes), title=title, notes=tuple(notes))


def _study(objects: Sequence[dict[str, Any]], wanted: str | None) -> Trial:
    protocols = [each["protocolSection"] for top in objects for each in top.get("studies", [top])]
    studies = {p.get("identificationModule", {}).get("nctId", ""): p for p in protocols}
    if not wanted and len(studies) == 1:
        wanted = next(iter(studies))
    if wanted is None or (protocol := studies.get(wanted.upper() or wanted)) is None:
        raise TrialError(f"Choose a study with --study. It holds: {', '.join(studies) or 'none'}.")
    module = protocol.get("eligibilityModule", {})
    if not (text := module.get("eligibilityCriteria")):
        raise TrialError("The study has no eligibilityCriteria. Download it with that field.")
    notes: list[str] = []
    criteria = _criteria(*_sections(whole(text), notes), notes)
    names = protocol.get("identificationModule", {})
    return Trial(
        criteria=(*_limits(module), *criteria),
        id=names.get("nctId", ""),
        title=names.get("briefTitle") or names.get("officialTitle", ""),
        notes=tuple(notes),
    )


def _limits(module: dict[str, Any]) -> Iterator[Criterion]:
    low, high, sex = (
        " ".join((module.get(name) or "").lower().replace("n/a", "").split())
        for name in ("minimumAge", "maximumAge", "sex")
    )
    if not (_AGE.fullmatch(low) and _AGE.fullmatch(high) and sex in ("", "all", "female", "male")):
        raise TrialError('Ages must be as in "18 Years", and sex ALL, FEMALE or MALE.')
    if low and high:
        same_unit = low.split()[-1].rstrip("s") == high.split()[-1].rstrip("s")
        yield Criterion("Age", "inclusion", f"Age {low.split()[0] if same_unit else low} to {high}")
    elif low or high:
        yield Criterion("Age", "inclusion", f"Age {low or high} or {'older' if low else 'younger'}")
    if sex in ("female", "male"):
        yield Criterion("Sex", "inclusion", sex.title())


@dataclass
class _Section:
    kind: Kind
    # The cohort or part that the heading names, if any.
    scope: str
    lines: list[Line]


def _sections(text: str, notes: list[str]) -> tuple[list[Line], list[_Section]]:
    """The lines above the first heading, and the sections."""
    text = _ESCAPE.sub(r"\1", _EMPHASIS.sub("", text))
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
            sections.append(heading)
    return opening, sections


def _runs_on(raw: str) -> bool:
    """Whether more stands before "Exclusion criteria:" than a heading's own first words."""
    found = _RUN_ON.search(raw)
    return bool(found and re.search(r"[a-z][.;]|(?i:inclusion.*:)", raw[: found.start()]))


def _heading(line: Line) -> _Section | None:
    if line.is_formula and not line.marker:
        kinds = bool(_EXCLUDES.search(line.text)), "inclusion" in line.text.lower()
        # "Must meet any of these inclusion criteria" is a criterion, to be kept whole.
        if kinds == (True, False) or (kinds == (False, True) and " all " in line.text):
            return _Section("exclusion" if kinds[0] else "inclusion", "", [])
    found = _HEADING.fullmatch(line.text)
    if not found or _SENTENCE.search(found["before"]):
        return None
    if not found["word"] and (found["after"] or (found["before"] and ":" not in line.text)):
        return None
    scope = " ".join(_FILLER.sub(" ", found["before"] + (found["after"] or "")).split())
    if scope and line.marker and not line.text.endswith(":"):
        return None  # such as "* Standard MRI exclusion criteria"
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
    texts: dict[Kind, list[str]] = {"inclusion": [], "exclusion": []}
    for section in sections:
        found = criteria_of(section.lines, section.kind == "inclusion", notes)
        scope = f"For {section.scope}: " if section.scope else ""
        texts[section.kind] += [scope + text for text in found if not _NOTHING.fullmatch(text)]
    if any(section.scope for section in sections):
        notes.append("Some criteria are for one cohort only, but all count in the ranking.")
    if not any(texts.values()):
        raise TrialError("There are no criteria under the headings.")
    if not any(section.kind == "exclusion" for section in sections):
        notes.append('No heading "Exclusion criteria" was found: all were read as inclusion.')
    return tuple(
        Criterion(f"{kind[0].upper()}{number}", kind, text)
        for kind, each in texts.items()
        for number, text in enumerate(each, 1)
    )
