"""Cases with public labels only, by split. Certificates and reported figures come from these."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from clingate_text import split
from clingate_tools.datasets import diagnoses, labels, sources, splits
from clingate_tools.datasets.interviews import recorded, states
from clingate_tools.evaluation.cases import Case, State, growing


def _once(cases: Iterable[Case]) -> list[Case]:
    """Copies of a case share its id, and count once."""
    return list({case.id: case for case in cases}.values())


def messages(data: Path, name: str, question: str) -> list[Case]:
    """Real messages, model-labelled. Where no option is accepted, every act is wrong."""
    return [of_message(message, question) for message in sources.messages(data, name)]


def of_message(message: sources.Message, question: str) -> Case:
    accepted = frozenset(getattr(message, question) or ["Other"])
    return Case(message.id, [State(split(message.text), accepted)])


def vignettes(data: Path, name: str) -> list[Case]:
    """Each as an agent meets it that asks after every sentence."""
    places = splits.committed()
    return _once(
        growing(places[row.id].cluster, split(row.text), labels.of_exam([row.label]))
        for row in sources.s_medqa(data)
        if places[row.id].split == name
    )


def whole_vignettes(data: Path, name: str) -> list[Case]:
    return [Case(c.id, [c.states[-1]._replace(turns=1)]) for c in vignettes(data, name)]


def complaints(data: Path, name: str) -> list[Case]:
    """Lay complaints. Any specialty that treats the labelled diagnosis is right."""
    places = splits.committed()
    return _once(
        Case(row.text, [State(split(row.text), labels.names(labels.MAPS["gretel"][row.label]))])
        for row in sources.gretel(data)
        if places[row.id].split == name
    )


def final_specialties(data: Path) -> dict[str, frozenset[str]]:
    """Of each CRAFT-MD case, by cluster: the expert's label, or else its category."""
    places = splits.committed()
    right = {
        places[row.id].cluster: labels.names(labels.MAPS["craft-md"][row.label])
        for row in sources.craft_md(data)
    }
    right |= {places[row.id].cluster: frozenset([row.label]) for row in sources.s_medqa(data)}
    return {cluster: labels.of_exam(specialties) for cluster, specialties in right.items()}


def interviews(data: Path, name: str) -> list[Case]:
    """GPT-4's first interview of each case. Every turn has the final diagnosis's specialty."""
    right = final_specialties(data)
    return [
        Case(each.cluster, [s._replace(right=right[each.cluster]) for s in states(each.chat)])
        for each in recorded(data, [name])
    ]


def graded(
    data: Path, name: str, *, drafts: bool, levels: Collection[str] = diagnoses.LEVELS
) -> list[Case]:
    """Each case at its recorded levels of evidence, labelled by whether GPT-4 diagnosed it."""
    found: dict[str, dict[str, State]] = defaultdict(dict)
    for each in diagnoses.load(data, diagnoses.GPT4, [name]):
        if each.trial == 0 and each.level in levels:
            right = frozenset(["yes" if each.right else "no"])
            state = State(each.facts, right, each.draft if drafts else "", turns=each.turns)
            found[each.cluster][each.level] = state
    return [Case(cluster, list(told.values())) for cluster, told in found.items()]


def accounts(data: Path, name: str) -> list[Case]:
    """Each case sent at once, as the summary of an interview and as the vignette."""
    return graded(data, name, drafts=False, levels=("summary", "vignette"))
