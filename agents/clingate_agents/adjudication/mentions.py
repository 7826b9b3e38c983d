"""The local extractor: terms from the vocabulary, read in their context."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from clingate_agents.adjudication.context import Context
from clingate_agents.adjudication.events import DEATHS, Event, Status
from clingate_agents.adjudication.phrases import Match, Token, tokenize
from clingate_agents.adjudication.sentences import Sentence
from clingate_agents.adjudication.times import Time, find_times
from clingate_agents.adjudication.vocabulary import Vocabulary

_STATUSES: tuple[Status, ...] = ("relative", "negated", "hypothetical", "possible")
# Cues that say nothing of an event by being near it.
_NOT_MARKS = {"because", "vague", "people"}
_CAUSE_REACH = 16


@dataclass
class Reading:
    """A sentence's events and times. `clauses` are the offsets at which its parts start."""

    sentence: Sentence
    events: list[Event]
    times: list[Time]
    clauses: list[int]
    tokens: list[Token] = field(repr=False)
    # Its cues, if they are wanted for a sentence that names no event.
    stays: bool = False


def read(sentences: Sequence[Sentence], vocabulary: Vocabulary) -> Iterator[Reading]:
    relative_pronoun = ""
    for sentence in sentences:
        tokens, times = tokenize(sentence.text), find_times(sentence.text)
        terms = vocabulary.find(tokens)
        timed = {at for t in times for at, k in enumerate(tokens) if t.start <= k.start < t.end}
        terms = [term for term in terms if not timed.issuperset(range(term.first, term.last))]
        shielded = timed.union(*(range(term.first, term.last) for term in terms))
        context = Context(tokens, shielded)
        people = [cue.label for cue in context.cues("people") if cue.first == 0]
        about_patient = "patient" in people or bool(times and times[0].start == 0)
        section = sentence.section
        if section in ("relative", "past", "hypothetical") and about_patient:
            section = (
                "" if section == "relative" or any(t.label in DEATHS for t in terms) else section
            )
        if tokens and tokens[0].key == relative_pronoun:
            section = "relative"
        events = [_event(sentence, tokens, context, term, section) for term in terms]
        events += _causes(
            sentence, tokens, context, list(zip(terms, events, strict=True)), vocabulary
        )
        if any(event.status == "relative" for event in events) and section != "relative":
            relative_pronoun = next((each for each in people if each != "patient"), "")
        elif section != "relative":
            relative_pronoun = ""
        clauses = {tokens[at].start for at in context.stops("clause")}
        clauses |= {token.start for token in tokens if token.key == ";"}
        stays = bool(context.cues("stay"))
        yield Reading(sentence, events, times, sorted(clauses), tokens, stays)


def status_of(marks: set[str]) -> Status:
    doubts = marks - {"possible"} if "confirmed" in marks else marks
    return next((status for status in _STATUSES if status in doubts), "affirmed")


def _event(
    sentence: Sentence, tokens: list[Token], context: Context, term: Match, section: str
) -> Event:
    first, last, name = term
    # "He did not recover and died" denies no death, and nor does "if" reach a "died" far off.
    verb = not any(token.key in ("death", "scd", "fatal") for token in tokens[first:last])
    final = name in DEATHS or name == "death_record"
    marks = context.marks(first, last, tight=final and verb) - _NOT_MARKS
    if final and not verb and "negated" in marks:
        marks &= context.marks(first, last, tight=True) | (marks - {"negated"})
    if section and not (final and verb and section == "hypothetical"):
        marks.add(section)
    if final:
        marks -= {"past", "possible", "resolved"} if name != "sudden_death" else {"past"}
    start, end = tokens[first].start, tokens[last - 1].end
    return Event(
        name=name, sentence=sentence, start=start, end=end, status=status_of(marks), marks=marks
    )


def _causes(
    sentence: Sentence,
    tokens: list[Token],
    context: Context,
    found: list[tuple[Match, Event]],
    vocabulary: Vocabulary,
) -> list[Event]:
    """Marks what follows "died of". If no term does, that is an event too: a cause not known here."""
    deaths = [term for term, event in found if term.label in DEATHS and event.happened]
    for term in deaths:
        near = (
            c for c in context.cues("because") if term.first <= c.first <= term.last + _CAUSE_REACH
        )
        for cue in near:
            between = [t.label for t, _ in found if term.last <= t.first < cue.first]
            if any(at in context.stops("because") for at in range(term.last, cue.first)) and (
                cue.last - cue.first == 1 and any(vocabulary.kinds[n].weight for n in between)
            ):
                break
            named = [e for t, e in found if context.reaches("because", cue, t.first, t.last)]
            for event in named:
                event.marks.add("cause")
            words = [*takewhile(lambda token: token.key not in ",.;", tokens[cue.last :])][:6]
            vague = any(cue.last <= each.first < cue.last + 3 for each in context.cues("vague"))
            beside = cue.first <= term.last and words and words[0].key.isalpha()
            if beside and not named and not vague and tokens[term.first].key != "death":
                start, end = words[0].start, words[-1].end
                name = "unlisted_cause"
                return [Event(name=name, sentence=sentence, start=start, end=end, marks={"cause"})]
    return []
