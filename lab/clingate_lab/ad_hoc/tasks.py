"""Ad hoc questions made from public data. The wording of the questions is model-written.

`fitting` and `held_out` share no task.
"""

import ast
import json
import random
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from clingate import Ask, Choice, Noul, Score
from clingate._rpc.request import build
from clingate.v1 import gate_pb2 as pb
from clingate_lab import examples, training_sets
from clingate_lab.criteria.examples import annotated
from clingate_tools.datasets import sources, splits

ROWS = 300
_AGE = re.compile(r"(\d+)-year-old")
_AGES = ["Under 18 years old", "18 to 39 years old", "40 to 64 years old", "65 or older"]
_CARE = ["Self-care or a routine visit", "A clinic appointment today", "Call emergency services"]
_SCALES = (
    ["Low", "Medium", "High"],
    ["Calm", "Worried", "Very anxious", "In a panic"],
    ["Cheap to treat", "Costly to treat"],
    ["No follow-up", "A phone call", "A visit to the doctor", "A stay in hospital", "Surgery"],
)
_FINDING = ("Does the patient have {}?", "Is there {}?", "Is {} present?", "The patient has {}.")


class Item(NamedTuple):
    state: str
    ask: Ask
    label: str
    # Items of one case are resampled together. By default the state is the case.
    case: str = ""

    @property
    def request(self) -> pb.DecideRequest:
        return build(self.state, {"q": self.ask}, None)


Tasks = dict[str, list[Item]]


def _noul(state: str, question: str, yes: bool, subject: str | None = None, case: str = "") -> Item:
    return Item(state, Ask(Noul(question), subject), "yes" if yes else "no", case)


def _score(state: str, question: str, levels: Sequence[str], level: int, case: str = "") -> Item:
    return Item(state, Ask(Score(question, levels)), levels[level], case)


def _age(state: str, years: float, question: str = "How old is the patient?") -> Item:
    return _score(state, question, _AGES, sum(years >= edge for edge in (18, 40, 65)))


def _choices(
    rows: Sequence[tuple[str, str]], question: str, count: Callable[[], int] = lambda: 255
) -> list[Item]:
    """The right label among `count` of the labels."""
    rng, names, items = random.Random(0), sorted({label for _, label in rows}), []
    for state, label in rows:
        others = [name for name in names if name != label]
        options = sorted([label, *rng.sample(others, min(count() - 1, len(others)))])
        items.append(Item(state, Ask(Choice(question, options)), label))
    return items


def _pairs(rows: Sequence[tuple[str, str]], question: str) -> list[Item]:
    """Half ask about the right label, and half about another."""
    rng, names = random.Random(0), sorted({label for _, label in rows})
    asked = [label if rng.random() < 0.5 else rng.choice(names) for _, label in rows]
    return [
        _noul(state, question.format(name.replace("_", " ")), name == label)
        for (state, label), name in zip(rows, asked, strict=True)
    ]


def _intents(data: Path, part: str, half: int) -> list[tuple[str, str]]:
    """Requests from every other one of CLINC's ten domains."""
    domains = json.loads((data / "open/clinc150/domains.json").read_bytes())
    wanted = {intent for name in sorted(domains)[half::2] for intent in domains[name]}
    return [(row.text, row.label) for row in sources.clinc(data, part) if row.label in wanted]


def _spans(data: Path, kind: str) -> Iterator[tuple[str, list[str], str, bool]]:
    """MACCROBAT's spans of one kind: the sentence, its neighbours, the span, and its denial."""
    for file in sorted((data / "open/maccrobat/brat").glob("*.ann")):
        text, marks = file.with_suffix(".txt").read_text("utf-8"), file.read_text("utf-8")
        events = dict(re.findall(r"(?m)^(E\d+)\t\w+:(T\d+)", marks))
        denied = {events.get(event) for event in re.findall(r"POLARITY (E\d+) NEG", marks)}
        lines = text.split("\n")
        for id, start, span in re.findall(rf"(?m)^(T\d+)\t{kind} (\d+) \d+\t(.+)", marks):
            at = text.count("\n", 0, int(start))
            yield lines[at], lines[max(at - 1, 0) : at + 2], span.lower(), id in denied


