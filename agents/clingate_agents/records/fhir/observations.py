"""Says what an Observation found."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import NamedTuple

from clingate_agents.records.fhir.datatypes import (
    Json,
    UnreadError,
    assay,
    codes,
    is_spelled,
    named,
    quantity,
    sentence,
    value,
    when,
)

_PRESSURES = {"8480-6": "systolic blood pressure", "8462-4": "diastolic blood pressure"}
_DIED = "81956-5"
_CERTIFIED = {
    **dict.fromkeys(("69453-9", "79378-6", "80358-5", "80359-3"), "Cause of death"),
    "69441-4": "Contributing conditions",
    "69449-7": "Manner of death",
    _DIED: "",
}
# FHIR's ObservationInterpretation codes.
_FLAGS = {"H": "high", "HH": "critically high", "L": "low", "LL": "critically low", "N": "normal"}
_FLAGS |= {"A": "abnormal", "AA": "critically abnormal", "POS": "positive", "NEG": "negative"}
_FLAGS |= {"DET": "detected", "ND": "not detected", "RR": "reactive", "NR": "non-reactive"}
_FLAGS |= {"IND": "indeterminate", "E": "equivocal", "S": "susceptible", "R": "resistant"}


class Result(NamedTuple):
    resource: Json
    time: datetime | None
    order: float


def sentences(observation: Json, _: date | None = None, clock: str = "") -> Iterator[str]:
    day, parts = when(observation), [observation, *observation.get("component", [])]
    if kinds := codes(observation.get("code")) & _CERTIFIED.keys():
        yield from _certified(observation, _CERTIFIED[min(kinds)])
        return
    early = " (preliminary)" * (observation.get("status") == "preliminary")
    for part in parts:
        if result := _result(part):
            known = (_PRESSURES[code] for code in codes(part.get("code")) & _PRESSURES.keys())
            yield sentence(f"{next(known, '') or assay(part)} was {result}{early}", day, clock)
        elif any(key.lstrip("_").startswith("value") for key in part):
            raise UnreadError("whose value is not words or a number")
    by_code = {code: value(part) for part in parts for code in codes(part.get("code"))}
    high, low = (by_code.get(code, "") for code in _PRESSURES)
    # "> 200/110" would not say which of them is over.
    if high[:1].isdigit() and low[:1].isdigit():
        yield sentence(f"blood pressure was {high.split()[0]}/{low}", day, clock)


def timed(results: Sequence[Result]) -> Iterator[tuple[Result, str]]:
    """Their sentences, with the time of day wherever a test was done twice in a day."""
    days = defaultdict(list)
    for each in results:
        days[str(each.resource.get("code")), when(each.resource)].append(each)
    for same in days.values():
        times = {each.time for each in same if each.time}
        zone = max(times).tzinfo if len(times) > 1 else None
        for each in same:
            clock = f"{each.time.astimezone(zone):%H:%M}" if each.time and zone else ""
            yield from ((each, line) for line in sentences(each.resource, clock=clock))


def certifies(observation: Json) -> bool:
    return bool(codes(observation.get("code")) & _CERTIFIED.keys())


def died(observation: Json) -> str:
    """The day, if this is a certificate's date of death."""
    return when(observation, "value") if _DIED in codes(observation.get("code")) else ""


def place(observation: Json) -> float:
    """On a death certificate: the date, the causes by their line, and then the rest."""
    lines = (p.get("valueInteger") for p in observation.get("component", []))
    line = next((each for each in lines if isinstance(each, int)), 0)
    title = _CERTIFIED[min(codes(observation["code"]) & _CERTIFIED.keys())]
    return line if title == "Cause of death" else 100 if title else -1


def _certified(observation: Json, title: str) -> Iterator[str]:
    if not title:
        yield sentence("the patient died", when(observation, "value"))
    elif found := value(observation):
        lasted = (p for p in observation.get("component", []) if "69440-6" in codes(p.get("code")))
        interval = next(map(value, lasted), "")
        before = f" ({interval} before death)" if re.search(r"\d|^\w+s$", interval) else ""
        yield f"{title}: {found}{before}."


def _result(part: Json) -> str:
    flags = ", ".join(filter(None, map(_flag, part.get("interpretation", []))))
    if not (found := value(part)):
        return flags
    ranges = part.get("referenceRange", [])
    # Several ranges are for different people, or different purposes.
    normal = _range(ranges[0]) if len(ranges) == 1 and "type" not in ranges[0] else ""
    notes = [flags] * (flags not in ("", found)) + [f"reference range {normal}"] * bool(normal)
    return f"{found} ({'; '.join(notes)})" if notes else found


def _flag(concept: Json) -> str:
    known = next((_FLAGS[code] for code in sorted(codes(concept)) if code in _FLAGS), "")
    return named(concept).lower() if is_spelled(concept) and not known else known


def _range(limits: Json) -> str:
    low, high = (quantity(limits.get(end, {})) for end in ("low", "high"))
    if low and high:
        return f"{low.split()[0]}-{high}"
    return f">= {low}" if low else f"<= {high}" if high else str(limits.get("text", ""))
