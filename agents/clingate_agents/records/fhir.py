"""Sorts the resources of FHIR R4 Bundles and bulk exports into one record for each patient."""

import base64
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from email.message import Message
from html import unescape
from pathlib import Path
from typing import Any

from clingate_agents.records import sentences
from clingate_agents.records.datatypes import Json, codes, named, when
from clingate_agents.records.record import Document, Record, RecordError
from clingate_text.rows import whole

# These say nothing of the patient's health, or only repeat other resources.
_CLERICAL = re.compile(
    "Account|Appointment.*|AuditEvent|Binary|CareTeam|ChargeItem|Claim.*|Coverage.*|Endpoint"
    "|ExplanationOfBenefit|Goal|Group|Invoice|Location|Medication|MessageHeader|OperationOutcome"
    "|Organization|Practitioner.*|Provenance|RelatedPerson|Specimen|SupplyDelivery|Task"
)
_TAG = re.compile(r"<(/?[a-zA-Z!][^\s<>/]*)[^<>]*>")
_BLOCKS = re.compile(r"/?(br|p|div|li|tr|h\d|table)", re.IGNORECASE)


@dataclass
class _Entry:
    path: Path
    where: str
    resource: Json
    # What a reference can name from here: the Bundle's entries, by their full URLs.
    neighbours: dict[str, Json]
    # The Bundle's patient, if it has only one.
    patient: str | None


@dataclass
class _Chart:
    path: Path
    lines: defaultdict[str, set[tuple[str, str]]] = field(default_factory=lambda: defaultdict(set))
    notes: dict[tuple[str, date | None], Document] = field(default_factory=dict)
    unread: Counter[str] = field(default_factory=Counter)
    patient: Json | None = None

    def record(self, name: str) -> Record:
        sections = [
            Document(title, "\n".join(line for _, line in sorted(self.lines[title])))
            for title in dict.fromkeys(["Patient", *(t for t, _ in sentences.RENDERERS.values())])
            if self.lines[title]
        ]
        notes = sorted(self.notes.values(), key=lambda note: note.date or date.min)
        unread = [f"{what} ({count})" for what, count in self.unread.items()]
        if self.patient is None:
            unread.append("the Patient resource, which is not in these files")
        deceased = sentences.is_deceased(self.patient or {})
        return Record(name, (*sections, *notes), tuple(unread), deceased)


