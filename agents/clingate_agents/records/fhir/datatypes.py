"""FHIR's data types, in words."""

import math
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, TypeAlias

from clingate_agents.records.person import on, span

Json: TypeAlias = dict[str, Any]

# SNOMED CT ends a name with its place in the hierarchy.
_HIERARCHY = re.compile(
    r" \((disorder|finding|procedure|situation|substance|organism|product|event|person"
    r"|regime/therapy|physical object|observable entity|morphologic abnormality"
    r"|qualifier value|body structure|record artifact|environment)\)$"
)
# LOINC's "[Mass/volume] in Blood" would stand between a test and its value. Urine is kept.
_PROPERTY = re.compile(r" ?\[[^\[\]]*\]| in (Serum|Plasma|Blood)\b.*|/Hemoglobin\.total| ?--.*")
_UCUM = {"mm[Hg]": "mmHg", "Cel": "°C", "[degF]": "°F", "10*3/uL": "x10^3/uL", "1": ""}
_UCUM |= {"10*6/uL": "x10^6/uL", "10*9/L": "x10^9/L", "a": "years", "[lb_av]": "lb"}
_TIMES = (
    *("effective", "onset", "performed", "occurrence", "timing", "period", "started"),
    *("whenHandedOver", "authoredOn", "authored", "whenPrepared"),
)
_RECORDED = ("date", "recordedDate", "recordedOn", "dateAsserted", "issued", "created")
_FORMS = ("", "DateTime", "Period", "Instant")
_EPOCH = datetime(1970, 1, 1).toordinal()
_DAY = re.compile(r"\d{4}(-\d\d(-\d\d)?)?")


class UnreadError(Exception):
    """A valid resource cannot be put into words. The message follows "Condition resources"."""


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


def is_spelled(concept: Json | None) -> bool:
    """Whether it has words, and not only a code."""
    concept = concept or {}
    return bool(concept.get("text") or any(c.get("display") for c in concept.get("coding", [])))


def name_in(resource: Json, field: str = "code") -> str:
    if not (name := named(resource.get(field))):
        raise UnreadError("that do not say what they are about")
    return within(name)


def assay(resource: Json) -> str:
    """After "--", LOINC says when the sample was taken, which changes what its value means."""
    name = name_in(resource)
    displays = [name, *(each.get("display", "") for each in resource["code"].get("coding", []))]
    timing = next((each.partition("--")[2].strip() for each in displays if "--" in each), "")
    name = _PROPERTY.sub("", name)
    if timing == "fasting":
        return name if timing in name.lower() else f"fasting {name}"
    return f"{name} {timing}" if timing.lower() not in name.lower() else name


def within(name: str) -> str:
    """The name as it is written inside a sentence. Abbreviations keep their capitals."""
    first = name.split(" ", 1)[0]
    return name[:1].lower() + name[1:] if first[1:].islower() else name


def day(value: Any) -> str:
    """A dateTime or a Period's start, in its own time zone. It may be only a year or a month."""
    text = value.get("start") or value.get("end") if isinstance(value, dict) else value
    found = (text or "").partition("T")[0]
    if found and not (_DAY.fullmatch(found) and span(found)):
        raise ValueError("not a FHIR date")
    return found


def instant(value: Any) -> datetime | None:
    """Only if it has a time of day."""
    if not isinstance(value, str) or "T" not in value:
        return None
    found = datetime.fromisoformat(value.replace(":60", ":59"))  # FHIR allows a leap second
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def time_of(resource: Json, *fields: str) -> Any:
    """The dateTime or Period that a resource is about or, failing that, when it was recorded."""
    given = (resource.get(name + form) for name in fields or _TIMES + _RECORDED for form in _FORMS)
    return next((each for each in given if day(each)), None)


def when(resource: Json, *fields: str) -> str:
    return day(time_of(resource, *fields))


def moment(resource: Json) -> float:
    """A number that puts resources in order, the undated first."""
    given = time_of(resource)
    if exact := instant(given.get("start") if isinstance(given, dict) else given):
        return exact.timestamp()
    return (span(day(given))[0].toordinal() - _EPOCH) * 86400 if given else -math.inf


def period(resource: Json, *fields: str) -> tuple[str, str]:
    """Its first and last days. Either may be empty."""
    given = time_of(resource, *fields)
    if isinstance(given, dict):
        return day(given.get("start")), day(given.get("end"))
    return day(given), ""


def told(resource: Json, field: str) -> str:
    """A time that is given in words or as an age, such as "at the age of 30 years"."""
    if age := quantity(resource.get(f"{field}Age", {})):
        return f"at the age of {age}"
    if ages := resource.get(f"{field}Range"):
        return f"at the age of {value({'valueRange': ages})}"
    words = " ".join(resource.get(f"{field}String", "").split())
    return on(words) if _DAY.fullmatch(words) else words and within(words)


def sentence(clause: str, date: str = "", clock: str = "") -> str:
    text = f"{on(date)}{f' at {clock}' if clock else ''}, {clause}" if date else clause
    # eGFR is not EGFR.
    first = text[0] if text[1:2].isupper() else text[0].upper()
    return f"{first}{text[1:].rstrip('.')}."


def reasons(resource: Json) -> str:
    given = [*resource.get("reasonCode", []), *resource.get("reasonReference", [])]
    names = [within(name) for name in map(named, given) if name]
    return f" for {' and '.join(dict.fromkeys(names))}" if names else ""


def quantity(amount: Json) -> str:
    if "value" not in amount:
        return ""
    unit = amount.get("unit") or amount.get("code") or ""
    unit = re.sub(r"^\{\w+\}$|[{}]", "", _UCUM.get(unit, unit)).replace("_", " ")
    if not math.isfinite(size := float(amount["value"])):
        raise ValueError("not a FHIR decimal")
    number = f"{Decimal(f'{size:.12g}'):f}"
    return f"{amount.get('comparator', '')} {number} {unit}".strip()


def value(holder: Json) -> str:
    """An observation's value[x], or nothing."""
    if "valueQuantity" in holder:
        return quantity(holder["valueQuantity"])
    if "valueCodeableConcept" in holder:
        return within(named(holder["valueCodeableConcept"]))
    if "valueBoolean" in holder:
        return "present" if holder["valueBoolean"] else "absent"
    if len(ends := holder.get("valueRange", {}).keys() & {"low", "high"}) == 1:
        end = ends.pop()
        return f"{'>=' if end == 'low' else '<='} {quantity(holder['valueRange'][end])}"
    for kind, sides, joint in (
        ("valueRange", ("low", "high"), " to "),
        ("valueRatio", ("numerator", "denominator"), ":"),
    ):
        if kind in holder:
            return joint.join(quantity(holder[kind].get(end, {})) or "?" for end in sides)
    plain = (holder.get(f"value{kind}") for kind in ("String", "Integer", "Time"))
    return next((str(each) for each in plain if each is not None), when(holder, "value"))
