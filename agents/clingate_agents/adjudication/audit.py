"""Checks in code that a rationale's citations, quotes, dates and intervals are the record's."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from clingate_agents.adjudication.case import MINUTES, Case
from clingate_agents.adjudication.events import DEATHS, Event
from clingate_agents.adjudication.evidence import cited, key_events, quote_pattern
from clingate_agents.adjudication.moments import YEARLESS, Range
from clingate_agents.adjudication.scan import cues
from clingate_agents.adjudication.sentences import split
from clingate_text.context import Context
from clingate_text.phrases import tokenize
from clingate_text.times import DAY, NO_YEAR, Time, find_lengths, find_times

_QUOTE = re.compile(r""""([^"]+)"|“([^”]+)”|(?<!\w)['‘](\w+ [^'’]+)['’](?!\w)""")
_WINDOW = re.compile(r"\s*(?:window|limit|period|rule|threshold)")
_LOWER = re.compile(r"\b(?:beyond|outside|past|exceeds?|exceeding)\s+$", re.IGNORECASE)


@dataclass(frozen=True)
class Check:
    kind: Literal["citation", "quote", "date", "interval"]
    claim: str = field(repr=False)
    true: bool


def audit(rationale: str, case: Case) -> list[Check]:
    """A date or interval must be that of an event that its sentence cites, if it cites any."""
    events = {event.id: event for event in case.extraction.events}
    checks = [Check("citation", each, each in events) for each in cited(rationale)]
    texts = [document.text for document in case.extraction.record.documents]
    for quote in map("".join, _QUOTE.findall(rationale)):
        checks.append(Check("quote", quote, any(map(quote_pattern(quote).search, texts))))
    for sentence in split(_QUOTE.sub("", rationale), 0):
        own = [events[each] for each in cited(sentence.text) if each in events]
        checks += _times(sentence.text, own or key_events(case), case)
    return list(dict.fromkeys(checks))


def _times(text: str, events: list[Event], case: Case) -> Iterator[Check]:
    for time in find_times(text):
        if time.kind == "date":
            true = any(_on(event, time) for event in [*events, *case.deaths[:9]])
            yield Check("date", text[time.start : time.end], true)
    events = [event for event in events if event.name not in DEATHS]
    spans = [_minutes(case.certain_days(event), DAY) for event in events]
    spans += [_minutes(i.span, MINUTES[i.unit]) for i in case.intervals if i.event in events]
    spans += map(case.minutes, events if case.death_is_dated else ())
    # A length that the cited sentence itself gives, such as an age, is true to the record.
    stated = {(t.low, t.high) for event in events for t in find_lengths(event.sentence.text)}
    limits = {each for cause in case.tree.causes.values() for each in cause.limits()}
    for length in find_lengths(text):
        claim = text[length.start : length.end]
        if _WINDOW.match(text, length.end) and length.high in limits:
            continue  # the rule's name, and no claim about this patient
        if _LOWER.search(text, 0, length.start):
            length = replace(length, high=math.inf)
        true = (length.low, length.high) in stated or any(_agree(length, span) for span in spans)
        if length.low == 0 and _ends_denied(text[: length.start]):  # "no MI within 30 days"
            windows = [each for each in case.intervals if each.event in events]
            true = not any(
                each.within and each.limit * MINUTES[each.unit] == length.high for each in windows
            )
        yield Check("interval", claim, true)


def _on(event: Event, time: Time) -> bool:
    for moment in event.moments:
        if (days := moment.dates() or moment.dates(YEARLESS)) and days[0] == days[1]:
            for day in time.dates:
                if day == days[0] or (day.year == NO_YEAR and f"{day:%m%d}" == f"{days[0]:%m%d}"):
                    return True
    return False


def _agree(length: Time, span: Range) -> bool:
    slack = 3 if length.low < 4 * DAY else 0.05 * length.low if length.low > 60 * DAY else 0
    return span != Range() and length.low - slack <= span.low and span.high <= length.high + slack


def _minutes(span: Range, size: int) -> Range:
    return Range(span.low * size, span.high * size)


def _ends_denied(text: str) -> bool:
    tokens = tokenize(text.rpartition(",")[2])
    context = Context(cues(), tokens)
    denials = context.cues("negated")
    return any(not context.stopped("negated", cue.last, len(tokens)) for cue in denials)
