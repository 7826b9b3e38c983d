"""Scores the local extractor on MACCROBAT and on the NegEx/ConText sentences.

    python -m clingate_lab.results.extraction --data DIR

That lists the mistakes on the development half, the only one that the rules were tuned on.
"""

import csv
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

from clingate_agents.adjudication import Adjudicator, Event
from clingate_agents.adjudication.readings import status_of
from clingate_agents.adjudication.scan import cues
from clingate_agents.records import Document, Record
from clingate_lab.markdown import shown
from clingate_text.context import Context
from clingate_text.phrases import tokenize
from clingate_text.times import find_times
from clingate_tools.evaluation.intervals import Array, Interval, bootstrap, share

Split = Literal["development", "test"]

# MACCROBAT's types are broad, so these patterns say which of its spans are events of ours. They
# were fixed before any score was seen, and use none of the extractor's vocabulary.
FAMILIES = {
    "death": (
        r"\bdied|death|deceased|expired|passed away|succumb|\bdead",
        "death found_dead sudden_death",
    ),
    "infarction": (
        r"myocardial infarc|\b(a|n?ste)?mi\b|heart attack|coronary syndrome",
        "myocardial_infarction",
    ),
    "arrest": (
        r"(cardi|heart|circul).* arrest|ventricular (fib|tachy|arrh)"
        r"|torsade|asystol|arrhythmi|\bv[ft]\b",
        "cardiac_arrest terminal_arrest arrhythmia",
    ),
    "heart failure": (
        r"(heart|cardiac|ventricular) (failure|insuff)|\bc?hf\b|cardiogenic"
        r"|pulmonary o?edema|cardiomyopath",
        "heart_failure acute_heart_failure cardiomyopathy",
    ),
    "stroke": (r"stroke|cerebrovascular acc|\bcva\b|(cerebr|brain|lacun).* infarc", "stroke"),
    "bleeding": (
        r"bleed|ha?emorrhag(e|ing)|ha?ematemesis|mela?ena|subdural|tamponade",
        "bleeding other_bleeding brain_hemorrhage subdural tamponade",
    ),
    "embolism": (r"pulmonary (thrombo)?embol|\bpe\b", "pulmonary_embolism"),
    "cancer": (
        r"cancer|carcinoma|sarcoma|lymphoma|leuka?emia|melanoma|myeloma|blastoma|malignanc"
        r"|metasta[st]|tumou?r|neoplas",
        "cancer",
    ),
    "infection": (
        r"sepsis|septic|pneumoni(a|tis)\b|infection|meningitis|abscess|tuberculosis",
        "sepsis pneumonia infection",
    ),
}
_EVENT_TYPES = {
    "Disease_disorder",
    "Sign_symptom",
    "Outcome",
    "History",
    "Family_history",
    "Coreference",
}


@dataclass
class Span:
    type: str
    start: int
    end: int
    text: str
    negated: bool = False
    dates: list["Span"] = field(default_factory=list)

    def overlaps(self, start: int, end: int) -> bool:
        return self.start < end and start < self.end


def in_split(key: str, split: Split) -> bool:
    return hashlib.sha256(key.encode()).digest()[0] % 2 == (split == "test")


def read_brat(path: Path) -> list[Span]:
    spans: dict[str, Span] = {}
    rows = [line.split("\t") for line in path.read_text("utf-8").splitlines() if "\t" in line]
    for name, body, *text in rows:
        kind, *places = re.split(r"[ ;]", body)
        if name[0] == "T":
            spans[name] = Span(kind, int(places[0]), int(places[-1]), text[0])
    found = list(spans.values())
    spans |= {n: spans[body.split()[0].split(":")[1]] for n, body, *_ in rows if n[0] == "E"}
    for _, body, *_ in rows:
        kind, *names = [word.split(":")[-1] for word in body.split()]
        if kind == "POLARITY" and names[0] in spans:
            spans[names[0]].negated = names[1] == "NEG"
        elif kind == "OVERLAP":
            group = [spans[each] for each in names if each in spans]
            for span in group:
                span.dates += [each for each in group if each.type == "Date"]
    return found