def _findings(data: Path, rng: random.Random) -> Iterator[Item]:
    spans = list(_spans(data, "Sign_symptom"))
    for sentence, around, span, denied in spans:
        state = rng.choice([sentence, "\n".join(around)])
        if denied or rng.random() < 0.3:
            yield _noul(state, rng.choice(_FINDING).format(span), not denied)
        elif rng.random() < 0.1 and (other := rng.choice(spans)[2]) not in state.lower():
            yield _noul(state, rng.choice(_FINDING).format(other), False)


def _complaints(data: Path, rng: random.Random) -> Iterator[Item]:
    """One finding is affirmed, and those that it must be told from are denied."""
    spans = list(_spans(data, "Sign_symptom"))
    affirmed, denied = ([s for s in spans if s[3] == side] for side in (False, True))
    for right in rng.sample(affirmed, ROWS):
        shown = [right, *rng.sample(denied, 2)]
        ask = Ask(Choice("Which does the patient have?", sorted({s[2] for s in shown})))
        yield Item("\n".join(sorted(s[0] for s in shown)), ask, right[2])


def _exam_answers(path: Path, rng: random.Random) -> Iterator[Item]:
    """The answer among four, to questions that take knowledge or reasoning."""
    for row in map(json.loads, path.read_text("utf-8").strip().split("\n")):
        vignette, _, listed = row["question"].partition("Answer Choices:")
        options = [text.strip() for text in re.split(r"\([A-J]\) ", listed)[1:]]
        if len(set(options)) == len(options) >= 4:
            right = options.pop("ABCDEFGHIJ".index(row["label"][0]))
            state, question = sources.without_question(vignette)
            ask = Ask(Choice(question, sorted([right, *rng.sample(options, 3)])))
            yield Item(state or question, ask, right)


def _sampled(tasks: Tasks) -> Tasks:
    return {n: random.Random(0).sample(t, min(ROWS, len(t))) for n, t in tasks.items()}


