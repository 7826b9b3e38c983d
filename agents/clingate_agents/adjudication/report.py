"""The HTML report: the proposal, the timeline, each node's finding, and the evidence in place."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clingate_agents.adjudication.events import Event
from clingate_agents.adjudication.evidence import CITATION, cited, key_events
from clingate_agents.adjudication.moments import Range
from clingate_agents.adjudication.result import Adjudication
from clingate_agents.records import Document


class TimelineEntry(NamedTuple):
    """One sentence of the timeline. `bar` is where it lies, in percent, from the left."""

    when: str
    before: str
    bar: tuple[float, float] | None
    events: list[Event]


def to_html(results: Sequence[Adjudication]) -> str:
    from clingate_agents.pages import render  # here, so that JSON does not need Jinja

    parts = {
        "timeline": _timeline,
        "documents": _documents,
        "linked": _linked,
        "left_out": _left_out,
    }
    return render("adjudication/report.html", results=results, **parts)


def _shown(result: Adjudication) -> list[Event]:
    texts = [result.rationale, *(each.reason for each in result.findings)]
    ids = {each for text in texts for each in cited(text)}
    key = set(key_events(result.case))
    return [event for event in result.events if event in key or event.id in ids]


def _left_out(result: Adjudication) -> list[Event]:
    """What the record names, and the patient is not known to have had."""
    standing = set(result.case.events)
    return [event for event in _shown(result) if event not in standing]


def _timeline(result: Adjudication) -> list[TimelineEntry]:
    case, standing = result.case, set(result.case.events)
    groups: dict[object, list[Event]] = {}
    seen: set[object] = set()
    for event in _shown(result):
        # Another mention of the same thing adds no row.
        if event in standing and not event.repeats and (event.name, event.moments) not in seen:
            seen.add((event.name, event.moments))
            groups.setdefault((event.sentence, event.moments), []).append(event)
    rows = []
    for events in groups.values():
        first, days = events[0], case.certain_days(events[0])
        when = " ".join(
            filter(
                None,
                [
                    " or ".join(first.dates()).replace("/", " to "),
                    first.clock() if first.dated else "",
                ],
            )
        )
        when = when or first.time_words or ("History" if "past" in first.marks else "")
        known = days.bounded and bool(case.deaths)
        bar = (_position(days.high), _position(days.low)) if known else None
        old = "past" in first.marks or first.marks & {"aside"}
        day = first.moments[0].dates() if first.moments and not case.deaths else None
        order = -days.high if known else -math.inf if old else day[0].toordinal() if day else 0
        rows.append((order, TimelineEntry(when, _before(days) if known else "", bar, events)))
    return [row for _, row in sorted(rows, key=lambda each: each[0])]


def _before(days: Range) -> str:
    years = Range(round(days.low / 365.25), round(days.high / 365.25))
    return f"about {years.words('year')}" if days.low > 730 else days.words("day")


def _position(days: float) -> float:
    """The last 30 days take the right-hand 70%. Ten years more take the rest."""
    if days <= 30:
        return round(100 - days * 70 / 30, 1)
    return round(max(0, 27 - 27 * math.log(days / 30) / math.log(120)), 1)


def _documents(result: Adjudication) -> Iterator[tuple[Document, list[tuple[str, list[Event]]]]]:
    """Each document's text in pieces, each with the events that it names."""
    marks: dict[int, list[tuple[int, int, list[Event]]]] = defaultdict(list)
    for event in _shown(result):
        start, end = event.sentence.start + event.start, event.sentence.start + event.end
        spans = marks[event.sentence.document]
        if spans and start < spans[-1][1]:
            spans[-1][2].append(event)
        else:
            spans.append((start, end, [event]))
    for number, document in enumerate(result.case.extraction.record.documents):
        pieces: list[tuple[str, list[Event]]] = []
        at = 0
        for start, end, events in marks[number]:
            pieces += [(document.text[at:start], []), (document.text[start:end], events)]
            at = end
        yield document, [*pieces, (document.text[at:], [])]


def _linked(text: str) -> Iterator[tuple[str, list[str]]]:
    """Runs of text, each with the ids that are cited after it."""
    parts = [*CITATION.split(text), ""]
    return ((words, cited(f"[{ids}]")) for words, ids in zip(parts[::2], parts[1::2], strict=True))
