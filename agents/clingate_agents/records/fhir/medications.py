"""Says whether a drug was planned, given, is being taken or was stopped."""

from collections.abc import Iterator
from datetime import date

from clingate_agents.records.fhir.datatypes import (
    Json,
    day,
    name_in,
    named,
    period,
    quantity,
    reasons,
    sentence,
    value,
    when,
)
from clingate_agents.records.person import is_after, on, span

_DONE = {"MedicationRequest": "prescribed", "MedicationStatement": "taking"}
_NEVER = ("not-taken", "not-done", "declined")
_PERIODS = {"min": "minute", "h": "hour", "d": "day", "wk": "week", "mo": "month", "a": "year"}


def sentences(order: Json, as_of: date | None) -> Iterator[str]:
    drug, status = name_in(order, "medicationCodeableConcept"), order.get("status")
    kind, dosages = order["resourceType"], order.get("dosageInstruction") or order.get("dosage", [])
    dosages = [dosages] if isinstance(dosages, dict) else dosages
    done, dose = _DONE.get(kind, "given"), ", then ".join(filter(None, map(_dose, dosages)))
    dosed = f"{drug} {dose}" if dose[:1].isdigit() else f"{drug} ({dose})" if dose else drug
    start, end = _course(order, dosages)
    # A dispense has no other status in which the patient has the drug.
    waiting = (
        kind == "MedicationDispense" and status != "completed" and not when(order, "whenHandedOver")
    )
    if order.get("doNotPerform") or status in _NEVER or (waiting and status == "stopped"):
        yield sentence(f"the patient was not {done} {drug}", when(order))
    elif waiting:
        yield sentence(f"{drug} was planned, and was not given", when(order))
    elif (
        status in ("draft", "intended")
        or order.get("intent") in ("proposal", "plan", "option")
        or is_after(start, as_of)
    ):
        yield sentence(f"{drug} was planned{reasons(order)}", when(order))
    else:
        over = bool(end) and span(end)[1] < (as_of or date.today())
        # The status is today's, so an order that ended after `as_of` was still being taken.
        current = not over and (status == "active" or bool(end and done != "given"))
        current = current and status != "on-hold" and (status == "active" or is_after(end, as_of))
        stopped = status in ("stopped", "completed") and done != "given" and not current
        ended = (
            ", now on hold"
            if status == "on-hold"
            else ", since stopped" * (stopped or (over and done != "given"))
        )
        if start or not current:
            yield sentence(f"the patient was {done} {dosed}{reasons(order)}{ended}", start)
        if current:
            yield f"The patient currently takes {dosed}{'' if start else reasons(order)}."
        elif end and end != start and not is_after(end, as_of):
            yield f"The patient stopped {drug} {on(end)}."


def _course(order: Json, dosages: list[Json]) -> tuple[str, str]:
    start, end = period(order)
    bounds = [each.get("timing", {}).get("repeat", {}).get("boundsPeriod", {}) for each in dosages]
    if bounds and all(bounds):
        ends = [day(each.get("end")) for each in bounds]
        start = min(day(each.get("start")) for each in bounds) or start
        end = end or (max(ends) if all(ends) else "")
    return start, end


def _dose(dosage: Json) -> str:
    if text := dosage.get("text"):
        return str(text).strip().rstrip(".")
    first: Json = next(iter(dosage.get("doseAndRate", [])), {})
    amount = quantity(first.get("doseQuantity") or dosage.get("dose", {}))
    amount = amount or value({"valueRange": first["doseRange"]} if "doseRange" in first else {})
    repeat, often = dosage.get("timing", {}).get("repeat", {}), ""
    if unit := _PERIODS.get(repeat.get("periodUnit")):
        times, length = repeat.get("frequency", 1), repeat.get("period", 1)
        every = (
            f"every {length:g} {unit}s"
            if length != 1
            else "daily"
            if unit == "day"
            else f"every {unit}"
        )
        often = every if times == 1 else f"{'twice' if times == 2 else f'{times} times'} {every}"
    needed = dosage.get("asNeededBoolean") or "asNeededCodeableConcept" in dosage
    # A bare number counts tablets, and after a drug's name it would read as its strength.
    words = [amount * (" " in amount), named(dosage.get("route")).lower().removesuffix(" route")]
    words += [often or named(dosage.get("timing", {}).get("code")), "as needed" * bool(needed)]
    return " ".join(filter(None, words))