def fitting(data: Path) -> Tasks:
    """From `open/` and our model-written examples. Some are beyond similarity, on purpose."""
    rng, places = random.Random(0), splits.committed()
    cases = [row for row in sources.craft_md(data) if places[row.id].split == "select"]
    table = sources.csv_rows(data / "open/craft-md/usmle_and_derm_dataset.csv")
    offered = {f"craft-md/{r['case_id']}": {r[f"choice_{i}"] for i in "1234"} for r in table}
    exams = [(c, sorted(offered[c.id])) for c in cases if c.answer in offered[c.id]]
    aged = [(case.text, int(age[1])) for case in cases if (age := _AGE.search(case.text))]
    intents = _intents(data, "val", 0)
    subjects = [
        (row.text, row.label) for row in training_sets.medmcqa(data) if row.label != "Dental"
    ]
    ddx = sources.csv_rows(
        data / "open/ddxplus-sample/Project_Val_Data_FewShot_Learning_588samples.csv"
    )
    told = [(ast.literal_eval(row["English Evidences"]), row["English Pathology"]) for row in ddx]
    interviews = [
        ("\n".join(f"{q} {'Yes' if a == 'True' else a}." for q, a in said.items()), label)
        for said, label in told
    ]
    urgent = [(text, "RUE".index(urgency)) for _, urgency, text in examples.table("written/triage")]
    grades = ["mild", "moderate", "severe"]
    sides = Noul("Is this urgent?", yes="A life-threatening emergency", no="A routine problem")

    def some() -> int:
        return rng.choice([2, 3, 5, 10, 20, 75])

    def either(rows: list[tuple[str, str]]) -> list[Item]:
        items = _choices(rows, "", lambda: 2)
        asked = [item.ask.question for item in items]
        orders = [rng.sample(list(each.options), 2) for each in asked if isinstance(each, Choice)]
        return [
            Item(item.state, Ask(Noul("", yes=a, no=b)), "yes" if a == item.label else "no")
            for item, (a, b) in zip(items, orders, strict=True)
        ]

    def shuffled(rows: list[tuple[str, str]]) -> list[tuple[str, str]]:
        return [(state, rng.choice(rows)[1]) for state, _ in rows]

    open_, states = data / "open", [state for state, _ in (*urgent[:150], *intents[::10], *aged)]
    categories = [(case.text, case.label) for case in cases]
    tasks = {
        "intent": _choices(intents, "What does the user want?", some),
        "category": _choices(categories, "Which specialty fits?", some),
        "exam subject": _choices(subjects, "Which subject is this from?", some),
        "interview": _choices(interviews, "What is the diagnosis?", some),
        "diagnosis": [Item(c.text, Ask(Choice("What is it?", o)), c.answer) for c, o in exams],
        "expert exam": list(
            _exam_answers(open_ / "medxpertqa/medxpertqa_sampled_text_input.jsonl", rng)
        ),
        "exam on a picture": list(
            _exam_answers(open_ / "medxpertqa/medxpertqa_mm_input.jsonl", rng)
        ),
        "short exam": list(_exam_answers(open_ / "medmcqa-dev/medmcqa_input.jsonl", rng)),
        "labels at random": _choices(shuffled(categories), "Which clinic has a free slot?", some),
        "which finding": list(_complaints(data, rng)),
        "finding": list(_findings(data, rng)),
        "finding again": list(_findings(data, rng)),
        "is it this intent": _pairs(intents, "Is the user asking about {}?"),
        "is it this disease": _pairs(interviews, "Could this be {}?"),
        "which side": either(intents),
        "is the draft right": [
            _noul(
                c.text, "Is this right?", (draft := rng.choice([c.answer, *o])) == c.answer, draft
            )
            for c, o in exams
        ],
        "older": [_noul(text, "Is the patient older than 35?", age > 35) for text, age in aged],
        "is it urgent": [
            _noul(text, "Does this need a doctor today?", level > 0) for text, level in urgent
        ],
        "urgent or routine": [
            Item(text, Ask(sides), "yes" if level == 2 else "no") for text, level in urgent
        ],
        "urgency": [
            _score(text, "How urgent is it?", ["Routine", "Urgent", "Emergency"], level)
            for text, level in urgent
        ],
        "severity": [
            _score(sentence, "How severe is it?", grades, grades.index(span))
            for sentence, _, span, _ in _spans(data, "Severity")
            if span in grades
        ],
        "levels at random": [
            _score(state, "How would you rate it?", levels, rng.randrange(len(levels)))
            for state in states
            for levels in [rng.choice(_SCALES)]
        ],
        "care needed": [
            _score(text, "What care is needed?", _CARE, level) for text, level in urgent
        ],
        "age": [_age(text, age) for text, age in aged],
    }
    return _sampled(tasks)


