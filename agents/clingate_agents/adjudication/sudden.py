"""The definition of a sudden cardiac death, for a case that has no other cause."""

from clingate_agents.adjudication.case import Case
from clingate_agents.adjudication.events import Event

UNSEEN = ("found_dead", "unwitnessed")


def sudden(case: Case, name: str) -> tuple[bool | None, str]:
    """Whether the circumstances are those of a sudden death. False only where an interval says."""
    cause = case.tree.causes[name]
    signs = {e.name: e for e in case.named(*cause.events, *UNSEEN) if case.final(e)}
    windows = {each.unit: each for each in case.intervals if each.node == name}
    seen, symptoms = windows.get("hour"), windows.get("minute")
    unseen = next((signs.pop(each) for each in UNSEEN if each in signs), None)
    signs.pop("unwitnessed", None)
    # Resuscitation that is begun on a body shows nothing about the death.
    cold = unseen and unseen.name == "found_dead" and not (seen and seen.within)
    for each in ("arrhythmia",) if cold else ("arrhythmia", "cardiac_arrest", "resuscitation"):
        if each in signs and not (
            unseen and seen and seen.within is False and each != "arrhythmia"
        ):
            return True, f"The record has {case.cite(signs[each])}, and no other cause."
    if unseen:
        if seen is None:
            return (
                None,
                f"The death was not witnessed [{unseen.id}], and no last sighting is given.",
            )
        if seen.within and symptoms:
            return (
                None,
                f"The death was not witnessed, and followed new symptoms [{symptoms.event.id}].",
            )
        return seen.within, f"The death was not witnessed [{unseen.id}]. {seen}"
    if symptoms and symptoms.within is not None:
        return symptoms.within, str(symptoms)
    if sign := signs.get("sudden_death") or signs.get("collapse"):
        if symptoms and symptoms.span.low > 0:
            return None, str(symptoms)
        return True, f"The death was sudden [{sign.id}], with no other cause."
    if seen and seen.within and seen.event.dated and not (symptoms or seen.event.inpatient):
        return True, f"The death had no known cause or warning. {seen}"
    if failed := next((d for d in case.deaths if _failed_resuscitation(d)), None):
        return True, f"Resuscitation failed [{failed.id}], and the record gives no other cause."
    return None, "The record gives no cause of death, and no sign that it was sudden."


def _failed_resuscitation(death: Event) -> bool:
    return any(word in death.words.lower() for word in ("resusc", "cpr", "revived", "acls", "code"))
