"""`specialty` on each way of telling a case, and on Medical-OpenJev's three tiers."""

from collections.abc import Iterator
from pathlib import Path

from clingate_server.engine.model import Model
from clingate_text import split
from clingate_tools.datasets import held_out, interviews, sources, splits
from clingate_tools.evaluation import policy
from clingate_tools.evaluation.answers import ask
from clingate_tools.evaluation.cases import Case, State, growing
from clingate_tools.evaluation.intervals import share
from clingate_tools.evaluation.report import Section, Table
from clingate_tools.evaluation.section import measure


def sections(model: Model, data: Path, name: str) -> Iterator[tuple[str, Section]]:
    places = splits.committed()
    vignettes = held_out.vignettes(data, name)
    expert = {case.id: case.states[-1].right for case in vignettes}
    atomic = {
        cluster: growing(cluster, split(facts=row.facts), expert[cluster])
        for row in sources.mediq(data)
        if (cluster := places[row.id].cluster) in expert
    }
    for title, about, cases in (
        (
            "vignettes",
            "S-MedQA, labelled by a medical expert.",
            held_out.whole_vignettes(data, name),
        ),
        ("sentence by sentence", "The same vignettes, a sentence to a turn.", vignettes),
        (
            "first sentence",
            "The first sentence of each vignette, with the whole case's label.",
            [Case(case.id, case.states[:1]) for case in vignettes],
        ),
        ("atomic facts", "The same cases, as MediQ split them.", list(atomic.values())),
        (
            "lay complaints",
            "Gretel's complaints. Any specialty that a fixed table gives the diagnosis is right.",
            held_out.complaints(data, name),
        ),
        (
            "interviews",
            "GPT-4's interviews in CRAFT-MD, with each state model-labelled as it stands.",
            interviews.routed(data, name) if name != "train" else held_out.interviews(data, name),
        ),
    ):
        yield f"specialty: {title}", measure(about, ask(model, "specialty", cases))


def tiers(model: Model, data: Path, name: str) -> Section:
    places = splits.committed()
    labelled = (*held_out.interviews(data, name), *held_out.vignettes(data, name))
    right = {case.id: case.states[-1].right for case in labelled}
    groups = {}
    for title, tier in (("dermatology", "derm"), ("multi-system", "agentclinic")):
        rows = [row for row in sources.evimed(data, tier) if places[row.id].split == name]
        groups[title] = [(places[row.id].cluster, row.facts) for row in rows]
    right |= {cluster: frozenset(["Dermatology"]) for cluster, _ in groups["dermatology"]}
    if name == "test":
        groups["rare disease"] = [(row.id, row.facts) for row in sources.evimed(data, "rdc")]

    table: Table = {}
    asked = {}
    for title, group in groups.items():
        cases = [
            Case(id, [State(split(facts=f), right.get(id, frozenset()), turns=len(f))])
            for id, f in group
        ]
        answers = asked[title] = ask(model, "specialty", cases)
        known = answers[answers.labelled]
        table[title] = {"accuracy": share(known.correct, known.case)}
        for max_error in (0.10, 0.30):
            table[title] |= policy.at(answers, max_error)
    return Section(
        "specialty on EviMed's atomic facts. Accuracy and error are on the labelled cases.",
        {"Tiers": table, **policy.reasons(asked)},
        ["The rare-disease cases have no specialty label, and belong to the test split alone."],
    )
