"""Sorts resources into one chart for each patient."""

import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from clingate_agents.records.fhir.filing import Chart, Filer
from clingate_agents.records.fhir.owners import NO_PATIENT, Owners, subject_of
from clingate_agents.records.fhir.resources import MALFORMED, Entry, Resources
from clingate_agents.records.fhir.sentences import RENDERERS
from clingate_agents.records.record import Record, RecordError

# These say nothing of the patient's health, or only repeat other resources.
_CLERICAL = re.compile(
    "Account|Appointment.*|AuditEvent|Binary|CareTeam|ChargeItem|Claim.*|Coverage.*|Endpoint"
    "|ExplanationOfBenefit|Group|Invoice|Location|Medication|MessageHeader|OperationOutcome"
    "|Organization|Practitioner.*|Provenance|Questionnaire|RelatedPerson|Specimen|Substance"
    "|SupplyDelivery|Task|.*Definition|CodeSystem|ValueSet|Schedule|Slot|Person"
)


def records_of(resources: Resources, as_of: date | None) -> Iterator[tuple[Path, Record]]:
    """Events after `as_of` are left out."""
    owners = Owners(resources)
    for name, chart in _sorted(resources, owners).items():
        Filer(resources, owners, chart, as_of).file_all()
        yield chart.path, chart.record(name, as_of)


def _sorted(resources: Resources, owners: Owners) -> dict[str, Chart]:
    charts: dict[str, Chart] = {}
    short, strays = resources.unfinished(), []
    for entry in resources.entries():
        try:
            if entry.kind == "OperationOutcome" and entry.bundle.header:
                if any(i["severity"] in ("error", "fatal") for i in entry.resource["issue"]):
                    short.add(entry.bundle)
            elif _CLERICAL.fullmatch(entry.kind) or _is_equipment(entry):
                continue
            elif (owner := owners.of(entry)) is None:
                strays.append(entry)
            elif owner != NO_PATIENT:
                charts.setdefault(owner, Chart(entry.path)).entries.append(entry)
        except MALFORMED:
            resources.damaged = True
            resources.report(entry.malformed())
    for entry in strays:
        for name in (near := owners.within(entry.bundle)):
            charts[name].unread[f"{entry.kind} resources whose patient is not known"] += 1
        if not near and (entry.kind in RENDERERS or subject_of(entry.resource)):
            resources.report(
                RecordError(
                    f"{entry.where}: the {entry.kind} names no Patient. "
                    'Give it a subject whose reference is "Patient/ID".'
                )
            )
    # The next page of a search for several patients may be about any of them.
    anyone = any(len(owners.within(bundle)) > 1 for bundle in short)
    for chart in charts.values():
        chart.incomplete = anyone or any(entry.bundle in short for entry in chart.entries)
        if resources.damaged:
            chart.unread["damaged resources, which may be this patient's"] += 1
    return charts


def _is_equipment(entry: Entry) -> bool:
    return entry.kind == "Device" and "patient" not in entry.resource
