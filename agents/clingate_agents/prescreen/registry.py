"""Reads a study as ClinicalTrials.gov gives it: in API v2's JSON, or in the older XML."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from clingate_agents.prescreen.trial import Criterion, Trial, TrialError
from clingate_agents.prescreen.trial_text import study_criteria
from clingate_agents.records.notes import NoteError
from clingate_text.rows import whole

_AGE = re.compile(r"([\d.]+ (year|month|week|day|hour|minute)s?)?")
_LISTED = 20


@dataclass(frozen=True)
class Study:
    id: str
    title: str
    criteria: str
    youngest: str
    oldest: str
    sex: str


def json_studies(objects: Sequence[dict[str, Any]]) -> list[Study]:
    studies = []
    try:
        for each in (each for top in objects for each in top.get("studies", [top])):
            names = each["protocolSection"].get("identificationModule", {})
            module = each["protocolSection"].get("eligibilityModule", {})
            title = names.get("briefTitle") or names.get("officialTitle")
            limits = map(module.get, ("eligibilityCriteria", "minimumAge", "maximumAge", "sex"))
            studies.append(Study(*(whole(v or "") for v in (names.get("nctId"), title, *limits))))
    except (AttributeError, KeyError, TypeError):
        raise TrialError(
            "It is not a ClinicalTrials.gov v2 study, with a protocolSection. "
            "Save the study as JSON, or paste its criteria into a text file."
        ) from None
    return studies


def xml_studies(data: bytes) -> list[Study]:
    from clingate_agents.records.notes.markup import parse_xml

    try:
        found = list(parse_xml(data).iter("{*}clinical_study"))
    except NoteError as error:
        raise TrialError(f"It {error}") from None
    if not found:
        raise TrialError(
            "It is not a ClinicalTrials.gov study, with a clinical_study. "
            "Save the study as JSON, or paste its criteria into a text file."
        )
    paths = ["id_info/nct_id", "brief_title", "eligibility/criteria/textblock"]
    paths += [f"eligibility/{name}" for name in ("minimum_age", "maximum_age", "gender")]
    paths = ["{*}" + path.replace("/", "/{*}") for path in paths]
    return [Study(*(each.findtext(path) or "" for path in paths)) for each in found]


def trial_of(studies: Sequence[Study], wanted: str | None) -> Trial:
    chosen = {each for each in studies if not wanted or each.id.upper() == wanted.upper()}
    if len(chosen) != 1:
        names = [each.id or "one with no number" for each in studies]
        listed = ", ".join(names[:_LISTED]) + f" and {len(names) - _LISTED:,} more" * (
            len(names) > _LISTED
        )
        raise TrialError(f"Choose a study with --study. It holds: {listed or 'none'}.")
    if not (study := chosen.pop()).criteria.strip():
        raise TrialError("The study has no eligibilityCriteria. Download it with that field.")
    notes: list[str] = []
    criteria = study_criteria(study.criteria, notes)
    title = " ".join(study.title.split())
    return Trial(
        criteria=(*_limits(study), *criteria), id=study.id, title=title, notes=tuple(notes)
    )


def _limits(study: Study) -> Iterator[Criterion]:
    low, high, sex = (
        " ".join(each.lower().replace("n/a", "").split())
        for each in (study.youngest, study.oldest, study.sex)
    )
    if not (
        _AGE.fullmatch(low)
        and _AGE.fullmatch(high)
        and sex in ("", "all", "both", "female", "male")
    ):
        raise TrialError('Ages must be as in "18 Years", and sex ALL, FEMALE or MALE.')
    if low and high:
        same_unit = low.split()[-1].rstrip("s") == high.split()[-1].rstrip("s")
        yield Criterion("Age", "inclusion", f"Age {low.split()[0] if same_unit else low} to {high}")
    elif low or high:
        yield Criterion("Age", "inclusion", f"Age {low or high} or {'older' if low else 'younger'}")
    if sex in ("female", "male"):
        yield Criterion("Sex", "inclusion", sex.title())
