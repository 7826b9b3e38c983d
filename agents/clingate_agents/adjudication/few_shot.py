"""Extraction by an LLM. It names events and their status; code checks its quotes and dates them."""

from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, create_model

from clingate_agents.adjudication.calls import Calls, passages
from clingate_agents.adjudication.events import Event, Status
from clingate_agents.adjudication.evidence import quote_pattern
from clingate_agents.adjudication.readings import Reading
from clingate_agents.adjudication.sentences import Sentence
from clingate_agents.adjudication.vocabulary import Vocabulary
from clingate_agents.batch import run_batch
from clingate_agents.records import Record
from clingate_text.phrases import examples

_SYNONYMS = 6


class _Mention(BaseModel):
    event: str
    sentence: str
    words: str
    status: Status
    history: bool
    date: str


def revise(record: Record, vocabulary: Vocabulary, calls: Calls, readings: list[Reading]) -> int:
    """Puts the LLM's events in `readings`, and returns how many had a quote that is not there.

    Where both found an event, the LLM's reading is kept. Those that it missed stay.
    """
    kinds = {
        name: [*vocabulary.synonyms.get(name, [])[:_SYNONYMS], *examples(kind.terms)[:_SYNONYMS]]
        for name, kind in vocabulary.kinds.items()
        if vocabulary.kinds.keys().isdisjoint(kind.becomes) and name != "birth"
    }
    listed = "\n".join(
        f"- {name}: {', '.join(dict.fromkeys([vocabulary.kinds[name].label, *terms]))}"
        for name, terms in kinds.items()
    )
    of = {reading.sentence: reading for reading in readings}

    def text(run: list[Sentence]) -> str:
        return record.documents[run[0].document].text[run[0].start : run[-1].end]

    def ask(run: list[Sentence]) -> list[_Mention]:
        reply = calls.ask(_form(tuple(kinds)), "extract", {"text": text(run)}, kinds=listed)
        return list(reply.events)

    runs, dropped = list(passages(of)), 0
    for run, mentions in zip(runs, run_batch(ask, runs, workers=calls.concurrency), strict=True):
        for mention in mentions:
            spans = [m.span() for m in quote_pattern(mention.sentence).finditer(text(run))]
            places = [(start + run[0].start, end + run[0].start) for start, end in spans]
            quoted = ([of[s] for s in run if s.start < b and a < s.end] for a, b in places)
            dropped += not sum(_add(each, mention) for each in quoted)
    return dropped


def _add(quoted: list[Reading], mention: _Mention) -> bool:
    """False if the quoted sentence has neither the mention's words nor such an event."""
    words = quote_pattern(mention.words)
    found = ((r, match.span()) for r in quoted for match in words.finditer(r.sentence.text))
    named = ((r, (e.start, e.end)) for r in quoted for e in r.events if e.name == mention.event)
    if not (place := next(found, None) or next(named, None)):
        return False
    reading, (start, end) = place
    beside = [e for e in reading.events if e.start < end and start < e.end]
    # A finer kind, such as an unwitnessed death, is kept beside the LLM's "death".
    same = [e for e in beside if e.name == mention.event or (e.start, e.end) == (start, end)]
    marks = set().union(*(event.marks for event in same)) - {"past"}
    reading.events = [event for event in reading.events if event not in same]
    reading.events.append(
        Event(
            name=mention.event,
            sentence=reading.sentence,
            start=start,
            end=end,
            status=mention.status,
            marks=marks | {"past"} if mention.history else marks,
            found_by="llm",
            hint=mention.date,
        )
    )
    return True


@lru_cache(16)
def _form(kinds: tuple[str, ...]) -> type[Any]:
    kind: Any = Literal[kinds]
    mention = create_model("Mention", __base__=_Mention, event=kind)
    return create_model("Events", events=(list[mention], ...))  # type: ignore[valid-type]
