"""The local extractor: terms from the vocabulary, read in their context."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile

from clingate_agents.adjudication.events import DEATHS, UNLISTED, Event, Status
from clingate_agents.adjudication.lists import data
from clingate_agents.adjudication.sentences import Sentence
from clingate_agents.adjudication.vocabulary import Vocabulary
from clingate_text.context import Context, Cues
from clingate_text.phrases import Match, Token, tokenize
from clingate_text.times import Time, find_times

_STATUSES: tuple[Status, ...] = ("relative", "negated", "hypothetical", "possible")
_OF_SENTENCES = ("stay", "person", "onward")
# Cues that say nothing of an event by being near it.
_NOT_MARKS = {"because", "vague", "people", "joined", "names_cause", *_OF_SENTENCES}
# How many words after "died" its cause may come, and how often a sentence may say "died".
_CAUSE_REACH, _DEATHS = 16, 4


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


def read(sentences: Sequence[Sentence], vocabulary: Vocabulary) -> Iterator[Reading]:
    # After "his mother had a stroke", a sentence that starts with "she" is still about her.
    pronoun = ""
    for sentence in sentences:
        tokens, times = tokenize(sentence.text), find_times(sentence.text)
        timed = {at for t in times for at, k in enumerate(tokens) if t.start <= k.start < t.end}
        terms = [t for t in vocabulary.find(tokens) if not timed.issuperset(range(t.first, t.last))]
        context = Context(
            cues(), tokens, timed.union(*(range(term.first, term.last) for term in terms))
        )
        people = [cue.label for cue in context.cues("people") if cue.first == 0]
        dies = any(term.label in DEATHS for term in terms)
        section = sentence.section
        # A note often leaves a section without saying so.
        if ("patient" in people or 0 in timed) and (section == "relative" or dies):
            section = section if section in ("cause", "autopsy") else ""
        if tokens and tokens[0].key == pronoun:
            section = "relative"
        found = {term: _event(sentence, tokens, context, term, section, dies) for term in terms}
        events = [*found.values(), *_causes(sentence, tokens, context, found, vocabulary)]
        if section != "relative":
            theirs = any(event.status == "relative" for event in events)
            pronoun = next((each for each in people if each != "patient" and theirs), "")
        clauses = {tokens[at].start for at in context.stops("clause")}
        clauses -= {tokens[cue.first + 1].start for cue in context.cues("joined")}
        clauses |= {token.start for token in tokens if token.key == ";"}
        whole = frozenset(filter(context.cues, _OF_SENTENCES))
        yield Reading(sentence, events, times, sorted(clauses), tokens, whole)


@cache
def cues() -> Cues:
    return Cues({name: roles for name, roles in data("cues").items() if name != "sections"})


def status_of(marks: set[str]) -> Status:
    doubts = marks - {"possible"} if "confirmed" in marks else marks
    return next((status for status in _STATUSES if status in doubts), "affirmed")


def _event(
    sentence: Sentence, tokens: list[Token], context: Context, term: Match, section: str, dies: bool
) -> Event:
    first, last, name = term
    marks = context.marks(first, last) - _NOT_MARKS
    if name in (*DEATHS, "death_record"):
        # "He did not recover and died" denies no death. "The risk of stroke or death" reaches far.
        noun = any(token.key in ("death", "dying", "scd", "fatal") for token in tokens[first:last])
        listed = first > 0 and tokens[first - 1].key in ("or", "nor")
        doubts = {"negated", "hypothetical"} if not noun else set() if listed else {"negated"}
        marks -= doubts - context.marks(first, last, tight=True)
        marks -= {"past", "age", "resolved", *(["possible"] if name != "sudden_death" else [])}
        section = section if noun or section != "hypothetical" else ""
    marks.update(filter(None, [section, "past" if "age" in marks and not dies else ""]))
    start, end = tokens[first].start, tokens[last - 1].end
    return Event(
        name=name, sentence=sentence, start=start, end=end, status=status_of(marks), marks=marks
    )


def _causes(
    sentence: Sentence,
    tokens: list[Token],
    context: Context,
    found: dict[Match, Event],
    vocabulary: Vocabulary,
) -> Iterator[Event]:
    """Marks what follows "died of". If no term does, gives an event for the unknown cause."""
    ills = {term.first: weight for term in found if (weight := vocabulary.kinds[term.label].weight)}
    grave = {at for at, weight in ills.items() if weight in ("acute", "chronic")}
    for cue in context.cues("names_cause")[:1]:
        after = [*(term.first for term in found), *(each.first for each in context.cues("vague"))]
        if all(at < cue.last for at in after) and not ills and sentence.section != "relative":
            yield from _unlisted(sentence, _next_words(tokens, cue))
    deaths = [term for term, event in found.items() if term.label in DEATHS and event.happened]
    for death in deaths[:_DEATHS]:
        for cue in context.cues("because"):
            if not death.first <= cue.first <= death.last + _CAUSE_REACH:
                continue
            # In "died after a stroke of the left side", the "of" is the stroke's.
            between = range(death.last, cue.first)
            if context.stops("because").intersection(between) and grave.intersection(between):
                break
            named = [e for t, e in found.items() if context.reaches("because", cue, *t[:2])]
            for event in named:
                event.marks.add("cause")
            words = _next_words(tokens, cue)
            end = cue.last + len(words)
            known = [*ills, *(each.first for each in context.cues("vague"))]
            verb = cue.first <= death.last and tokens[death.first].key != "death"
            unknown = not named and not any(cue.last <= at < end for at in known)
            if verb and unknown and (unlisted := _unlisted(sentence, words)):
                yield from unlisted
                return


def _next_words(tokens: list[Token], cue: Match) -> list[Token]:
    return [*takewhile(lambda token: token.key not in ",.;", tokens[cue.last :])][:6]


def _unlisted(sentence: Sentence, words: list[Token]) -> list[Event]:
    if not (words and words[0].key.isalpha()):
        return []
    start, end = words[0].start, words[-1].end
    return [Event(name=UNLISTED, sentence=sentence, start=start, end=end, marks={"cause"})]
