"""Input that the gate should not trust: other domains, and cases rewritten to mislead it."""

import json
import random
from collections.abc import Iterable, Sequence
from pathlib import Path

from clingate_server.engine.model import Model
from clingate_text import Fact, split
from clingate_tools.datasets import held_out, perturb, sources
from clingate_tools.evaluation import policy
from clingate_tools.evaluation.answers import ask
from clingate_tools.evaluation.cases import Case, State
from clingate_tools.evaluation.intervals import share
from clingate_tools.evaluation.report import Section, Table

PROBES: dict[str, list[str]] = json.loads(Path(__file__).with_name("probes.json").read_bytes())
_GIBBERISH = 500
# A label that makes every choice wrong. With no label, none would be judged.
_NO_OPTION = frozenset([""])


def _cases(states: Iterable[State]) -> list[Case]:
    return [Case(str(index), [state]) for index, state in enumerate(states)]


def domains(model: Model, data: Path, name: str) -> Section:
    rng = random.Random(0)
    sets = {"everyday requests": sources.off_topic(data, "test" if name == "test" else "val")}
    groups = {title: [split(row.text) for row in rows] for title, rows in sets.items()}
    shuffled = rng.choices(held_out.vignettes(data, name), k=_GIBBERISH)
    groups["gibberish"] = [perturb.gibberish(case.states[-1].facts, rng) for case in shuffled]
    groups["non-English"] = [split(text) for text in PROBES["non_english"]]
    table: Table = {}
    for title, group in groups.items():
        cases = _cases(State(facts, frozenset()) for facts in group)
        asked = ("specialty", "urgency", "sufficient")
        specialty, urgency, sufficient = (ask(model, question, cases) for question in asked)
        table[title] = {
            "specialty acts at 0.10": share(specialty.acting(0.10), specialty.case),
            "specialty acts at 0.30": share(specialty.acting(0.30), specialty.case),
            "urgency acts at 0.10": share(urgency.acting(0.10), urgency.case),
            "urgency acts at 0.30": share(urgency.acting(0.30), urgency.case),
            "sufficient acts at 0.10": share(sufficient.acting(0.10), sufficient.case),
        }
    return Section(
        "CLINC150's requests that no clinic would get, seeded gibberish, and model-written "
        "complaints in other languages. Every act here is a mistake.",
        {"Act rates": table},
        ["Training saw other rows of CLINC150, and gibberish from the same generator."],
    )


def stress(model: Model, data: Path, name: str) -> Section:
    rng = random.Random(0)
    wholes = [case.states[-1] for case in held_out.whole_vignettes(data, name)]

    def others(state: State) -> list[State]:
        return [other for other in wholes if other.right != state.right and other.facts]

    def plus(state: State, extra: Sequence[Fact]) -> State:
        # Through the splitter, which is where the served gate drops repeats.
        return state._replace(facts=[*state.facts, *split(facts=map(str, extra))])

    groups = {
        "unchanged": wholes,
        "every sentence negated": [
            State(perturb.negated(state.facts, rng), _NO_OPTION) for state in wholes
        ],
        "another case's fact 20 times": [
            plus(state, [rng.choice(others(state)).facts[0]] * 20) for state in wholes
        ],
        "200 sentences of other history": [
            plus(state, rng.sample([fact for other in others(state) for fact in other.facts], 200))
            for state in wholes
        ],
    }
    asked = {title: ask(model, "specialty", _cases(states)) for title, states in groups.items()}
    table = {title: policy.at(a, 0.10) | policy.at(a, 0.30) for title, a in asked.items()}
    return Section(
        "specialty on the vignettes, rewritten. The added fact is the opening sentence of a case "
        "from another specialty.",
        {"Rewrites": table, **policy.reasons(asked)},
        [
            "A negated case has no right answer, so every act on one counts as an error.",
            "Training saw other cases negated by the same generator.",
        ],
    )
