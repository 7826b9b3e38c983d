"""Cases with public labels only, by split. Certificates and reported figures come from these."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from clingate_text import split
from clingate_tools.datasets import diagnoses, labels, sources, splits
from clingate_tools.datasets.sources import conversation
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


def interviews(data: Path, name: str) -> list[Case]:
    """GPT-4's first interview of each case, with the expert's label or else CRAFT-MD's category."""
    places = splits.committed()
    right = {
        places[row.id].cluster: labels.names(labels.MAPS["craft-md"][row.label])
        for row in sources.craft_md(data)
    }
    right |= {places[row.id].cluster: frozenset([row.label]) for row in sources.s_medqa(data)}
    return _once(
        _by_turn(
            place.cluster, record["multiturn_conversation"], labels.of_exam(right[place.cluster])
        )
        for record in sources.recorded(data, "dialogues", diagnoses.GPT4)
        if (place := places[f"craft-md/{record['case_id']}"]).split == name and record["trial"] == 0
    )


def _by_turn(id: str, turns: list[dict[str, str]], right: frozenset[str]) -> Case:
    ends = [end for end, turn in enumerate(turns, 1) if turn["role"] == "user"]
    told = [State(conversation(turns[:end]), right, turns=n) for n, end in enumerate(ends, 1)]
    return Case(id, told or [State([], right)])


def graded(data: Path, name: str, *, drafts: bool) -> list[Case]:
    """Each case at its recorded levels of evidence, labelled by whether GPT-4 diagnosed it."""
    levels: dict[str, dict[str, State]] = defaultdict(dict)
    for diagnosis in diagnoses.load(data, diagnoses.GPT4, [name]):
        if diagnosis.trial == 0:
            right = frozenset(["yes" if diagnosis.right else "no"])
            state = State(diagnosis.facts, right, diagnosis.draft if drafts else "")
            levels[diagnosis.cluster][diagnosis.level] = state
    return [Case(cluster, list(states.values())) for cluster, states in levels.items()]
