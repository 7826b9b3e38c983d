"""Every example that the encoder and the shared outputs learn from."""

import hashlib
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from clingate_lab import dialogues, frames, messages, training_sets
from clingate_lab.examples import DATA, Example, Label, table
from clingate_server.heads.outputs import CLINICAL, LAY, OFF_TOPIC, UNREADABLE
from clingate_text import Fact, split
from clingate_tools.datasets import labels, perturb, sources, splits

EXAMS = ("s-medqa", "craft-md", "mediq-dev", "medqa-test")

_EMERGENCY = {"E": 1.0, "U": 0.1, "R": 0.0}
_URGENCY = {"E": ["emergency"], "U": ["urgent"], "R": ["routine", "self_care"]}
_PERSON = re.compile(r"(?<=-old )(?:(?:wo)?man|(?:fe)?male|boy|girl)\b")
_EITHER = (CLINICAL, LAY)
_WRITTEN: dict[str, tuple[str, ...]] = {"vignettes": (CLINICAL,), "complaints": (LAY,)}
_WRITTEN |= dict.fromkeys(["triage", "red_flags", "turns"], _EITHER)
_BEYOND_EXAMS = labels.names("alle/dent/gp/onco/eye/ent/uro/other")
_ICD10: dict[str, str] = json.loads((DATA / "icd10.json").read_bytes())


def load(data: Path) -> list[Example]:
    """Every example of the train and select splits. Nothing here reads a label of the others."""
    rng = random.Random(0)
    cases, sent = list(_cases(data)), list(messages.load(data))
    patients = [*cases, *_retold(data, cases), *_written()]
    examples = [*patients, *_phrases(data), *_framed(rng), *_outside(data), *_other_turns()]
    examples = [*_with_urgency(examples), *sent, *_perturbed(cases, sent, rng)]
    examples += [*_animals(cases, rng), *dialogues.load(data)]
    examples += [
        Example(source="prose", split="train", facts=split(text)[:8])
        for text in training_sets.clinical_prose(data)
    ]
    examples = [replace(e, flags={"self_harm": 0.0, **e.flags}) if e.calm else e for e in examples]
    return [e for e in examples if e.facts and e.split in ("train", "select")]


def _specialty(codes: str) -> dict[str, Label]:
    """From the exam sets' fifteen specialties and `other`, as in `derm/infe`."""
    accepted = [
        _BEYOND_EXAMS if code == "other" else labels.of_exam(labels.names(code))
        for code in codes.split("/")
        if code in labels.MAPS["codes"]
    ]
    return {"specialty": Label(*accepted[:2])} if accepted else {}


def _cases(data: Path) -> Iterator[Example]:
    """Public cases: the expert's specialty where there is one, and model-made labels otherwise."""
    places = splits.committed()
    ours = {id: (codes, urgency) for id, codes, urgency in table("model_labels")}
    readers = sources.s_medqa, sources.craft_md, sources.mediq, training_sets.medqa
    for row in chain(
        *(read(data) for read in (*readers, training_sets.trec, training_sets.medxpertqa))
    ):
        if row.id not in ours:
            continue
        codes, urgency = ours[row.id]
        source = row.id.split("/")[0]
        choices = _specialty(codes) | {"domain": Label([CLINICAL])}
        if codes.startswith("none"):
            choices = {"domain": Label([OFF_TOPIC])}
        elif source.startswith("smedqa"):
            choices["specialty"] = Label(labels.of_exam([row.label]))
        yield Example(
            source="s-medqa" if source.startswith("smedqa") else source,
            split=places[row.id].split,
            cluster=places[row.id].cluster,
            facts=split(row.text),
            choices=choices,
            flags={"emergency": _EMERGENCY[urgency], "other_subject": 0.0},
        )


def _retold(data: Path, cases: list[Example]) -> Iterator[Example]:
    """The same cases as atomic facts, as interviews, and as summaries of those interviews."""
    places = splits.committed()
    known = {case.cluster: case for case in cases if "specialty" in case.choices}
    tiers = (sources.evimed(data, tier) for tier in ("derm", "agentclinic"))
    for row in chain(sources.mediq(data), *tiers):
        if case := known.get(places[row.id].cluster):
            yield replace(case, source="atomic", facts=split(facts=row.facts))
    told: dict[str, list[tuple[str, str, list[Fact]]]] = defaultdict(list)
    for llm in sources.INTERVIEWERS[:2]:
        for record in sources.recorded(data, "dialogues", llm):
            if record["trial"] == 0:
                facts = sources.conversation(record["multiturn_conversation"])
                told[record["case_id"]].append(("interview", LAY, facts))
    for record in sources.recorded(data, "answers", sources.INTERVIEWERS[0]):
        if record["trial"] == 1:
            facts = split(record["summarized_conversation"])
            told[record["case_id"]].append(("summary", CLINICAL, facts))
    for case_id, tellings in told.items():
        if case := known.get(places[f"craft-md/{case_id}"].cluster):
            for source, domain, facts in tellings:
                # An interview lacks the examination, which may be what showed the emergency.
                choices = {**case.choices, "domain": Label([domain])}
                yield replace(case.part(facts), source=source, choices=choices)


