"""Finds what a sentence states outright: "died of sepsis", "diagnosed with ehrlichiosis"."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from clingate_agents.adjudication.events import DEATHS, DIAGNOSIS, UNLISTED, Event
from clingate_agents.adjudication.scan import Scan
from clingate_agents.adjudication.vocabulary import Vocabulary, is_grave, unlisted_kind
from clingate_text.phrases import Match

# How many words after "died" its cause may come, how many that has, and how often "died" counts.
_REACH, _WORDS, _DEATHS = 16, 6, 4


def mark_causes(
    scan: Scan, found: Mapping[Match, Event], vocabulary: Vocabulary
) -> Iterator[Event]:
    """Marks the terms that are causes. If no term is, gives an event for the unknown words."""
    context = scan.context
    ills = {term.first: weight for term in found if (weight := vocabulary.kinds[term.label].weight)}
    grave = {at for at, weight in ills.items() if weight in ("acute", "chronic")}
    vague = [cue.first for cue in context.cues("vague")]
    for cue in context.cues("names_cause")[:1]:
        bare = all(at < cue.last for at in (*vague, *(term.last - 1 for term in found)))
        if bare and not ills and scan.sentence.section != "relative":
            yield from _unlisted(scan, cue)
    deaths = [term for term, event in found.items() if term.label in DEATHS and event.happened]
    for death in deaths[:_DEATHS]:
        for cue in context.cues("because"):
            if not death.first <= cue.first <= death.last + _REACH:
                continue
            # In "died after a stroke of the left side", the "of" is the stroke's.
            between = range(death.last, cue.first)
            if context.stops("because").intersection(between) and grave.intersection(between):
                break
            named = [e for t, e in found.items() if context.reaches("because", cue, *t[:2])]
            for event in named:
                event.marks.add("cause")
            joined = all(at in scan.timed or scan.keys[at] in ("as", "a", "the") for at in between)
            verb = joined and scan.keys[death.first] != "death"
            known = named or any(cue.last <= at < _end(scan, cue) for at in (*ills, *vague))
            for event in [] if known else _unlisted(scan, cue):
                # Further from the verb, only "due to" and the like, before an illness's name.
                if verb or (event.name != UNLISTED and cue.last - cue.first > 1):
                    yield event
                    return


def unlisted_diagnoses(scan: Scan, ills: Sequence[Event]) -> Iterator[Match]:
    """The first diagnosis that is none of `ills`, and has the form of a serious illness."""
    for cue in scan.context.cues("diagnosed"):
        if cue.label == "before" and (last := _end(scan, cue)) > cue.last:
            start, end = scan.span(cue.last, last)
            known = any(start < event.end and event.start < end for event in ills)
            if not known and is_grave(scan.words(cue.last, last)):
                yield Match(cue.last, last, DIAGNOSIS)
                return


def _end(scan: Scan, cue: Match) -> int:
    words = takewhile(lambda key: key not in ",.;", scan.keys[cue.last : cue.last + _WORDS])
    return cue.last + len([*words])


def _unlisted(scan: Scan, cue: Match) -> list[Event]:
    last = _end(scan, cue)
    if last == cue.last or not scan.keys[cue.last].isalpha():
        return []
    (start, end), name = scan.span(cue.last, last), unlisted_kind(scan.words(cue.last, last))
    marks = {"cause"} | (scan.context.marks(cue.last, last) & {"certified", "autopsy"})
    return [Event(name=name, sentence=scan.sentence, start=start, end=end, marks=marks)]
