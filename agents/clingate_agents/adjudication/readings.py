"""The local extractor: terms from the vocabulary, read in their context."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from clingate_agents.adjudication.deaths import death_marks
from clingate_agents.adjudication.events import DEATH_RECORD, DEATHS, Event, Status
from clingate_agents.adjudication.persons import Persons
from clingate_agents.adjudication.scan import Scan
from clingate_agents.adjudication.sentences import Sentence
from clingate_agents.adjudication.stated import mark_causes, unlisted_diagnoses
from clingate_agents.adjudication.vocabulary import Vocabulary
from clingate_text.phrases import Match, Token
from clingate_text.times import Time

_STATUSES: tuple[Status, ...] = ("relative", "negated", "hypothetical", "possible")
_OF_SENTENCES = ("stay", "person", "onward", "living", "ward")
# Cues that say nothing of an event by being near it.
_NOT_MARKS = {"because", "vague", "joined", "names_cause", "lifespan", "lost", *_OF_SENTENCES}


@dataclass
class Reading:
    """A sentence's events and times. `clauses` are the offsets at which its parts start."""

    sentence: Sentence
    events: list[Event]
    times: list[Time]
    clauses: list[int]
    tokens: list[Token] = field(repr=False)
    # Cues that bear on the whole sentence, even one that names no event.
    cues: frozenset[str] = frozenset()
    # Whether it tells more of the patient.
    moves_on: bool = False


def read(sentences: Sequence[Sentence], vocabulary: Vocabulary) -> Iterator[Reading]:
    persons, redefined = Persons(sentences), set[str]()
    for sentence in sentences:
        scan = Scan(sentence, vocabulary, redefined, persons.aliases)
        tokens, context = scan.tokens, scan.context
        marks = {term: context.marks(term.first, term.last) - _NOT_MARKS for term in scan.terms}
        persons.follow(scan, [term for term in marks if "relative" in marks[term]])
        if context.cues("lost"):
            persons.mourn()
        found = {term: _event(scan, term, marks[term], persons) for term in marks}
        events = [*found.values(), *mark_causes(scan, found, vocabulary)]
        events += _diagnoses(scan, persons, events, vocabulary)
        clauses = {tokens[at].start for at in context.stops("clause")}
        clauses -= {tokens[cue.first + 1].start for cue in context.cues("joined")}
        clauses |= {token.start for token in tokens if token.key == ";"}
        whole = frozenset(filter(context.cues, _OF_SENTENCES))
        yield Reading(
            sentence, events, scan.times, sorted(clauses), tokens, whole, persons.moves_on
        )


def status_of(marks: set[str]) -> Status:
    doubts = marks - {"possible"} if "confirmed" in marks else marks
    return next((status for status in _STATUSES if status in doubts), "affirmed")


def _diagnoses(
    scan: Scan, persons: Persons, events: list[Event], vocabulary: Vocabulary
) -> list[Event]:
    ills = [event for event in events if vocabulary.kinds[event.name].weight]
    return [
        _event(scan, term, scan.context.marks(*term[:2]) - _NOT_MARKS, persons)
        for term in unlisted_diagnoses(scan, ills)
    ]


def _event(scan: Scan, term: Match, marks: set[str], persons: Persons) -> Event:
    dies, section = any(each.label in DEATHS for each in scan.terms), scan.sentence.section
    # A note often leaves a section without saying so.
    back = persons.opens_with_patient or 0 in scan.timed or scan.tokens[0].key in ("on", "today")
    if back and section not in ("cause", "autopsy") and (section == "relative" or dies):
        section = ""
    if term.label in (*DEATHS, DEATH_RECORD):
        marks = death_marks(scan, term, marks, section, persons)
        if "relative" in marks:
            persons.mourn()
    else:
        marks.update(filter(None, [section, "past" if "age" in marks and not dies else ""]))
        if persons.is_another(term.first):
            marks.add("relative")
    start, end = scan.span(term.first, term.last)
    return Event(
        name=term.label,
        sentence=scan.sentence,
        start=start,
        end=end,
        status=status_of(marks),
        marks=marks,
    )
