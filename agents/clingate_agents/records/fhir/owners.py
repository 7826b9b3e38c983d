"""Says which patient a resource is about. Where that is in doubt, it is nobody's."""

import re
from collections import defaultdict
from contextlib import suppress
from urllib.parse import unquote

from clingate_agents.records.fhir.datatypes import Json
from clingate_agents.records.fhir.resources import MALFORMED, Bundle, Entry, Resources

_PATIENT = re.compile(r"(?:.*/)?Patient/([^/?]+)(?:/_history/.*)?")
_SEARCH = re.compile(r"Patient\?identifier=([^|&]*)\|([^&]+)")
_THINGS = ("Group", "Device", "Location", "Practitioner", "Organization", "Substance")

# The owner of what is about a group, a device or a place.
NO_PATIENT = ""


class Owners:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._ids: dict[Entry, str] = {}
        self._by_identifier: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._replaced_by: dict[str, str] = {}
        self._patients: defaultdict[Bundle, list[Entry]] = defaultdict(list)
        patients = [entry for entry in resources.entries() if entry.kind == "Patient"]
        # A malformed Patient is reported when it is read.
        for entry in sorted(patients, key=lambda each: each.container is not None):
            self._patients[entry.bundle].append(entry)
            self._ids[entry] = self._id(entry)
            with suppress(*MALFORMED):
                self._identify(entry)
        self._given = set(self._ids.values())
        for entry in patients:
            with suppress(*MALFORMED):
                self._link(entry)

    def of(self, entry: Entry) -> str | None:
        if entry.kind == "Patient":
            return self._survivor(self._ids[entry])
        if subject := subject_of(entry.resource):
            found = self._named(entry, subject)
            return found and self._survivor(found)
        if entry.container:
            return self.of(entry.container)
        visit = entry.resource.get("encounter", {}).get("reference", "")
        if (found_visit := self._resources.resolve(entry, visit)) and subject_of(
            found_visit.resource
        ):
            return self.of(found_visit)
        patients = self.within(entry.bundle)
        return patients[0] if len(patients) == 1 else None

    def within(self, bundle: Bundle) -> list[str]:
        return list(dict.fromkeys(self._survivor(self._ids[e]) for e in self._patients[bundle]))

    def is_replaced(self, patient: Entry) -> bool:
        own = self._ids[patient]
        return self._survivor(own) != own and self._survivor(own) in self._given

    def _id(self, entry: Entry) -> str:
        if entry.container:
            # A contained resource's id means nothing outside its container.
            return f"{entry.path.stem}#{len(self._ids) + 1}"
        if name := entry.resource.get("id") or re.split("[/:]", entry.url)[-1]:
            return str(name)
        stem = entry.path.stem
        return f"{stem}#{len(self._ids) + 1}" if stem in self._ids.values() else stem

    def _identify(self, entry: Entry) -> None:
        keys = [_key(each) for each in entry.resource.get("identifier", []) if each.get("value")]
        known = {name for key in keys if key[0] for name in self._by_identifier[key]}
        if entry.container and len(known) == 1:
            self._ids[entry] = known.pop()
        for key in keys:
            self._by_identifier[key].add(self._ids[entry])

    def _link(self, entry: Entry) -> None:
        for link in entry.resource.get("link", []):
            own, other = self._ids[entry], self._named(entry, link["other"])
            if other and link["type"] in ("replaced-by", "replaces"):
                old, new = (own, other) if link["type"] == "replaced-by" else (other, own)
                if self._survivor(new) != self._survivor(old):
                    self._replaced_by[self._survivor(old)] = self._survivor(new)

    def _survivor(self, name: str) -> str:
        while name in self._replaced_by:
            name = self._replaced_by[name]
        return name

    def _named(self, entry: Entry, subject: Json) -> str | None:
        reference = subject.get("reference", "")
        if target := self._resources.resolve(entry, reference):
            return self._ids.get(target, NO_PATIENT)
        if local := _PATIENT.fullmatch(reference):
            # If that id is here and did not resolve, it is another server's patient.
            return None if local[1] in self._given else local[1]
        if subject.get("type", reference.partition("/")[0]) in _THINGS:
            return NO_PATIENT
        search = _SEARCH.fullmatch(unquote(reference))
        key = (search[1], search[2]) if search else _key(subject.get("identifier", {}))
        found = set(map(self._survivor, self._by_identifier.get(key, ())))
        return found.pop() if len(found) == 1 else None


def subject_of(resource: Json) -> Json:
    given = resource.get("subject") or resource.get("patient") or resource.get("individual") or {}
    return dict(given[0] if isinstance(given, list) and len(given) == 1 else given)


def _key(identifier: Json) -> tuple[str, str]:
    return identifier.get("system", ""), identifier.get("value", "")
