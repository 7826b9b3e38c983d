"""The examples that the encoder and the routing, emergency and domain heads learn from."""

import hashlib
import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from clingate_server.model.facts import Fact, split
from clingate_server.model.heads import CLINICAL, LAY, OUTSIDE
from clingate_server.model.reading import Floats
from clingate_server.training import frames, labels, perturb, sources, splits

EXAMS = ("s-medqa", "craft-md", "mediq-dev", "medqa-test")
INTERVIEWERS = ("gpt4_1106", "gpt3_1106", "mistral-v2")

_EMERGENCY = {"E": 1.0, "U": 0.1, "R": 0.0}
_WRITTEN = {"vignettes": CLINICAL, "complaints": LAY} | dict.fromkeys(
    ["triage", "red_flags", "turns"]
)
LACKING = ("Dental", "ENT", "Ophthalmology")
MENTIONS_PATIENT = re.compile(r"\b(old|years?|yrs?|patient|male|female|child|wom[ae]n|man|lady)\b")


@dataclass(frozen=True, kw_only=True)
class Example:
    """A state and whichever of the three labels are known for it."""

    source: str
    split: str
    facts: list[Fact]
    cluster: str = ""
    specialty: Floats | None = None
    emergency: float | None = None
    domain: str | None = None

    def prefix(self, length: int) -> "Example":
        """The first facts keep the specialty. What made the case an emergency may come later."""
        if length >= len(self.facts):
            return self
        calm = self.emergency is not None and self.emergency < 0.5
        return replace(self, facts=self.facts[:length], emergency=self.emergency if calm else None)


def load(data: Path) -> list[Example]:
    """Every example of the train and select splits. Nothing here reads a label of the others."""
    rng = random.Random(0)
    cases = list(_cases(data))
    patients = [*cases, *_retold(data, cases), *_written()]
    examples = [*patients, *_phrases(data), *_framed(rng), *_outside(data)]
    examples = [*_with_urgency(examples), *_perturbed(patients, rng)]
    return [example for example in examples if example.facts]


def conversation(turns: list[dict[str, str]]) -> list[Fact]:
    return split(messages=[(turn["role"], turn["content"]) for turn in turns])


def _cases(data: Path) -> Iterator[Example]:
    """Public cases: the expert's specialty where there is one, and model-made labels otherwise."""
    places = splits.committed()
    ours = {id: (codes, urgency) for id, codes, urgency in labels.table("model_labels")}
    readers = sources.s_medqa, sources.craft_md, sources.mediq, sources.medqa
    for row in chain(*(read(data) for read in (*readers, sources.trec, sources.medxpertqa))):
        if row.id not in ours:
            continue
        codes, urgency = ours[row.id]
        source = row.id.split("/")[0]
        if source.startswith("smedqa"):
            source, codes = "s-medqa", labels.code_of(row.label)
        patient = not codes.startswith("none")
        yield Example(
            source=source,
            split=places[row.id].split,
            cluster=places[row.id].cluster,
            facts=split(row.text),
            specialty=labels.distribution(codes) if patient else None,
            emergency=_EMERGENCY[urgency],
            domain=CLINICAL if patient else OUTSIDE,
        )


def _retold(data: Path, cases: list[Example]) -> Iterator[Example]:
    """The same cases as atomic facts, as interviews, and as summaries of those interviews."""
    places = splits.committed()
    known = {case.cluster: case for case in cases if case.specialty is not None}
    tiers = (sources.evimed(data, tier) for tier in ("derm", "agentclinic"))
    for row in chain(sources.mediq(data), *tiers):
        if case := known.get(places[row.id].cluster):
            yield replace(case, source="atomic", facts=split(facts=row.facts))
    told: dict[str, list[tuple[str, str, list[Fact]]]] = defaultdict(list)
    for llm in INTERVIEWERS[:2]:
        for record in sources.recorded(data, "dialogues", llm):
            if record["trial"] == 0:
                facts = conversation(record["multiturn_conversation"])
                told[record["case_id"]].append(("interview", LAY, facts))
    for record in sources.recorded(data, "answers", INTERVIEWERS[0]):
        if record["trial"] == 1:
            facts = split(record["summarized_conversation"])
            told[record["case_id"]].append(("summary", CLINICAL, facts))
    for case_id, tellings in told.items():
        if case := known.get(places[f"craft-md/{case_id}"].cluster):
            # An interview lacks the examination, which may be what showed the emergency.
            emergency = None if case.emergency == 1 else case.emergency
            for source, domain, facts in tellings:
                yield replace(case, source=source, facts=facts, domain=domain, emergency=emergency)


