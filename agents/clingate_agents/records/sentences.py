"""Says what a FHIR resource holds, in plain sentences with ISO dates."""

import calendar
from collections.abc import Callable, Iterator
from datetime import date

from clingate_agents.records.datatypes import (
    Json,
    assay,
    codes,
    day,
    named,
    on,
    quantity,
    value,
    when,
    within,
)

_ADULT = 18
_PEOPLE = {"female": ("girl", "woman"), "male": ("boy", "man")}
_PRESSURES = ("8480-6", "8462-4")
_UNSURE = {"unconfirmed", "provisional", "differential"}
_OVER = {"resolved": "resolved", "remission": "went into remission", "inactive": "became inactive"}


def is_deceased(person: Json) -> bool:
    return bool(person.get("deceasedBoolean") or person.get("deceasedDateTime"))


def patient(person: Json, as_of: date) -> Iterator[tuple[str, str]]:
    """Sentences behind their rank. The name, the address and the birthday are left out."""
    born, died = day(person.get("birthDate")), day(person.get("deceasedDateTime"))
    end = min(as_of, _span(died)[1]) if died else as_of
    # A birth date that is only a year may leave the age open, and so does an undated death.
    dated = born and (died or not is_deceased(person))
    ages = {_age(birth, end) for birth in _span(born)} if dated else set()
    child = bool(born) and end.year - int(born[:4]) <= _ADULT and f"{_ADULT}-year" not in ages
    noun = _PEOPLE.get(person.get("gender", ""), ("child", "person"))[not child]
    verb = "was" if is_deceased(person) else "is"
    if len(ages) == 1 and (age := ages.pop()):
        article = "an" if age.startswith(("8", "11-", "18-")) else "a"
        yield "1", f"The patient {verb} {article} {age}-old {noun}."
    else:
        if person.get("gender") in _PEOPLE:
            yield "1", f"The patient {verb} {person['gender']}."
        if born:
            yield "2", f"The patient was born in {born[:4]}."
    if is_deceased(person):
        yield "3", f"The patient died {on(died)}." if died else "The patient has died."


def _span(partial: str) -> tuple[date, date]:
    year, month, number = [*map(int, partial.split("-")), 0, 0][:3]
    last = calendar.monthrange(year, month or 12)[1]
    return date(year, month or 1, number or 1), date(year, month or 12, number or last)


def _age(born: date, today: date) -> str:
    months = (today.year - born.year) * 12 + today.month - born.month - (today.day < born.day)
    if months < 1:
        return f"{(today - born).days}-day" if today >= born else ""
    return f"{months // 12}-year" if months >= 24 else f"{months}-month"


def _dated(resource: Json, clause: str) -> str:
    date = when(resource)
    text = f"{on(date)}, {clause}" if date else clause
    # eGFR is not EGFR.
    first = text[0] if text[1:2].isupper() else text[0].upper()
    return f"{first}{text[1:].rstrip('.')}."


def _for(resource: Json) -> str:
    reasons = [*resource.get("reasonCode", []), *resource.get("reasonReference", [])]
    names = [within(name) for name in map(named, reasons) if name]
    return f" for {' and '.join(dict.fromkeys(names))}" if names else ""


def _subject(resource: Json, field: str = "code") -> str:
    return within(named(resource.get(field), "something unnamed"))


def comments(resource: Json) -> Iterator[str]:
    # A comment on a relative must not read as if it were on the patient.
    family = resource["resourceType"] == "FamilyMemberHistory"
    for note in resource.get("note", []):
        for line in filter(str.strip, note.get("text", "").splitlines()):
            yield f"Family history: {line}" if family else _dated(resource, f"it was noted: {line}")


def _condition(condition: Json) -> Iterator[str]:
    name, sure = _subject(condition), codes(condition.get("verificationStatus"))
    if severity := named(condition.get("severity")):
        name = f"{within(severity)} {name}"
    ended = when(condition, "abatement")
    over = next((_OVER[c] for c in codes(condition.get("clinicalStatus")) if c in _OVER), "")
    over = over or ("resolved" if any(key.startswith("abatement") for key in condition) else "")
    if "refuted" in sure:
        yield _dated(condition, f"{name} was ruled out")
    elif sure & _UNSURE:
        yield _dated(condition, f"possible {name} was suspected")
    elif not when(condition, "onset") and when(condition):
        # The day of recording is not the day on which it began.
        state = f"had a history of {name}, which had {over.replace('went', 'gone')}"
        yield _dated(condition, f"the patient {state if over else f'was known to have {name}'}")
    else:
        end = f", which {over}{f' {on(ended)}' if ended else ''}" if over else ""
        yield _dated(condition, f"the patient was diagnosed with {name}{end}")
    for stage in condition.get("stage", []):
        if "summary" in stage:
            yield _dated(condition, f"the stage of {name} was {_subject(stage, 'summary')}")


def _observation(observation: Json) -> Iterator[str]:
    if observation.get("status") == "cancelled":
        return
    parts = [observation, *observation.get("component", [])]
    for part in parts:
        if result := value(part):
            yield _dated(observation, f"{within(assay(part.get('code')))} was {result}")
    by_code = {code: value(part) for part in parts for code in codes(part.get("code"))}
    if all(by_code.get(code) for code in _PRESSURES):
        high, low = (by_code[code] for code in _PRESSURES)
        yield _dated(observation, f"blood pressure was {high.split()[0]}/{low}")


