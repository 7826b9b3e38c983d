"""Proposes a cause with no model: finds what ended the life, then what that followed from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from clingate_agents.adjudication.case import Case, Interval
from clingate_agents.adjudication.events import Event
from clingate_agents.adjudication.sudden import UNSEEN, sudden
from clingate_agents.adjudication.tree import NOT_DECEASED, UNDETERMINED, Cause


@dataclass(frozen=True)
class Proposal:
    """`why` cites events as [E1]."""

    cause: str
    why: str


def propose(case: Case) -> Proposal:
    if case.deceased is None:
        return Proposal(UNDETERMINED, "The record does not say whether the patient is alive.")
    if not case.deceased:
        return Proposal(NOT_DECEASED, "The record reports no death of the patient.")
    return _Rules(case).propose()


class _Rules:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.causes = case.tree.causes
        self.node = {event: name for name, cause in self.causes.items() for event in cause.events}
        known = [e for e in case.events if e.name in self.node or e.name == "unlisted_cause"]
        # An event outside its window explains nothing.
        self.open = [event for event in known if self._window(event) is not False]
        self.final = [e for e in self.open if case.final(e) or self._window(e)]
        self.stated: list[Event] = []
        self.stated = self._stated()

    def propose(self) -> Proposal:
        case = self.case
        ends = {self._underlying(event)[-1].name: event for event in reversed(self.stated)}
        chains = [self._underlying(event) for event in reversed(ends.values())]
        if rivals := self._rivals(chains):
            return Proposal(UNDETERMINED, f"The record names two causes of death: {rivals}.")
        chain, how = (
            (chains[0], "The record gives {} as the cause of death.") if chains else ([], "")
        )
        if not chain and (last := self._last_illness()):
            chain, how = self._underlying(last), "No cause is stated. The last illness was {}."
        if chain and chain[0].name == "unlisted_cause":
            return Proposal(UNDETERMINED, f"The record gives {case.cite(chain[0])}.")
        why = [how.format(case.cite(chain[0]))] if chain else []
        why += [f"That followed from {case.cite(event)}." for event in chain[1:]]
        name = self.node[chain[-1].name] if chain else None
        if name is None or self.causes[name].sudden:
            name, reason = self._circumstances()
            why.append(reason)
        return self._ranked(name, chain, why)

    def _ranked(self, name: str | None, chain: list[Event], why: list[str]) -> Proposal:
        """Applies the windows, and the precedence of an event that is inside one."""
        intervals = [each for each in self.case.intervals if each.unit == "day"]
        for each in intervals:
            ranks = name is None or name == each.node or name in self.causes[each.node].outranks
            if not ranks or each.within is False or (name != each.node and not self._strong(each)):
                continue
            if each.within is None:
                return Proposal(UNDETERMINED, " ".join([*why, str(each)]))
            root = self._underlying(each.event)[-1]
            if name == each.node:
                return Proposal(name, " ".join([*why, str(each)]))
            if self.node[root.name] == each.node:
                rule = f"That outranks {self.causes[name].title.lower()}." if name else ""
                return Proposal(each.node, " ".join(filter(None, [*why, str(each), rule])))
        outside = [str(each) for each in intervals[:1] if each.span.low > 0 or each.within]
        return Proposal(name or UNDETERMINED, " ".join([*why, *outside]))

    def _strong(self, interval: Interval) -> bool:
        return self.case.kinds[interval.event.name].weight == "acute"

    def _window(self, event: Event) -> bool | None:
        """True and False only for the events of a cause that has a window."""
        cause = self.causes.get(self.node.get(event.name, ""))
        if cause is None or cause.within_days is None:
            return None
        return self.case.in_window(event, cause.within_days)

    def _weight(self, event: Event) -> str | None:
        return self.case.kinds[event.name].weight

    def _stated(self) -> list[Event]:
        """The causes that the record names. An autopsy's findings replace earlier opinions."""
        said = [e for e in self.open if "cause" in e.marks and self._weight(e) != "mechanism"]
        found = [e for e in self.open if "autopsy" in e.marks and self._weight(e) == "acute"]
        found = [event for event in found if not event.marks & {"past", "stable"}]
        if found:
            after = [e for e in said if int(e.id[1:]) >= int(found[0].id[1:])]
            agreed = {event.name for event in said} & {event.name for event in found}
            said = after or (said if agreed else found)
        specific = [event for event in said if self._weight(event) != "minor"]
        # "Died of respiratory failure" says how, so an illness that was under way says why.
        vague = not specific and not any(self._immediate(event) for event in said)
        if vague and (last := said and self._last_illness(acute_only=True)):
            return said[:1] if self._window(last) else [last]
        return [*{event.name: event for event in reversed(specific or said)}.values()][::-1]

    def _rivals(self, chains: list[list[Event]]) -> str | None:
        """Causes that are named side by side, in different categories, with neither ranked first."""
        if (
            len(chains) < 2
            or self._weight(chains[0][0]) == "chronic"
            and "earlier" in chains[1][0].marks
        ):
            return None
        first, second = chains[0][-1], chains[1][-1]
        nodes = [self.node.get(event.name) for event in (first, second)]
        if nodes[0] == nodes[1] or None in nodes or "earlier" in chains[1][0].marks:
            return None
        if self._window(first) or self._window(second):
            ranked = {*self.causes[nodes[0] or ""].outranks, *self.causes[nodes[1] or ""].outranks}
            if ranked.intersection(nodes):
                return None
        if (
            "autopsy" in first.marks
            or first.sentence is not second.sentence
            and "cause" in first.sentence.section
        ):
            return None
        return f"{self.case.cite(first)} and {self.case.cite(second)}"

    def _last_illness(self, *, acute_only: bool = False) -> Event | None:
        case = self.case
        final = [event for event in self.final if event.name != "unlisted_cause"]
        worse = [
            event
            for event in self.open
            if self._weight(event) == "chronic"
            and "worsening" in event.marks
            and not event.marks & {"stable", "resolved"}
            and (case.final(event) or (not event.moments and case.same_illness(event)))
        ]
        acute = [event for event in final if self._weight(event) == "acute"]
        if last := self._latest([*acute, *worse]):
            if self._weight(last) == "chronic" and acute and last.sentence is acute[-1].sentence:
                last = acute[-1] if last.start < acute[-1].start else last
            return last if self._window(last) or not case.named("unknown_cause") else None
        if acute_only or case.named("unknown_cause"):
            return None
        arrest = self._latest([e for e in final if self._weight(e) == "mechanism"])
        end = arrest or (case.deaths[0] if case.deaths else None)
        for event in reversed(final):
            if end and self._immediate(event) and self._soon_after(event, end):
                return event
        minor = [e for e in final if self._weight(e) == "minor" and not self._immediate(e)]
        cardiac = [event for event in minor if self.causes[self.node[event.name]].cardiovascular]
        if cardiac:
            return self._latest(cardiac)
        chronic = [
            e for e in self.open if self._weight(e) == "chronic" and "resolved" not in e.marks
        ]
        advanced = [event for event in chronic if "advanced" in event.marks]
        unexpected = arrest or any(map(case.final, case.named(*UNSEEN)))
        declining = any(map(case.final, case.named("decline")))
        ill = (advanced or chronic) if declining and not arrest else [] if unexpected else advanced
        if len({self.node[event.name] for event in ill}) == 1:
            return ill[-1]
        return (
            None
            if unexpected
            else self._latest(
                [e for e in minor if e.name != "other_surgery"]
                or [e for e in minor if end and self._soon_after(e, end, 2)]
            )
        )

    def _circumstances(self) -> tuple[str | None, str]:
        reason = "The record gives no cause of death."
        for name, cause in self.causes.items():
            if cause.sudden:
                holds, reason = sudden(self.case, name)
                if holds:
                    return name, reason
        return None, reason

    def _latest(self, events: Sequence[Event]) -> Event | None:
        return reduce(lambda a, b: a if self.case.precedes(b, a) else b, events) if events else None

    def _immediate(self, event: Event) -> Cause | None:
        cause = self.causes.get(self.node.get(event.name, ""))
        has = cause and cause.immediate_days is not None and event.name in cause.complications
        return cause if has else None

    def _soon_after(self, procedure: Event, event: Event, days: float = 0) -> bool:
        cause = self._immediate(procedure)
        apart = self.case.apart(procedure, event)
        if "cause" in procedure.marks or ("procedural" in event.marks and apart.low <= 30):
            return True
        limit = cause.immediate_days or 0 if cause else days
        undated = not apart.bounded and procedure.episode == event.episode and apart.low <= limit
        return apart.high >= 0 and (apart.high <= limit or undated)

    def _underlying(self, event: Event) -> list[Event]:
        """The event, then what it was a complication of, and so on."""
        chain = [event]
        while source := self._latest(
            [e for e in [*self.final, *self.stated] if self._explains(e, chain)]
        ):
            chain.append(source)
        return chain

    def _explains(self, source: Event, chain: list[Event]) -> bool:
        event, node = chain[-1], self.node.get(source.name)
        if not node or event.name not in self.causes[node].complications.get(source.name, ()):
            return False
        if len(chain) > 6 or any((source.repeats or source) is (e.repeats or e) for e in chain):
            return False
        if self._weight(source) == "chronic" and not source.marks & {"cause", "worsening"}:
            return False
        if self._immediate(source):
            return self.case.precedes(source, event) and self._soon_after(source, event)
        together = all(each.marks & {"cause", "autopsy"} for each in (source, event))
        beside = source.sentence is event.sentence and self._immediate(event) is None
        return (
            together or self.case.precedes(source, event) or (beside and "earlier" in source.marks)
        )