def _held_out(text: str) -> str:
    return "select" if zlib.crc32(text.encode()) % 8 == 0 else "train"


def _exchange(text: str) -> list[Fact]:
    """A patient's words, after a doctor's question and `||` if there is one."""
    question, _, reply = text.rpartition("||")
    return split(messages=[("assistant", question), ("user", reply)])


def urgency_key(facts: Sequence[Fact]) -> str:
    """Names a text in `urgency_labels.tsv` without quoting it."""
    return hashlib.sha256(" ".join(fact.text for fact in facts).encode()).hexdigest()[:10]


def _with_urgency(examples: list[Example]) -> Iterator[Example]:
    """Adds the urgency labels made for single sentences, phrases and retellings."""
    known = {key: _EMERGENCY[urgency] for key, urgency in labels.table("urgency_labels")}
    for example in examples:
        yield replace(example, emergency=known.pop(urgency_key(example.facts), example.emergency))
    for example in examples:
        for fact in example.facts if example.split == "train" else ():
            if (emergency := known.pop(urgency_key([fact]), None)) is not None:
                yield Example(source="sentence", split="train", facts=[fact], emergency=emergency)


def _framed(rng: random.Random) -> Iterator[Example]:
    for urgency, text in frames.statements(rng):
        facts, emergency = _exchange(text), _EMERGENCY[urgency]
        yield Example(source="framed", split=_held_out(text), facts=facts, emergency=emergency)


def _written() -> Iterator[Example]:
    for source, domain in _WRITTEN.items():
        for codes, urgency, text in labels.table(f"written/{source}"):
            yield Example(
                source=source,
                split=_held_out(text.partition("||")[0]),
                facts=_exchange(text),
                specialty=labels.distribution(codes),
                emergency=_EMERGENCY[urgency],
                domain=domain,
            )


def _phrases(data: Path) -> Iterator[Example]:
    """Findings and names of diseases, which teach vocabulary."""
    findings = (("findings", codes, text) for codes, text in labels.table("written/findings"))
    diseases = (("icd10", labels.of_icd10(row.label), row.text) for row in sources.icd10(data))
    for source, codes, text in chain(findings, diseases):
        if codes:
            target = labels.distribution(codes)
            yield Example(source=source, split="train", facts=[Fact(text)], specialty=target)


def _outside(data: Path) -> Iterator[Example]:
    outside = Example(source="", split="train", facts=[], emergency=0.0, domain=OUTSIDE)
    for kind, text in labels.table("written/outside"):
        # An emergency in another language is still one; the gate cannot tell.
        emergency = 0.0 if kind == "off_topic" else None
        facts = split(text)
        yield replace(
            outside, source="outside", split=_held_out(text), facts=facts, emergency=emergency
        )
    for part, name in (("train", "train"), ("val", "select")):
        for row in list(sources.clinc(data, part))[::5]:
            yield replace(outside, source="clinc", split=name, facts=split(row.text))
    places = splits.committed()
    for row in sources.medmcqa(data):
        name = places[row.id].split
        if name in ("train", "select") and not MENTIONS_PATIENT.search(row.text.lower()):
            yield replace(
                outside,
                source="medmcqa",
                split=name,
                facts=split(row.text),
                specialty=labels.distribution("other") if row.label in LACKING else None,
            )


def _perturbed(patients: list[Example], rng: random.Random) -> Iterator[Example]:
    plain = [p for p in patients if p.domain in (CLINICAL, LAY) and p.source != "interview"]
    for source, rewrite in (("negated", perturb.negated), ("gibberish", perturb.gibberish)):
        for case in rng.sample(plain, 600):
            facts = rewrite(case.facts[: rng.randint(1, 8)], rng)
            yield Example(source=source, split=case.split, facts=facts, domain=OUTSIDE)
