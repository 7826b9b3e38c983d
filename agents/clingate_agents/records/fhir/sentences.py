"""Says what a FHIR resource holds, in plain sentences with ISO dates."""

from collections.abc import Callable, Iterator
from datetime import date

from clingate_agents.records.fhir import medications, observations
from clingate_agents.records.fhir.datatypes import (
    Json,
    UnreadError,
    assay,
    codes,
    day,
    is_spelled,
    name_in,
    named,
    period,
    quantity,
    reasons,
    sentence,
    told,
    value,
    when,
    within,
)
from clingate_agents.records.person import is_after, on

_UNSURE = {"unconfirmed", "provisional", "differential"}
_OVER = {"resolved": "resolved", "remission": "went into remission", "inactive": "became inactive"}


def _dated(resource: Json, clause: str) -> str:
    return sentence(clause, when(resource))


def _event(resource: Json, field: str, clause: str) -> str:
    """Dated by the event itself, however that is given."""
    words = told(resource, field)
    return sentence(f"{clause} {words}") if words else sentence(clause, when(resource, field))


def _sited(resource: Json) -> str:
    sites = ", ".join(within(named(s)) for s in resource.get("bodySite", []) if is_spelled(s))
    return f"{name_in(resource)} ({sites})" if sites else name_in(resource)


def comments(resource: Json, as_of: date | None) -> Iterator[str]:
    # A comment on a relative must not read as if it were on the patient.
    family = resource["resourceType"] == "FamilyMemberHistory"
    for note in resource.get("note", []):
        noted = day(note.get("time")) or when(resource)
        for line in filter(str.strip, note.get("text", "").splitlines()):
            if not is_after(noted, as_of):
                yield (
                    f"Family history: {line}"
                    if family
                    else sentence(f"it was noted: {line}", noted)
                )


def _condition(condition: Json, as_of: date | None) -> Iterator[str]:
    name, sure = _sited(condition), codes(condition.get("verificationStatus"))
    if severity := named(condition.get("severity")):
        name = f"{within(severity)} {name}"
    ended = when(condition, "abatement")
    over = next((_OVER[c] for c in codes(condition.get("clinicalStatus")) if c in _OVER), "")
    over = over or ("resolved" if any(key.startswith("abatement") for key in condition) else "")
    if is_after(ended, as_of):
        over = ended = ""
    began = when(condition, "onset") or told(condition, "onset")
    ending = over and (on(ended) if ended else told(condition, "abatement"))
    if "refuted" in sure:
        yield _dated(condition, f"{name} was ruled out")
    elif sure & _UNSURE:
        clause = f"possible {name} was suspected"
        yield _event(condition, "onset", clause) if began else _dated(condition, clause)
    elif not began and not ending and when(condition):
        # The day of recording is not the day on which it began.
        state = f"had a history of {name}, which had {over.replace('went', 'gone')}"
        yield _dated(condition, f"the patient {state if over else f'was known to have {name}'}")
    else:
        end = f", which {over} {ending}".rstrip() if over else ""
        yield f"{_event(condition, 'onset', f'the patient was diagnosed with {name}')[:-1]}{end}."
    for stage in condition.get("stage", []):
        if "summary" in stage:
            yield _dated(condition, f"the stage of {name} was {name_in(stage, 'summary')}")


def _procedure(procedure: Json, as_of: date | None) -> Iterator[str]:
    verbs = {"not-done": "did not undergo", "preparation": "was due to undergo"}
    name, status = _sited(procedure), procedure.get("status", "")
    start, end = period(procedure, "performed")
    clause = f"the patient {verbs.get(status, 'underwent')} {name}{reasons(procedure)}"
    if end and not start:
        yield sentence(clause, "" if is_after(end, as_of) else end)
    else:
        yield _event(procedure, "performed", clause)
    if status == "on-hold":
        yield sentence(f"{name} is on hold")
    elif status not in verbs and (is_after(end, as_of) or (status == "in-progress" and not end)):
        yield f"The patient is currently undergoing {name}."
    elif status not in verbs and start and end > start:
        yield sentence(
            f"the patient {'stopped' if status == 'stopped' else 'completed'} {name}", end
        )
    if is_after(end, as_of):
        return
    if is_spelled(procedure.get("outcome")):
        yield sentence(f"the outcome of {name} was: {named(procedure['outcome'])}", end or start)
    for complication in procedure.get("complication", []):
        clause = f"{name_in(procedure)} was complicated by {within(named(complication))}"
        yield _dated(procedure, clause)


def _allergy(allergy: Json, _: date | None) -> Iterator[str]:
    substances = (r["substance"] for r in allergy.get("reaction", []) if "substance" in r)
    name = name_in({"code": allergy.get("code") or next(substances, None)})
    sure = codes(allergy.get("verificationStatus"))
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


def _family(member: Json, _: date | None) -> Iterator[str]:
    relation = member.get("relationship") or {}
    relative = named(relation).lower() if is_spelled(relation) else "a relative"
    for condition in member.get("condition", []):
        age = f" at {quantity(condition['onsetAge'])}" if "onsetAge" in condition else ""
        verb = "died of" if condition.get("contributedToDeath") else "had"
        yield f"Family history: {relative} {verb} {name_in(condition)}{age}."


