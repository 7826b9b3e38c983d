"""FHIR's data types, in words."""

import math
import re
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

# SNOMED CT ends a name with its place in the hierarchy.
_HIERARCHY = re.compile(
    r" \((disorder|finding|procedure|situation|substance|organism|product|event|person"
    r"|regime/therapy|physical object|observable entity|morphologic abnormality"
    r"|qualifier value|body structure|record artifact|environment)\)$"
)
# LOINC's "[Mass/volume] in Blood" would stand between a test and its value. Urine is kept.
_PROPERTY = re.compile(r" ?\[[^\[\]]*\]| in (Serum|Plasma|Blood)\b.*|/Hemoglobin\.total")
_UCUM = {"mm[Hg]": "mmHg", "Cel": "°C", "[degF]": "°F", "10*3/uL": "x10^3/uL", "1": ""}
_UCUM |= {"10*6/uL": "x10^6/uL", "10*9/L": "x10^9/L", "a": "years", "[lb_av]": "lb"}
_TIMES = ("effective", "onset", "performed", "occurrence", "period", "authoredOn", "started")
_RECORDED = ("date", "recordedDate", "dateAsserted", "issued", "created")
_DAY = re.compile(r"\d{4}(-\d\d(-\d\d)?)?")


def codes(concept: Json | None) -> set[str]:
    concept = concept or {}
    found = {coding.get("code", "") for coding in concept.get("coding", [])}
    return found or {concept.get("text", "").lower()}


def named(concept: Json | None, otherwise: str = "") -> str:
    """A CodeableConcept or a Reference, by its text, its display or, at worst, its code."""
    concept = concept or {}
    codings = concept.get("coding", [])
    names = [concept.get("text"), concept.get("display"), *(c.get("display") for c in codings)]
    names += [f"code {c['code']} of {c.get('system', 'no system')}" for c in codings if "code" in c]
    return _HIERARCHY.sub("", next(filter(None, names), otherwise))


def assay(concept: Json | None) -> str:
    return _PROPERTY.sub("", named(concept, "an unnamed test"))


def within(name: str) -> str:
    """The name as it is written inside a sentence. Abbreviations keep their capitals."""
    first = name.split(" ", 1)[0]
    return name[:1].lower() + name[1:] if first[1:].islower() else name


def day(value: Any) -> str:
    """A dateTime or a Period's start, in its own time zone. It may be only a year or a month."""
    text = value.get("start") or value.get("end") if isinstance(value, dict) else value
    found = (text or "").partition("T")[0]
    if found and not _DAY.fullmatch(found):
        raise ValueError("not a FHIR date")
    return found


def when(resource: Json, *fields: str) -> str:
    """The day that a resource is about or, failing that, the day on which it was recorded."""
    for name in fields or (*_TIMES, *_RECORDED):
        for kind in ("", "DateTime", "Period", "Instant"):
            if found := day(resource.get(name + kind)):
                return found
    return ""


def on(date: str) -> str:
    return f"{'on' if len(date) == len('YYYY-MM-DD') else 'in'} {date}"


def quantity(amount: Json) -> str:
    if "value" not in amount:
        return ""
    unit = amount.get("unit") or amount.get("code") or ""
    unit = re.sub(r"^\{\w+\}$|[{}]", "", _UCUM.get(unit, unit)).replace("_", " ")
    if not math.isfinite(size := float(amount["value"])):
        raise ValueError("not a FHIR decimal")
    number = f"{size:f}".rstrip("0").rstrip(".")
    return f"{amount.get('comparator', '')} {number} {unit}".strip()


def value(holder: Json) -> str:
    """An observation's value[x], or nothing."""
    if "valueQuantity" in holder:
        return quantity(holder["valueQuantity"])
    if "valueCodeableConcept" in holder:
        return within(named(holder["valueCodeableConcept"]))
    if "valueBoolean" in holder:
        return "present" if holder["valueBoolean"] else "absent"
    for kind, ends, joint in (
        ("valueRange", ("low", "high"), " to "),
        ("valueRatio", ("numerator", "denominator"), ":"),
    ):
        if kind in holder:
            return joint.join(quantity(holder[kind].get(end, {})) or "?" for end in ends)
    plain = (holder.get(f"value{kind}") for kind in ("String", "Integer", "Time"))
    return next((str(each) for each in plain if each is not None), when(holder, "value"))
