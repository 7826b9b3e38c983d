"""Collects the resources of Bundles and bulk files, and follows the references between them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from clingate_agents.records.fhir.datatypes import Json, instant
from clingate_agents.records.record import RecordError

# What a field of the wrong type raises.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(eq=False)
class Bundle:
    """A resource that stands alone has one to itself, with no `header`."""

    header: Json
    entries: list["Entry"] = field(default_factory=list)
    # By full URL, and by type and id.
    named: dict[str, "Entry"] = field(default_factory=dict)

    def links(self, *relations: str) -> set[str]:
        links = self.header.get("link", [])
        return {link.get("url", "") for link in links if link.get("relation") in relations}


@dataclass(eq=False)
class Entry:
    path: Path
    where: str
    resource: Json
    bundle: Bundle
    url: str = ""
    container: "Entry | None" = None
    # By their ids, behind a "#".
    contained: dict[str, "Entry"] = field(default_factory=dict)
    # Whether it is the Bundle's own result, and not one that was included beside a result.
    matches: bool = True

    @property
    def kind(self) -> str:
        return str(self.resource["resourceType"])

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.resource['id']}" if "id" in self.resource else ""

    def malformed(self) -> RecordError:
        return _malformed(self.where)


class Resources:
    """`report` is told of each resource that is not valid."""

    def __init__(self, report: Callable[[RecordError], object]) -> None:
        self.report = report
        self.bundles: list[Bundle] = []
        # Whether something that could be any patient's was not read.
        self.damaged = False
        self._named: dict[str, Entry | None] = {}

    def add(self, path: Path, objects: Sequence[tuple[int, Json]]) -> None:
        for number, resource in objects:
            where = f"{path}, line {number}" if len(objects) > 1 else str(path)
            try:
                self._add(path, where, resource)
            except MALFORMED:
                self.damaged = True
                self.report(_malformed(where))

    def entries(self) -> Iterator[Entry]:
        for bundle in self.bundles:
            for entry in bundle.entries:
                yield from (entry, *entry.contained.values())

    def resolve(self, entry: Entry, reference: str) -> Entry | None:
        if reference.startswith("#"):
            outer = entry.container or entry
            return outer if reference == "#" else outer.contained.get(reference)
        url = reference.partition("/_history")[0]
        near, far = entry.bundle.named, self._named
        name = "/".join(url.split("/")[-2:])
        base = entry.url.removesuffix(entry.name) if entry.name else ""
        found = near.get(url) if ":" in url else near.get(base + url)
        found = found or far.get(url if ":" in url else "") or near.get(name) or far.get(name)
        # The same id on another server is another resource.
        if found and url.startswith("http") and found.url.startswith("http") and found.url != url:
            return None
        return found

    def unfinished(self) -> set[Bundle]:
        """The pages of searches whose other pages were not given."""
        searches: defaultdict[Hashable, list[Bundle]] = defaultdict(list)
        given = {url for bundle in self.bundles for url in bundle.links("self")}
        followed = {url for bundle in self.bundles for url in bundle.links("next")}
        for bundle in self.bundles:
            if bundle.header.get("type") == "searchset" or bundle.links("next"):
                searches[bundle.header.get("total")].append(bundle)
        short = set()
        for total, pages in searches.items():
            found = {e.name or e for page in pages for e in page.entries if e.matches}
            # A page that does not name itself is known only by the count.
            counted = len(pages) > 1 and total == len(found)
            for page in pages:
                first_missing = page.links("previous", "prev") and not page.links("self") & followed
                alone = not page.links("next") and not page.links("self") & followed
                few = alone and isinstance(total, int) and total > len(page.header.get("entry", []))
                if (page.links("next") - given or first_missing or few) and not counted:
                    short.add(page)
        return short

    def _add(self, path: Path, where: str, top: Json) -> None:
        bundled = top["resourceType"] == "Bundle"
        bundle = Bundle(top if bundled else {})
        hash((top.get("total"), *bundle.links("self", "next", "previous", "prev")))
        entries, deleted = [], set()
        items: list[Json] = top.get("entry", []) if bundled else [{"resource": top}]
        for number, item in enumerate(items, 1):
            here = f"{where}, entry {number}" if bundled else where
            if item.get("request", {}).get("method") == "DELETE":
                deleted.add("/".join(item["request"]["url"].split("/_history")[0].split("/")[-2:]))
            elif (resource := item.get("resource")) and resource["resourceType"] == "Bundle":
                self._add(path, here, resource)
            elif resource:
                url = item.get("fullUrl", "").partition("/_history")[0]
                entry = Entry(path, here, resource, bundle, url)
                entry.matches = item.get("search", {}).get("mode", "match") == "match"
                entry.contained = {
                    f"#{inner.get('id', at)}": Entry(path, here, inner, bundle, container=entry)
                    for at, inner in enumerate(resource.get("contained", []))
                    if inner["resourceType"]
                }
                if entry.name not in deleted:
                    entries.append(entry)
        if top.get("type") == "history":  # which lists the newest first
            entries = [*{each.name or each: each for each in reversed(entries)}.values()][::-1]
        bundle.entries = newest(entries)
        for entry in bundle.entries:
            for name in filter(None, (entry.url, entry.name)):
                bundle.named[name] = entry
                # A name that two files use for different things names neither from a third.
                known = self._named.setdefault(name, entry)
                if known and known.resource != entry.resource and entry.kind != "Patient":
                    self._named[name] = None
        self.bundles.append(bundle)


def newest(entries: Sequence[Entry]) -> list[Entry]:
    """Less those that have a later version among them."""
    latest: dict[str, tuple[int, float]] = {}
    for entry in entries:
        if entry.name and not entry.container:
            latest[entry.name] = max(latest.get(entry.name, (0, 0)), _version(entry))
    return [e for e in entries if e.container or not e.name or _version(e) == latest[e.name]]


def _version(entry: Entry) -> tuple[int, float]:
    meta = entry.resource.get("meta", {})
    number, changed = str(meta.get("versionId", "")), instant(meta.get("lastUpdated"))
    return int(number) if number.isdecimal() else 0, max(changed.timestamp(), 0) if changed else 0


def _malformed(where: str) -> RecordError:
    return RecordError(
        f"{where} is not a valid FHIR R4 resource: a field has the wrong type, or a date is not "
        "YYYY-MM-DD. A FHIR validator will name the field."
    )