def maccrobat(data: Path, split: Split, errors: bool) -> Iterator[tuple[str, Interval | None]]:
    adjudicator = Adjudicator()
    family_of = {kind: name for name, (_, kinds) in FAMILIES.items() for kind in kinds.split()}
    counts, marks = [], defaultdict(list)
    for number, path in enumerate(sorted((data / "open/maccrobat/brat").glob("*.ann"))):
        if not in_split(path.stem, split):
            continue
        text, spans = path.with_suffix(".txt").read_bytes().decode(), read_brat(path)
        extraction = adjudicator.read(Record("", (Document("", text),))).extraction
        ours = [(family_of[e.name], e) for e in extraction.events if e.name in family_of]
        gold = [
            (family, span)
            for span in spans
            for family, (pattern, _) in FAMILIES.items()
            if span.type in _EVENT_TYPES and re.search(pattern, span.text, re.IGNORECASE)
        ]
        pairs = [(s, e) for a, s in gold for b, e in ours if a == b and s.overlaps(*_place(e))]
        # A span outside the patterns, such as an abbreviation, still confirms a mention.
        events = [span for span in spans if span.type in _EVENT_TYPES]
        right = [e for _, e in ours if any(span.overlaps(*_place(e)) for span in events)]
        strict = len({id(event) for _, event in pairs})
        found = {id(span): (span, event) for span, event in pairs}
        named = [{family for family, _ in side} for side in (ours, gold)]
        recalled = sum(id(span) in found for _, span in gold)
        by_report = [len(named[0] & named[1]), *map(len, named)]
        counts.append([strict, len(right), len(ours), recalled, len(gold), *by_report])
        if errors:
            print("missed", [span.text for _, span in gold if id(span) not in found])
            print("extra", [_around(text, *_place(e)) for _, e in ours if e not in right])
        for span, event in found.values():
            if span.type in ("Disease_disorder", "Sign_symptom"):
                marks["negation"].append((span.negated == (event.status == "negated"), number))
                if errors and not marks["negation"][-1][0]:
                    print("negation", span.negated, _around(text, span.start, span.end, 70))
        for event in extraction.events:
            dated = next((s for s in spans if s.dates and s.overlaps(*_place(event))), None)
            if dated and (span := dated).type != "Date":
                said = _source(event, extraction.events)
                hit = any(said and _same_words(date.text, said) for date in span.dates)
                marks["date"].append((hit, number))
                sentence = event.sentence
                if any(date.overlaps(sentence.start, sentence.end) for date in span.dates):
                    marks["date, where it is in the event's sentence"].append((hit, number))
                    if errors and not hit:
                        print(
                            "date",
                            [d.text for d in span.dates],
                            repr(said),
                            event.words,
                            "|",
                            sentence.text,
                        )
        for sentence in extraction.sentences:
            times = [
                (sentence.start + t.start, sentence.start + t.end)
                for t in find_times(sentence.text)
            ]
            for span in spans:
                if span.type == "Date" and sentence.start <= span.start < sentence.end:
                    marks["dates found"].append((any(span.overlaps(*t) for t in times), number))
    table = np.array(counts)
    yield from bootstrap(lambda rows: _scores(table[rows].sum(0)), np.arange(len(table))).items()
    for name, rows in marks.items():
        yield name, share(*np.array(rows).T)


def _scores(counts: Array) -> dict[str, float]:
    strict, right, ours, recalled, gold, both, our_kinds, gold_kinds = counts
    precision, recall, loose = strict / ours, recalled / gold, right / ours
    return {
        "event precision": precision,
        "event recall": recall,
        "event F1": 2 * precision * recall / (precision + recall),
        "event F1, any annotated event confirms": 2 * loose * recall / (loose + recall),
        "event F1, each family once a report": 2 * both / (our_kinds + gold_kinds),
    }


def _place(event: Event) -> tuple[int, int]:
    return event.sentence.start + event.start, event.sentence.start + event.end


def _around(text: str, start: int, end: int, width: int = 14) -> str:
    return f"{text[max(start - width, 0) : start]}<{text[start:end]}>{text[end : end + width]}"


def _source(event: Event, events: list[Event]) -> str:
    """The words from which the event has its date."""
    same = (e.time_words for e in events if e.moments and e.moments == event.moments)
    return event.time_words or next(filter(None, same), "")


def _same_words(gold: str, ours: str) -> bool:
    first, second = ({t.key for t in tokenize(each)} - {"the", ","} for each in (gold, ours))
    return len(first & second) >= min(2, len(first), len(second))


def negex(data: Path, split: Split, errors: bool) -> Iterator[tuple[str, Interval | None]]:
    """The set gives each target, so this scores the context rules alone."""
    path = data / "evaluation-only/negex-context/rsAnnotations-1-120-random.txt"
    lines = path.read_text("utf-8", errors="replace").splitlines()[1:]
    marks = defaultdict(list)
    for _, target, sentence, negation, temporality, _ in csv.reader(lines, delimiter="\t"):
        key = " ".join(sentence.lower().split())
        if not in_split(key, split):
            continue
        pattern = r"\s+".join(map(re.escape, target.upper().split()))
        found = re.search(pattern, sentence) or re.search(pattern, sentence, re.IGNORECASE)
        tokens = tokenize(sentence)
        inside = [
            i
            for i, t in enumerate(tokens)
            if found and t.start < found.end() and found.start() < t.end
        ]
        context = Context(cues(), tokens, inside)
        said = context.marks(inside[0], inside[-1] + 1) if inside else set()
        status = status_of(said - {"relative"})
        hit = (status == "negated") == (negation == "Negated")
        marks["negation"].append((hit, key))
        marks[f"negation, of those {negation.lower()}"].append((hit, key))
        marks["history or not"].append((("past" in said) == (temporality == "Historical"), key))
        if errors and not hit:
            print(negation, "|", target[:40], "|", sentence)
    for name, rows in sorted(marks.items()):
        hits, cases = zip(*rows, strict=True)
        yield name, share(np.array(hits), np.array(cases))


def main(
    data: Annotated[Path, typer.Option(envvar="CLINGATE_DATA", exists=True, file_okay=False)],
) -> None:
    for measure in (maccrobat, negex):
        for name, found in measure(data, "development", True):
            print(f"{measure.__name__}: {name}: {shown(found)}")


if __name__ == "__main__":
    typer.run(main)