class Resources:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._named: dict[str, Json] = {}

    def add(self, path: Path, objects: Sequence[tuple[int, Json]]) -> None:
        for number, resource in objects:
            where = f"{path}, line {number}" if len(objects) > 1 else str(path)
            try:
                self._add(path, where, resource)
            except (AttributeError, KeyError, TypeError):
                raise _malformed(where) from None

    def records(self, as_of: date) -> Iterator[tuple[Path, Record]]:
        charts: dict[str, _Chart] = {}
        for entry in self._entries:
            try:
                if not _CLERICAL.fullmatch(entry.resource["resourceType"]):
                    self._file(entry, charts, as_of)
            except RecordError:
                raise
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
                raise _malformed(entry.where) from None
        return ((chart.path, chart.record(name)) for name, chart in charts.items())

    def _add(self, path: Path, where: str, top: Json) -> None:
        bundle = top["resourceType"] == "Bundle"
        entries: list[Json] = top.get("entry", []) if bundle else [{"resource": top}]
        neighbours = {
            e["fullUrl"]: e["resource"] for e in entries if {"fullUrl", "resource"} <= {*e}
        }
        patients = [e for e in entries if e.get("resource", {}).get("resourceType") == "Patient"]
        for each in patients:
            each["resource"].setdefault("id", _last(each.get("fullUrl", path.stem)))
        only = str(patients[0]["resource"]["id"]) if len(patients) == 1 else None
        for number, entry in enumerate(entries, 1):
            here = f"{where}, entry {number}" if bundle else where
            if not (resource := entry.get("resource")):
                continue
            if resource["resourceType"] == "Bundle":
                self._add(path, here, resource)
                continue
            name = f"{resource['resourceType']}/{resource.get('id')}"
            if "id" in resource:
                neighbours[name] = self._named[name] = resource
            self._entries.append(_Entry(path, here, resource, neighbours, only))

    def _resolve(self, entry: _Entry, reference: str) -> Json:
        for inner in entry.resource.get("contained", []):
            if reference == f"#{inner.get('id')}":
                return dict(inner)
        name = "/".join(reference.partition("/_history")[0].split("/")[-2:])
        near = entry.neighbours.get(reference) or entry.neighbours.get(name)
        return near or self._named.get(name, {})

    def _owner(self, entry: _Entry) -> str | None:
        resource = entry.resource
        if resource["resourceType"] == "Patient":
            return str(resource["id"])
        subject = resource.get("subject") or resource.get("patient") or {}
        reference = subject.get("reference", "")
        if target := self._resolve(entry, reference):
            return str(target["id"]) if target["resourceType"] == "Patient" else None
        if "Patient/" in reference:
            return _last(reference)
        if reference.startswith(("Group/", "Device/", "Location/")):
            return None
        if entry.patient or resource["resourceType"] not in sentences.RENDERERS.keys() - {"Device"}:
            return entry.patient
        raise RecordError(
            f"{entry.where}: the {resource['resourceType']} names no Patient. "
            'Give it a subject whose reference is "Patient/ID".'
        )

    def _file(self, entry: _Entry, charts: dict[str, _Chart], as_of: date) -> None:
        resource, kind = entry.resource, entry.resource["resourceType"]
        states = {resource.get("status"), resource.get("docStatus")}
        if "entered-in-error" in states | codes(resource.get("verificationStatus")):
            return
        if (owner := self._owner(entry)) is None:
            return
        chart = charts.setdefault(owner, _Chart(entry.path))
        if kind == "Patient":
            if chart.patient not in (None, resource):
                raise RecordError(f"{entry.where}: another Patient has the same id. Change one.")
            chart.patient = resource
            chart.lines["Patient"].update(sentences.patient(resource, as_of))
        elif kind in sentences.RENDERERS:
            title, render = sentences.RENDERERS[kind]
            if drug := resource.get("medicationReference"):
                found = self._resolve(entry, drug.get("reference", "")).get("code") or drug
                resource = resource | {"medicationCodeableConcept": found}
            day = when(resource)
            lines = [*render(resource), *sentences.comments(resource)]
            chart.lines[title].update((day, whole(" ".join(line.split()))) for line in lines)
            attached = [part["attachment"] for part in resource.get("content", [])]
            self._attach(entry, chart, [*attached, *resource.get("presentedForm", [])])
        elif narrative := _plain(resource.get("text", {}).get("div", "")):
            _note(chart, kind, narrative, resource)
        else:
            chart.unread[f"{kind} resources"] += 1

    def _attach(self, entry: _Entry, chart: _Chart, attachments: Sequence[Json]) -> None:
        resource = entry.resource
        texts = [self._text(entry, attachment) for attachment in attachments]
        for text in filter(None, texts):
            name = named(resource.get("type") or resource.get("code"), "Note")
            _note(chart, name, text, resource)
        # A document's attachments are the same content in other formats.
        if texts and not any(texts):
            chart.unread["attachments that are not text, or are held elsewhere"] += 1

    def _text(self, entry: _Entry, attachment: Json) -> str:
        if "data" not in attachment:
            attachment = attachment | self._resolve(entry, attachment.get("url", ""))
        header = Message()
        header["content-type"] = attachment.get("contentType", "text/plain")
        form = header.get_content_subtype()
        if form not in ("plain", "markdown", "html", "xhtml+xml"):
            return ""
        try:
            data = base64.b64decode(attachment.get("data", ""))
            text = data.decode(header.get_content_charset("utf-8"))
        except (LookupError, ValueError):
            return ""
        return _plain(text) if "html" in form else text.strip()


def _note(chart: _Chart, name: str, text: str, resource: Json) -> None:
    day = when(resource.get("context", {})) if "content" in resource else ""
    day = day or when(resource)
    written = date.fromisoformat(day) if len(day) == len("YYYY-MM-DD") else None
    chart.notes.setdefault((text, written), Document(name, text, written))


def _plain(html: str) -> str:
    def gap(tag: re.Match[str]) -> str:
        return "\n" if _BLOCKS.fullmatch(tag[1]) else " "

    lines = (" ".join(line.split()) for line in unescape(_TAG.sub(gap, html)).splitlines())
    return whole("\n".join(filter(None, lines)))


def _last(reference: Any) -> str:
    return str(re.split("[/:]", reference.partition("/_history")[0])[-1])


def _malformed(where: str) -> RecordError:
    return RecordError(
        f"{where} is not a valid FHIR R4 resource: a field has the wrong type, or a date is not "
        "YYYY-MM-DD. A FHIR validator will name the field."
    )