def _immunization(shot: Json, _: date | None) -> Iterator[str]:
    verb = "was not" if shot.get("status") == "not-done" else "was"
    yield _event(
        shot, "occurrence", f"the patient {verb} vaccinated with {name_in(shot, 'vaccineCode')}"
    )


def _encounter(visit: Json, as_of: date | None) -> Iterator[str]:
    if visit.get("status") == "planned":
        yield _dated(visit, f"a visit was planned{reasons(visit)}")
        return
    places = {"IMP": "admitted to hospital", "EMER": "seen in the emergency department"}
    place = places.get(visit.get("class", {}).get("code"), "seen")
    kinds = "".join(f" ({within(named(kind))})" for kind in visit.get("type", [])[:1])
    yield _dated(visit, f"the patient was {place}{reasons(visit)}{kinds}")
    outcome, (start, end) = (
        named(visit.get("hospitalization", {}).get("dischargeDisposition")),
        period(visit),
    )
    if not is_after(end, as_of) and (outcome or (end > start and place == places["IMP"])):
        how = f" with the disposition: {within(outcome)}" if outcome else ""
        yield sentence(f"the stay ended{how}", end)


def _report(report: Json, _: date | None) -> Iterator[str]:
    findings = [report.get("conclusion"), *map(named, report.get("conclusionCode", []))]
    name = assay(report) if named(report.get("code")) else "a report"
    early = " (preliminary)" * (report.get("status") in ("preliminary", "partial"))
    for finding in filter(None, findings):
        yield _dated(report, f"{name}{early} showed: {finding}")


def _imaging(study: Json, _: date | None) -> Iterator[str]:
    names = [*map(named, study.get("procedureCode", []))] or [study.get("description", "")]
    verb = "was due to undergo" if study.get("status") == "registered" else "underwent"
    for name in names:
        yield _dated(study, f"the patient {verb} {name_in({'code': {'text': name}})}")


def _order(order: Json, _: date | None) -> Iterator[str]:
    proposed = order.get("status") == "draft" or order.get("intent") in ("proposal", "plan")
    done = "not to be done" if order.get("doNotPerform") else "planned" if proposed else "ordered"
    yield sentence(f"{name_in(order)} was {done}{reasons(order)}", when(order, "authoredOn"))


def _device(device: Json, _: date | None) -> Iterator[str]:
    verbs = {
        "intended": "is due to get",
        **dict.fromkeys(("inactive", "completed", "stopped"), "had"),
    }
    verb = verbs.get(device.get("status", ""), "has")
    if "type" not in device and device.get("deviceName"):
        device = {"type": {"text": device["deviceName"][0]["name"]}}
    yield f"The patient {verb} a device: {name_in(device, 'type')}."


def _answers(holder: Json) -> Iterator[str]:
    for item in holder.get("item", []):
        answers, label = item.get("answer", []), item.get("text", "").strip().rstrip(":")
        said = [_answer(each) for each in answers]
        if answers and not (label and all(said)):
            raise UnreadError("whose questions or answers are not given in words")
        below = [line for part in (item, *answers) for line in _answers(part)]
        if said:
            yield f"{label}{'' if label.endswith('?') else ':'} {', '.join(said)}"
        # Each keeps its group's name, which may be "Family history".
        yield from (f"{label}: {line}" if label else line for line in below)


def _answer(answer: Json) -> str:
    if "valueBoolean" in answer:
        return "Yes" if answer["valueBoolean"] else "No"
    plain = answer.get("valueDecimal", answer.get("valueDate", ""))
    return answer.get("valueCoding", {}).get("display") or value(answer) or str(plain)


def _questionnaire(response: Json, _: date | None) -> Iterator[str]:
    date = when(response)
    yield from (f"{line} (answered {on(date)})" if date else line for line in _answers(response))


# For each type of resource, the document that its sentences go in, and what writes them.
RENDERERS: dict[str, tuple[str, Callable[[Json, date | None], Iterator[str]]]] = {
    "Condition": ("Conditions", _condition),
    "Observation": ("Observations", observations.sentences),
    "DiagnosticReport": ("Reports", _report),
    "MedicationRequest": ("Medications", medications.sentences),
    "MedicationStatement": ("Medications", medications.sentences),
    "MedicationAdministration": ("Medications", medications.sentences),
    "MedicationDispense": ("Medications", medications.sentences),
    "Procedure": ("Procedures", _procedure),
    "ImagingStudy": ("Procedures", _imaging),
    "ServiceRequest": ("Orders", _order),
    "AllergyIntolerance": ("Allergies", _allergy),
    "FamilyMemberHistory": ("Family history", _family),
    "Immunization": ("Immunizations", _immunization),
    "Device": ("Devices", _device),
    "DeviceUseStatement": ("Devices", _device),
    "QuestionnaireResponse": ("Questionnaires", _questionnaire),
    "Encounter": ("Encounters", _encounter),
    "DocumentReference": ("Reports", lambda *_: iter(())),
}