def held_out(data: Path) -> Tasks:
    """Names say the kind of text. A star marks a task that similarity cannot answer."""
    rng, places = random.Random(0), splits.committed()
    gretel = [(row.text, row.label) for row in sources.gretel(data)]
    deaths = [
        row | {"text": row["open_response"].replace("_x000D_", " ")}
        for row in sources.csv_rows(data / "evaluation-only/phmrc-adult/redacted_adult.csv")
        if 20 <= len(row["open_response"].split()) <= 120 and row["age_years"][:1].isdigit()
    ]
    causes = [(row["text"], row["gs_text34"]) for row in deaths]
    cases = [row for row in sources.s_medqa(data) if places[row.id].split == "test"]
    routes = [(case.text, case.label) for case in cases]
    lines = (data / "open/medqa-test-llm/questions.jsonl").read_text("utf-8").split("\n")
    offered = [sorted(set(json.loads(line)["options"].values())) for line in lines if line]
    exams = [
        (row, options)
        for row, options in zip(training_sets.medqa(data), offered, strict=True)
        if places[row.id].split == "test" and row.text and row.answer in options
    ]
    intents = _intents(data, "test", 1)
    negex = sources.csv_rows(
        data / "evaluation-only/negex-context/rsAnnotations-1-120-random.txt", "\t"
    )
    marked = [list(row.values())[1:4] for row in negex]
    findings = [
        _noul(sentence, f"Does the patient have {finding.lower()}?", status == "Affirmed")
        for finding, sentence, status in marked
        if finding.lower() in sentence.lower() and (status == "Negated" or rng.random() < 0.26)
    ]
    triage = ["Monitor at home", "See a doctor in weeks", "See a doctor in a day or two", "ER now"]
    lengths = ["Up to 6 words", "7 to 9 words", "10 words or more"]
    tasks = {
        "lay: diagnosis, of 5": _choices(gretel, "What is the diagnosis?", lambda: 5),
        "lay: diagnosis, of 22": _choices(gretel, "What is the diagnosis?"),
        "lay: cause of death, of 34": _choices(causes, "What was the cause of death?"),
        "clinical: specialty, of 15": _choices(routes, "Which specialty should see the patient?"),
        "other: intent, of 5": _choices(intents, "What does the user want?", lambda: 5),
        "other: intent, of 75": _choices(intents, "What does the user want?"),
        "clinical: exam answer, of 4*": [
            Item(row.text, Ask(Choice(row.question, options)), row.answer) for row, options in exams
        ],
        "clinical: finding or denial": findings,
        "clinical: criterion met": [
            _noul(
                "\n".join(map(str, e.facts)), "Is it met?", e.label == "met", e.criterion, e.patient
            )
            for e in annotated(data)
            if e.label == "met" or rng.random() < 0.25
        ],
        "lay: has this disease": _pairs(gretel, "Does the patient have {}?"),
        "other: is this intent": _pairs(intents, "Is this request about {}?"),
        "lay: needs an ambulance*": [
            _noul(row.text, "Should they call an ambulance?", row.label == "yes")
            for row in sources.triage_basu(data)
        ],
        "lay: died after 50*": [
            _noul(row["text"], "Was the deceased over 50?", float(row["age_years"]) > 50)
            for row in deaths
        ],
        "lay: triage, of 4": [
            _score(
                row.text,
                "How soon should they be seen?",
                triage,
                "ABCD".index(row.label[-1]),
                re.sub(r"/[EF]", "/E", row.id).replace("/NH", "/MH"),
            )
            for row in sources.triage_ramaswamy(data)
        ],
        "clinical: pulse, of 3*": [
            _score(case.text, "How fast is the pulse?", ["Slow", "Normal", "Fast"], level)
            for case in cases
            if (pulse := re.search(r"pulse (?:is |of )?(\d+)", case.text))
            for level in [(int(pulse[1]) >= 60) + (int(pulse[1]) > 100)]
        ],
        "other: length, of 3*": [
            _score(text, "How long is it?", lengths, sum(len(text.split()) > n for n in (6, 9)))
            for text, _ in intents
        ],
        "lay: age at death, of 4*": [
            _age(row["text"], float(row["age_years"]), "How old was the deceased?")
            for row in deaths
        ],
        "lay: study site, of 6*": _choices([(r["text"], r["site"]) for r in deaths], "Where?"),
        "clinical: best treatment, of 4*": [
            Item(row.text, Ask(Choice(row.question, options)), row.answer)
            for row, options in zip(training_sets.medqa(data), offered, strict=True)
            if places[row.id].split == "certify" and row.text and row.answer in options
            if re.search("treatment|management|therapy|next", row.question)
        ],
    }
    return _sampled(tasks)
