"""The HTML report: the proposal, the timeline, each node's finding, and the evidence in place."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from clingate_agents.adjudication.events import Event
from clingate_agents.adjudication.evidence import CITATION, cited, key_events
from clingate_agents.adjudication.moments import Range
from clingate_agents.adjudication.result import Adjudication
from clingate_agents.adjudication.reviewed import QUESTION
from clingate_agents.records import Document
from clingate_agents.review import Review
from clingate_agents.review.page import render, unwrapped

# The characters that are kept on each side of an event's words, in a very long sentence.
_AROUND = 200


class TimelineEntry(NamedTuple):
    """One sentence of the timeline. `bar` is where it lies, in percent, from the left."""

    when: str
    before: str
    bar: tuple[float, float] | None
    events: list[Event]


def to_html(
    results: Sequence[Adjudication], review: Review | None = None, *, skipped: Sequence[str] = ()
) -> str:
    """One page, in which a committee confirms or corrects each cause. It starts with `review`."""
    return render(
        "adjudication/report.html",
        command="adjudicate",
        title=QUESTION,
        questions=[_question(results)],
        patients=[(result.case.extraction.record, _patient(result)) for result in results],
        review=review,
        skipped=skipped,
        results=results,
        timeline=_timeline,
        documents=_documents,
        linked=_linked,
        left_out=_left_out,
        excerpt=_excerpt,
    )


def _question(results: Sequence[Adjudication]) -> dict[str, Any]:
    trees = {cause: each.case.tree for each in results for cause in each.case.tree.answers}
    options = {
        cause: {
            "order": n,
            "words": tree.title(cause),
            "meaning": tree.nodes[cause].guideline if cause in tree.nodes else "",
            "cardiovascular": tree.cardiovascular(cause),
        }
        for n, (cause, tree) in enumerate(trees.items())
    }
    return {"text": QUESTION, "name": "the cause of death", "options": options}


def _patient(result: Adjudication) -> dict[str, Any]:
    return {"proposed": [result.cause]}


def _excerpt(events: Sequence[Event]) -> list[tuple[str, bool]]:
    """Their sentence in pieces, and whether each names an event. Only far-off words are cut."""
    text, pieces, at = events[0].sentence.text, [], 0
    for event in sorted(events, key=lambda each: each.start):
        pieces += [(text[at : event.start], False), (text[max(at, event.start) : event.end], True)]
        at = max(at, event.end)
    pieces.append((text[at:], False))
    return [(words if named else _shortened(words), named) for words, named in pieces]


def _shortened(words: str) -> str:
    if len(words) <= 3 * _AROUND:
        return words
    return f"{words[:_AROUND].rpartition(' ')[0]} […] {words[-_AROUND:].partition(' ')[2]}"


def _shown(result: Adjudication) -> list[Event]:
    texts = [result.rationale, *result.warnings(), *(each.reason for each in result.findings)]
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
        at, text = 0, unwrapped(document.text)
        for start, end, events in marks[number]:
            pieces += [(text[at:start], []), (text[start:end], events)]
            at = end
        yield document, [*pieces, (text[at:], [])]


def _linked(text: str) -> Iterator[tuple[str, list[str]]]:
    """Runs of text, each with the ids that are cited after it."""
    parts = [*CITATION.split(text), ""]
    return ((words, cited(f"[{ids}]")) for words, ids in zip(parts[::2], parts[1::2], strict=True))
