"""The definition of a sudden cardiac death, for a case that has no other cause."""

from clingate_agents.adjudication.case import Case

UNSEEN = ("found_dead", "unwitnessed")


def sudden(case: Case, name: str) -> tuple[bool | None, str]:
    """Whether the circumstances are those of a sudden death. False only where an interval says."""
    cause = case.tree.causes[name]
    signs = {e.name: e for e in case.named(*cause.events, *UNSEEN) if case.final(e)}
    windows = {each.unit: each for each in case.intervals if each.node == name}
    seen, symptoms = windows.get("hour"), windows.get("minute")
    unseen = next((signs.pop(each) for each in UNSEEN if each in signs), None)
    signs.pop("unwitnessed", None)
    if failed := next((death for death in case.deaths if "attempt" in death.marks), None):
        signs.setdefault("resuscitation", failed)
    first = min((event.number for event in signs.values()), default=0)
    if "arrhythmia" not in signs:
        for event in filter(case.final, case.named("life_support")):
            if event.number < first:
                return None, f"The death was not unexpected: it followed {case.cite(event)}."
    # On a ward, any death may end in an attempt at resuscitation.
    if signs.keys() == {"resuscitation"} and case.on_a_ward(signs["resuscitation"]):
        signs.clear()
    # Resuscitation that is begun on a body shows nothing about the death.
    cold = unseen and unseen.name == "found_dead" and not (seen and seen.within)
    for each in ("arrhythmia",) if cold else ("arrhythmia", "cardiac_arrest", "resuscitation"):
        if each in signs and not (
            unseen and seen and seen.within is False and each != "arrhythmia"
        ):
            sign = f"{case.kinds[each].label} [{signs[each].id}]"
            return True, f"The record has {sign}, and no other cause was found."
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
    if "collapse" in signs and case.days(signs["collapse"]).low > 1:
        del signs["collapse"]  # a faint, since the patient lived for days
    if abrupt := signs.get("sudden_death") or signs.get("collapse"):
        if symptoms and symptoms.span.low > 0:
            return None, str(symptoms)
        return True, f"The death was sudden [{abrupt.id}], with no other cause."
    if seen and seen.within and seen.event.dated and not (symptoms or seen.event.inpatient):
        return True, f"The death had no known cause or warning. {seen}"
    return None, "No cause of death was recognized, and no sign that it was sudden."
