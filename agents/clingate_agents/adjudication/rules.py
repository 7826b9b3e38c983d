"""Proposes a cause with no model: finds what ended the life, then what that followed from."""

from dataclasses import dataclass

from clingate_agents.adjudication.case import Case
from clingate_agents.adjudication.course import Course
from clingate_agents.adjudication.events import ENDS, HEART_DISEASE, UNKNOWN_CAUSES, UNLISTED, Event
from clingate_agents.adjudication.sudden import sudden
from clingate_agents.adjudication.tree import NOT_DECEASED, UNDETERMINED

_NO_CAUSE = "No cause of death was recognized"


@dataclass(frozen=True)
class Proposal:
    """`why` cites events as [E1]."""

    cause: str
    why: str


def propose(case: Case) -> Proposal:
    if case.deceased is None:
        return Proposal(UNDETERMINED, "The record does not say whether the patient is alive.")
    if not case.deceased:
        return Proposal(NOT_DECEASED, "No report of the patient's death was found.")
    course = Course(case)
    stated, ends = course.stated(), dict[str, list[Event]]()
    for each in map(course.underlying, stated):
        ends.setdefault(each[-1].name, each)
    chains = list(ends.values())
    if chains[1:] and _rivals(course, *chains[:2]):
        both = " and ".join(case.cite(chain[0]) for chain in chains[:2])
        return Proposal(UNDETERMINED, f"The record gives two causes of death: {both}.")
    chain, why = _chain(case, course, chains[0] if chains else [])
    if chain and chain[-1].name in UNKNOWN_CAUSES:
        return Proposal(UNDETERMINED, why[0])
    name = course.node[chain[-1].name] if chain else None
    if name is None or case.tree.causes[name].sudden:
        name, reason = _circumstances(case)
        why = [*why, reason] if chain else [reason]
    elif chain[-1].name == HEART_DISEASE and (abrupt := _circumstances(case))[0]:
        name, why = abrupt[0], [*why, abrupt[1].replace("no other cause", "no acute cause")]
    return _ranked(case, course, name, why)


def _rivals(course: Course, first: list[Event], second: list[Event]) -> bool:
    """Whether two causes are named as equals, in categories of which neither ranks first."""
    one, other = course.cause(first[-1]), course.cause(second[-1])
    if not one or not other or one is other:
        return False
    ranked = (
        course.node[first[-1].name] in other.outranks
        or course.node[second[-1].name] in one.outranks
    )
    ordered = second[0].marks & {"earlier", "ordered"} or "autopsy" in first[0].marks
    certificate = first[0].sentence.section == "cause" and first[0].sentence != second[0].sentence
    return not (ranked or ordered or certificate)


def _chain(case: Case, course: Course, stated: list[Event]) -> tuple[list[Event], list[str]]:
    """From the stated cause, or else the last illness, back to the underlying one."""
    why = [f"The record gives {case.cite(event)} as the cause of death." for event in stated[:1]]
    chain, (last, lead) = stated, _illness(case, course)
    # "Died of respiratory failure" says how. An illness that was under way says why.
    how = stated and course.weight(stated[-1]) == "minor" and not course.is_procedure(stated[-1])
    how = how and not stated[0].certified
    # Words that name nothing cardiovascular agree with an illness that is not.
    cause = course.cause(course.underlying(last)[-1]) if last else None
    agrees = stated and stated[0].name == UNLISTED and cause and not cause.cardiovascular
    if stated and stated[-1].name == HEART_DISEASE:
        how, agrees = False, bool(cause and cause.cardiovascular and not stated[0].certified)
    if last and (agrees or (how and not course.in_window(last))):
        chain = [stated[0], *course.underlying(last)]
    elif not stated:
        unknown = case.named("unknown_cause") and not (last and course.in_window(last))
        if not unknown and (last := last or course.last_resort()):
            chain, why = course.underlying(last), [f"The {lead} illness was {case.cite(last)}."]
    return chain, why + [f"That followed from {case.cite(event)}." for event in chain[1:]]


def _illness(case: Case, course: Course) -> tuple[Event | None, str]:
    """The last serious illness, unless it is named only in passing, and a word for which it is."""
    last = course.last_serious()
    if last and course.ends_the_story(last) and course.underlying(last)[-1].name not in ENDS:
        return last, "last"
    if not last:
        resort = course.last_resort()
        if course.unexpected() or (resort and course.is_procedure(resort)):
            return None, "last"
    main = course.main_illness(course.underlying(last) if last else ())
    main = main or (None if last else course.diagnosis())
    return (main, "main") if main else (last, "last")


def _circumstances(case: Case) -> tuple[str | None, str]:
    reason = f"{_NO_CAUSE}."
    for name in (name for name, cause in case.tree.causes.items() if cause.sudden):
        holds, reason = sudden(case, name)
        if holds:
            return name, reason
    return None, reason if reason.startswith(_NO_CAUSE) else f"{_NO_CAUSE}. {reason}"


def _ranked(case: Case, course: Course, name: str | None, why: list[str]) -> Proposal:
    """Applies the windows, and the precedence of an event that is inside one."""
    causes = case.tree.causes
    intervals = [each for each in case.intervals if each.unit == "day"]
    for each in intervals:
        above = name is None or name in causes[each.node].outranks
        ranks = name == each.node or (above and course.weight(each.event) == "acute")
        if not ranks or each.within is False:
            continue
        if each.within is None:
            return Proposal(UNDETERMINED, " ".join([*why, str(each)]))
        why = [*why, str(each)] if name else [str(each), "No other cause was found."]
        root = course.underlying(each.event)[-1]
        winner = each.node if name == each.node else course.node[root.name]
        if winner != each.node:
            why.append(f"That followed from {case.cite(root)}.")
        elif name and name != winner:
            why.append(f"{causes[winner].title} outranks {causes[name].title.lower()}.")
        return Proposal(winner, " ".join([*why, *_mechanism(case, why)]))
    for each in intervals[:1]:
        why = [*why, str(each)] if each.span.low > 0 or each.within else why
        if each.within and name and name != each.node:
            root = course.underlying(each.event)[-1]
            source = f"followed from {case.cite(root)}, and so " if root is not each.event else ""
            why.append(f"That event {source}does not outrank this cause.")
    return Proposal(name or UNDETERMINED, " ".join(why))


def _mechanism(case: Case, why: list[str]) -> list[str]:
    ends = (e for e in reversed(case.events) if case.kinds[e.name].weight == "mechanism")
    last = next((event for event in ends if case.final(event)), None)
    return (
        [f"It ended in {case.cite(last)}."] if last and f"[{last.id}]" not in "".join(why) else []
    )