def _medication(order: Json) -> Iterator[str]:
    drug = _subject(order, "medicationCodeableConcept")
    status, kind = order.get("status"), order["resourceType"]
    done = {"MedicationRequest": "prescribed", "MedicationStatement": "taking"}.get(kind, "given")
    if order.get("doNotPerform") or status in ("cancelled", "not-taken", "not-done", "declined"):
        yield _dated(order, f"the patient was not {done} {drug}")
    elif status in ("draft", "intended") or order.get("intent") in ("proposal", "plan"):
        yield _dated(order, f"{drug} was planned{_for(order)}")
    else:
        ended = ", since stopped" if status in ("stopped", "completed") and done != "given" else ""
        ended = ", now on hold" if status == "on-hold" else ended
        if when(order) or status != "active":
            yield _dated(order, f"the patient was {done} {drug}{_for(order)}{ended}")
        if status == "active":
            yield f"The patient currently takes {drug}."


def _procedure(procedure: Json) -> Iterator[str]:
    verbs = {"not-done": "did not undergo", "preparation": "was due to undergo"}
    verb = verbs.get(procedure.get("status", ""), "underwent")
    yield _dated(procedure, f"the patient {verb} {_subject(procedure)}{_for(procedure)}")
    for complication in procedure.get("complication", []):
        clause = f"{_subject(procedure)} was complicated by {within(named(complication))}"
        yield _dated(procedure, clause)


def _allergy(allergy: Json) -> Iterator[str]:
    name, sure = _subject(allergy), codes(allergy.get("verificationStatus"))
    kind = "intolerance" if allergy.get("type") == "intolerance" else "allergy"
    signs = [named(m) for r in allergy.get("reaction", []) for m in r.get("manifestation", [])]
    shown = f" ({', '.join(map(within, signs))})" if signs else ""
    if name.lower().startswith("no known"):
        yield f"The patient has {name}."
    elif "refuted" in sure:
        yield f"The patient has no {kind} to {name}."
    elif codes(allergy.get("clinicalStatus")) & _OVER.keys():
        yield f"The patient had an {kind} to {name}{shown}, which resolved."
    else:
        yield f"The patient has {'a possible' if sure & _UNSURE else 'an'} {kind} to {name}{shown}."


def _family(member: Json) -> Iterator[str]:
    relation = member.get("relationship") or {}
    spelled = relation.get("text") or any("display" in c for c in relation.get("coding", []))
    relative = named(relation).lower() if spelled else "a relative"
    for condition in member.get("condition", []):
        age = f" at {quantity(condition['onsetAge'])}" if "onsetAge" in condition else ""
        verb = "died of" if condition.get("contributedToDeath") else "had"
        yield f"Family history: {relative} {verb} {_subject(condition)}{age}."


def _immunization(shot: Json) -> Iterator[str]:
    verb = "was not" if shot.get("status") == "not-done" else "was"
    yield _dated(shot, f"the patient {verb} vaccinated with {_subject(shot, 'vaccineCode')}")


def _encounter(visit: Json) -> Iterator[str]:
    if visit.get("status") in ("planned", "cancelled"):
        return
    places = {"IMP": "admitted to hospital", "EMER": "seen in the emergency department"}
    place = places.get(visit.get("class", {}).get("code"), "seen")
    kinds = "".join(f" ({within(named(kind))})" for kind in visit.get("type", [])[:1])
    yield _dated(visit, f"the patient was {place}{_for(visit)}{kinds}")
    if outcome := named(visit.get("hospitalization", {}).get("dischargeDisposition")):
        end = {"date": visit.get("period", {}).get("end")}
        yield _dated(end, f"the stay ended with the disposition: {within(outcome)}")


def _report(report: Json) -> Iterator[str]:
    findings = [report.get("conclusion"), *map(named, report.get("conclusionCode", []))]
    for finding in filter(None, findings):
        yield _dated(report, f"{within(assay(report.get('code')))} showed: {finding}")


def _imaging(study: Json) -> Iterator[str]:
    for done in study.get("procedureCode", []):
        yield _dated(study, f"the patient underwent {within(named(done))}")


def _order(order: Json) -> Iterator[str]:
    if order.get("status") != "revoked" and not order.get("doNotPerform"):
        yield _dated(order, f"{_subject(order)} was ordered{_for(order)}")


def _device(device: Json) -> Iterator[str]:
    verb = "had" if device.get("status") == "inactive" else "has"
    yield f"The patient {verb} a device: {_subject(device, 'type')}."


# For each type of resource, the document that its sentences go in, and what writes them.
RENDERERS: dict[str, tuple[str, Callable[[Json], Iterator[str]]]] = {
    "Condition": ("Conditions", _condition),
    "Observation": ("Observations", _observation),
    "DiagnosticReport": ("Reports", _report),
    "MedicationRequest": ("Medications", _medication),
    "MedicationStatement": ("Medications", _medication),
    "MedicationAdministration": ("Medications", _medication),
    "MedicationDispense": ("Medications", _medication),
    "Procedure": ("Procedures", _procedure),
    "ImagingStudy": ("Procedures", _imaging),
    "ServiceRequest": ("Orders", _order),
    "AllergyIntolerance": ("Allergies", _allergy),
    "FamilyMemberHistory": ("Family history", _family),
    "Immunization": ("Immunizations", _immunization),
    "Device": ("Devices", _device),
    "Encounter": ("Encounters", _encounter),
    "DocumentReference": ("Reports", lambda _: iter(())),
}