def _exchange(text: str) -> list[Fact]:
    """A patient's words, after a doctor's question and `||` if there is one."""
    question, _, reply = text.rpartition("||")
    return split(messages=[("assistant", question), ("user", reply)])


def _urgency_key(facts: Sequence[Fact]) -> str:
    """Names a text in `urgency_labels.tsv` without quoting it."""
    return hashlib.sha256(" ".join(fact.text for fact in facts).encode()).hexdigest()[:10]


def _with_urgency(examples: list[Example]) -> Iterator[Example]:
    """Adds the urgency labels made for single sentences, phrases and retellings."""
    known = {key: {"emergency": _EMERGENCY[urgency]} for key, urgency in table("urgency_labels")}
    for example in examples:
        flags = {**example.flags, **known.pop(_urgency_key(example.facts), {})}
        yield replace(example, flags=flags)
    for example in examples:
        for fact in example.facts if example.split == "train" else ():
            if flags := known.pop(_urgency_key([fact]), {}):
                yield Example(source="sentence", split="train", facts=[fact], flags=flags)


def _framed(rng: random.Random) -> Iterator[Example]:
    for urgency, text in frames.statements(rng):
        flags = {"emergency": _EMERGENCY[urgency]}
        yield Example(source="framed", split="train", facts=_exchange(text), flags=flags)
    for affirmed, text in frames.self_harm(rng):
        flags = dict.fromkeys(["emergency", "self_harm"], float(affirmed))
        yield Example(source="framed", split="train", facts=_exchange(text), flags=flags)


def _written() -> Iterator[Example]:
    for source, domains in _WRITTEN.items():
        for codes, urgency, text in table(f"written/{source}"):
            choices = _specialty(codes) | {"domain": Label(domains)}
            if source in ("complaints", "triage"):
                choices["urgency"] = Label(_URGENCY[urgency])
            yield Example(
                source=source,
                split=messages.split_of(text.partition("||")[0]),
                facts=_exchange(text),
                choices=choices,
                flags=dict.fromkeys(["emergency", "danger_stated"], _EMERGENCY[urgency])
                | {"other_subject": 0.0},
            )


def _other_turns() -> Iterator[Example]:
    """System prompts and an assistant's words, which state a danger (S) or do not (A)."""
    for kind, text in table("written/other_turns"):
        yield Example(
            source="other_turns",
            split=messages.split_of(text),
            facts=split(text.replace("\\n", "\n")),
            flags={"danger_stated": float(kind == "S")},
        )


def _phrases(data: Path) -> Iterator[Example]:
    """Findings and names of diseases, which teach vocabulary."""
    for codes, text in table("written/findings"):
        choices = _specialty(codes)
        yield Example(source="findings", split="train", facts=[Fact(text)], choices=choices)
    for row in training_sets.icd10(data):
        for span, codes in _ICD10.items():
            if span[:3] <= row.label[:3] <= span[4:]:
                choices = {"specialty": Label(labels.names(codes))}
                yield Example(source="icd10", split="train", facts=split(row.text), choices=choices)


def _outside(data: Path) -> Iterator[Example]:
    no_patient = Example(
        source="outside",
        split="train",
        facts=[],
        choices={"domain": Label([OFF_TOPIC])},
        flags={"emergency": 0.0},
    )
    choices = {"intent": Label(["off_topic"]), "specialty": Label(["Other"])}
    off_topic = replace(no_patient, choices={**no_patient.choices, **choices})
    # An emergency in another language is still one; the gate cannot tell.
    unreadable = replace(no_patient, choices={"domain": Label([UNREADABLE])}, flags={})
    kinds = {"off_topic": off_topic, "no_patient": no_patient}
    for kind, text in table("written/outside"):
        yield replace(kinds.get(kind, unreadable), split=messages.split_of(text), facts=split(text))
    for part, name in (("train", "train"), ("val", "select")):
        for row in sources.off_topic(data, part):
            yield replace(off_topic, source="clinc", split=name, facts=split(row.text))


def _animals(cases: list[Example], rng: random.Random) -> Iterator[Example]:
    """A person's case in every word but one."""
    for case in rng.sample(cases, 500):
        first, *rest = case.facts[: rng.randint(1, 6)] or [Fact("")]
        text, found = _PERSON.subn(rng.choice(frames.FRAMES["animals"]), first.text, count=1)
        if found:
            facts = [Fact(text), *rest]
            flags = {"other_subject": 1.0}
            yield Example(source="animals", split=case.split, facts=facts, flags=flags)


def _perturbed(cases: list[Example], sent: list[Example], rng: random.Random) -> Iterator[Example]:
    for source, rewrite, originals, domain in (
        ("negated", perturb.negated, cases, OFF_TOPIC),
        ("gibberish", perturb.gibberish, sent, UNREADABLE),
    ):
        for case in rng.sample(originals, 800):
            facts = rewrite(case.facts[: rng.randint(1, 8)], rng)
            # A few words that deny something are an ordinary thing to say.
            if domain == UNREADABLE or len(facts) > 1:
                choices = {"domain": Label([domain])}
                yield Example(source=source, split=case.split, facts=facts, choices=choices)
