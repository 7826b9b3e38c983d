"""Files each of one patient's resources as read, unread or left out."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

from clingate_agents.records.fhir import narratives, observations
from clingate_agents.records.fhir.datatypes import (
    Json,
    UnreadError,
    codes,
    day,
    instant,
    is_spelled,
    moment,
    named,
    time_of,
    when,
)
from clingate_agents.records.fhir.owners import Owners
from clingate_agents.records.fhir.resources import MALFORMED, Entry, Resources, newest
from clingate_agents.records.fhir.sentences import RENDERERS, comments
from clingate_agents.records.person import Person, is_after
from clingate_agents.records.record import Document, Record, RecordError
from clingate_text.rows import whole

_VOID = {"entered-in-error", "cancelled", "superseded", "revoked"}
# An observation with one of these as its focus is still about the patient.
_PARTS = ("Condition", "Procedure", "BodyStructure", "Encounter", "Specimen")
_SECTIONS = [*dict.fromkeys(title for title, _ in RENDERERS.values()), "Death certificate"]


@dataclass
class Chart:
    path: Path
    entries: list[Entry] = field(default_factory=list)
    # Each section's sentences, with the time by which they are put in order.
    lines: defaultdict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    notes: dict[tuple[str, date | None], Document] = field(default_factory=dict)
    unread: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    person: Person | None = None
    incomplete: bool = False

    def record(self, name: str, as_of: date | None) -> Record:
        person = self.person or Person()
        texts = {"Patient": list(person.sentences(as_of))}
        texts |= {t: sorted(self.lines[t], key=self.lines[t].__getitem__) for t in _SECTIONS}
        sections = [Document(title, "\n".join(lines)) for title, lines in texts.items() if lines]
        notes = sorted(self.notes.values(), key=lambda note: note.date or date.min)
        unread = _counted(self.unread)
        if self.person is None:
            unread += ("the Patient resource, which is not in these files",)
        if self.incomplete:
            unread += ("the rest of the chart, which is incomplete: a page or a part is missing",)
        deceased, left_out = person.is_deceased(as_of), _counted(self.left_out)
        return Record(name, (*sections, *notes), unread, deceased, self.incomplete, left_out)


@dataclass
class Filer:
    resources: Resources
    owners: Owners
    chart: Chart
    as_of: date | None
    _replaced: set[Entry | None] = field(default_factory=set)
    _results: list[observations.Result] = field(default_factory=list)

    def file_all(self) -> None:
        entries = self.chart.entries
        self._check_one_person([entry for entry in entries if entry.kind == "Patient"])
        for step in (self._note_replaced, self._file):
            for entry in newest(entries):
                try:
                    step(entry)
                except UnreadError as gap:
                    self.chart.unread[f"{entry.kind} resources {gap}"] += 1
                except MALFORMED:
                    if step == self._file:
                        self.resources.report(entry.malformed())
                        self.chart.unread[f"{entry.kind} resources that are not valid"] += 1
        died = max((observations.died(each.resource) for each in self._results), default="")
        if died and self.chart.person and not self.chart.person.died:
            self.chart.person = replace(self.chart.person, died=died, deceased=True)
        for result, line in observations.timed(self._results):
            title = (
                "Death certificate" if observations.certifies(result.resource) else "Observations"
            )
            self._say(title, line, result.order)

    def _check_one_person(self, patients: list[Entry]) -> None:
        """Two files may both call their patient "1"."""
        seen: dict[str, Json] = {}
        for entry in newest(patients) if len({e.bundle for e in patients}) == 1 else patients:
            one, other = entry.resource, seen.setdefault(entry.name, entry.resource)
            keys = ["gender", "birthDate"] + ["identifier", "name"] * ("meta" not in one)
            if not entry.container and any(one.get(key) != other.get(key) for key in keys):
                raise RecordError(f"{entry.where}: another Patient has the same id. Change one.")

    def _note_replaced(self, entry: Entry) -> None:
        resource = entry.resource
        if self._is_void(entry) or is_after(when(resource), self.as_of):
            return
        for relation in resource.get("relatesTo", []):
            if relation["code"] == "replaces":
                target = relation.get("target") or relation.get("targetReference", {})
                self._replaced.add(self._resolve(entry, target))

    def _is_void(self, entry: Entry) -> bool:
        resource = entry.resource
        states = {resource.get("status"), resource.get("docStatus")}
        if (states | codes(resource.get("verificationStatus"))) & _VOID:
            return True
        return bool(entry.container and self._is_void(entry.container))

    def _file(self, entry: Entry) -> None:
        resource, kind, chart = entry.resource, entry.kind, self.chart
        if self._is_void(entry) or entry in self._replaced:
            chart.left_out["resources that were cancelled, replaced or entered in error"] += 1
        elif _is_modified(resource) or (entry.container and _is_modified(entry.container.resource)):
            raise UnreadError("whose meaning a modifierExtension changes")
        elif kind == "Patient":
            if not self.owners.is_replaced(entry) and not (entry.container and chart.person):
                died = day(resource.get("deceasedDateTime"))
                deceased = bool(died or resource.get("deceasedBoolean"))
                born = day(resource.get("birthDate"))
                chart.person = Person(str(resource.get("gender", "")), born, died, deceased)
        elif kind == "Goal":
            chart.left_out["goals"] += 1
        elif is_after(_began(entry), self.as_of):
            chart.left_out[f"resources dated after {self.as_of}"] += 1
        elif kind == "Observation" and not all(
            self._is_own(entry, f) for f in resource.get("focus", [])
        ):
            raise UnreadError("whose focus is someone or something else, such as a fetus")
        else:
            self._read(entry)

    def _is_own(self, entry: Entry, focus: Json) -> bool:
        found = self._resolve(entry, focus)
        kind = found.kind if found else focus.get("reference", "").partition("/")[0]
        if kind == "Patient":
            return bool(found and self.owners.of(found) == self.owners.of(entry))
        return kind in _PARTS

    def _read(self, entry: Entry) -> None:
        resource, chart = self._filled(entry), self.chart
        documents, unread = narratives.of(resource, lambda url: self._binary(entry, url))
        for document in documents:
            chart.notes.setdefault((document.text, document.date), document)
        chart.unread.update(unread)
        if entry.kind not in RENDERERS:
            # A Composition with no narrative only lists other resources.
            if not (documents or unread or entry.kind == "Composition"):
                chart.unread[f"{entry.kind} resources"] += 1
            return
        (title, render), order = RENDERERS[entry.kind], _order(resource)
        for line in comments(resource, self.as_of):
            self._say(title, line, order)
        for part in (*resource.get("result", []), *resource.get("hasMember", [])):
            if not self._resolve(entry, part):
                chart.unread["results that a report names and these files do not hold"] += 1
        try:
            lines = list(render(resource, self.as_of))
        except UnreadError:
            if documents:  # its narrative says it
                return
            raise
        if entry.kind == "Observation":
            self._results.append(observations.Result(resource, instant(time_of(resource)), order))
        else:
            for line in lines:
                self._say(title, line, order)
        if any(re.search(r"\bcode \S+ of ", line) for line in lines):
            chart.unread["codes that have no name"] += 1

    def _say(self, title: str, line: str, order: float) -> None:
        self.chart.lines[title].setdefault(whole(" ".join(line.split())), order)

    def _filled(self, entry: Entry) -> Json:
        """The resource, with the names of what it only refers to."""
        resource = dict(entry.resource)
        if entry.container and not when(resource) and entry.kind == "Observation":
            resource["effectiveDateTime"] = when(entry.container.resource)
        for field_name, filled in (
            ("medicationReference", "medicationCodeableConcept"),
            ("device", "type"),
        ):
            if isinstance(reference := resource.get(field_name), dict):
                resource[filled] = {"text": self._name(entry, reference)}
        resource["reasonReference"] = [
            {"text": self._name(entry, each)} for each in resource.get("reasonReference", [])
        ]
        return narratives.named_by_narrative(resource)

    def _name(self, entry: Entry, reference: Json) -> str:
        found = self._resolve(entry, reference)
        if not found or self._is_void(found) or _is_modified(found.resource):
            return "" if found else named(reference)
        target = found.resource
        if (
            codes(target.get("verificationStatus")) - {"", "confirmed"}
            and found.kind == "Condition"
        ):
            return ""
        concept = target.get("code") or target.get("type")
        parts = [
            named(each.get("itemCodeableConcept"))
            or named(self._target(found, each.get("itemReference", {})).get("code"))
            or named(each.get("itemReference"))
            for each in target.get("ingredient", [])
            if each.get("isActive", True)
        ]
        parts += [each.get("name", "") for each in target.get("deviceName", [])[:1]]
        spelled = named(concept) if is_spelled(concept) else " and ".join(filter(None, parts))
        return spelled or named(reference) or named(concept)

    def _resolve(self, entry: Entry, reference: Json) -> Entry | None:
        return self.resources.resolve(entry, reference.get("reference", ""))

    def _target(self, entry: Entry, reference: Json) -> Json:
        return found.resource if (found := self._resolve(entry, reference)) else {}

    def _binary(self, entry: Entry, url: str) -> Json:
        return self._target(entry, {"reference": url})


def _order(resource: Json) -> float:
    certifies = resource["resourceType"] == "Observation" and observations.certifies(resource)
    return observations.place(resource) if certifies else moment(resource)


def _began(entry: Entry) -> str:
    """Empty if it is told in words, since the day on which it was recorded says nothing of that."""
    told = any(
        re.fullmatch("(onset|performed|occurrence)(String|Age|Range)", k) for k in entry.resource
    )
    return "" if told else narratives.written(entry.resource)


def _is_modified(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_modified, value))
    if not isinstance(value, dict):
        return False
    return bool(value.get("modifierExtension") or value.get("implicitRules")) or any(
        _is_modified(inner) for key, inner in value.items() if key != "contained"
    )


def _counted(counts: Counter[str]) -> tuple[str, ...]:
    return tuple(f"{what} ({count})" for what, count in counts.items())
