"""What the gate, the nodes and the judge are shown of a case. Its size has a limit."""

import re
from collections import Counter
from typing import Any

from clingate_agents.adjudication.case import Case
from clingate_agents.adjudication.events import Event

# A record no longer than this is shown whole.
_SHORT = 4000
_EVENTS, _OF_A_KIND = 80, 3
CITATION = re.compile(r"\s?[\[(](E\d+(?:[,;]\s*E\d+)*)[\])]")


def cited(text: str) -> list[str]:
    ids = (each for group in CITATION.findall(text) for each in re.findall(r"E\d+", group))
    return list(dict.fromkeys(ids))


def quote_pattern(quote: str) -> re.Pattern[str]:
    """The same words and numbers in the same order. Case, spacing and punctuation may differ."""
    words = re.findall(r"\w+", quote)
    return re.compile(r"\b" + r"\W+".join(words) + r"\b" if words else "(?!)", re.IGNORECASE)


def key_events(case: Case) -> list[Event]:
    """In the record's order. Of each kind and status, a long record gives those nearest the end."""
    events = [e for e in case.extraction.events if e.name != "birth"]
    timed = {interval.event for interval in case.intervals}

    def rank(event: Event) -> tuple[bool, bool, int]:
        decisive = event in timed or bool(event.marks & {"cause", "autopsy"} and event.happened)
        return not decisive, not (event.happened and case.final(event)), -event.number

    if len(events) <= _EVENTS:
        return events
    counts: Counter[tuple[str, str]] = Counter()
    kept = set(timed)
    for event in sorted(events, key=rank):
        counts[event.name, event.status] += 1
        if counts[event.name, event.status] <= _OF_A_KIND and len(kept) < _EVENTS:
            kept.add(event)
    return [event for event in events if event in kept]


def gate_state(case: Case) -> str:
    """`clingate fit` is given the same text, so its certificate holds for what is served."""
    sentences = case.extraction.sentences
    if not _is_short(case):
        sentences = list(dict.fromkeys(event.sentence for event in key_events(case)))
    lines = [" ".join(sentence.text.split()) for sentence in sentences]
    return "\n".join([*lines, *(CITATION.sub("", str(each)) for each in case.intervals)])


def briefing(case: Case) -> dict[str, Any]:
    events, extraction = key_events(case), case.extraction
    shown: dict[str, Any] = {
        "events": [_brief(case, event) for event in events],
        "intervals": [*map(str, case.intervals)],
    }
    if _is_short(case):
        return shown | {"record": [sentence.text for sentence in extraction.sentences]}
    return shown | {"events_left_out": len(extraction.events) - len(events)}


def _brief(case: Case, event: Event) -> dict[str, Any]:
    brief: dict[str, Any] = {"id": event.id, "event": case.label(event), "status": event.status}
    if "past" in event.marks:
        brief["history"] = True
    if event.happened and (dates := event.dates()):
        brief["date"] = " or ".join(dates) + ("" if event.dated else ", inferred")
    if event.happened and case.deaths and (days := case.certain_days(event)).bounded:
        brief["before_death"] = days.words("day")
    return brief | {"sentence": event.sentence.text}


def _is_short(case: Case) -> bool:
    return sum(len(document.text) for document in case.extraction.record.documents) <= _SHORT
