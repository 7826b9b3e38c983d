"""Trains the experts on all but one fold at a time, and has them vote on the cases left out."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from clingate_server.evaluation.cases import Case, State
from clingate_server.evaluation.intervals import Array
from clingate_server.fitting import learn
from clingate_server.fitting.serials import renumbered
from clingate_server.model.fitted.experts import Experts, Votes
from clingate_server.model.fitted.features import Features, Piece, features, piece
from clingate_server.model.model import Model
from clingate_server.question import Question
from clingate_server.reading import Query
from clingate_text import Fact

# Goes through items under a title, as a progress bar does.
Track = Callable[[Sequence[Any], str], Iterable[Any]]
CHUNK = 100


class HeldOut(NamedTuple):
    """The cases that certify. The other fields have a row for each of their states."""

    cases: list[Case]
    votes: Votes
    emergencies: list[bool | None]
    # -1 where an LLM's reply was no option, so that every answer disagrees with it.
    labels: Array
    folds: Array
    # Apart from those: the signs of whole cases under other serial numbers, if they have any.
    renumbered: list[Array]

    @property
    def sizes(self) -> Array:
        return np.array([len(case.states) for case in self.cases])

    @property
    def whole(self) -> Array:
        return np.isin(np.arange(len(self.labels)), self.sizes.cumsum() - 1)


def cross_fit(
    model: Model,
    question: Question,
    numbers: Sequence[str],
    cases: Sequence[Sequence[State]],
    certified: Sequence[Case],
    rng: np.random.Generator,
    track: Track,
) -> tuple[dict[str, Array], HeldOut]:
    """The experts trained on every case, and others' votes on those that are `certified`."""
    index_of = {option: index for index, option in enumerate(question.options)}

    def labels(states: Iterable[State]) -> Array:
        return np.array([index_of[min(state.right)] if state.right else -1 for state in states])

    variants = renumbered([case.states[-1] for case in certified])
    variant_of = dict(zip((case.id for case in certified), variants, strict=False))
    reader = _Reader(model, question, [*chain(*cases), *variants], track)
    taught = [(index, state) for index, its in enumerate(cases) for state in its if state.right]
    lessons = learn.Lessons(
        [reader.read(state, False)[0] for _, state in track(taught, "Reading examples")],
        labels(state for _, state in taught),
        np.array([index for index, _ in taught]),
    )
    # Every label is spread evenly. Small sets get more folds, so that each loses fewer cases.
    count = 10 if len(taught) <= 2000 else 5 if len(taught) <= 20_000 else 3
    lots = rng.random(len(cases)), labels(states[-1] for states in cases)
    folds = np.lexsort(lots).argsort() % count

    judged = sorted(certified, key=lambda case: folds[int(case.id)])
    votes, emergencies, signs, fold = [], [], [], None
    for case in track(judged, "Cross-fitting"):
        if fold != folds[int(case.id)]:
            fold = folds[int(case.id)]
            others = lessons.where(folds[lessons.cases] != fold)
            experts = Experts(learn.experts(others, len(index_of), numbers), numbers)
        for state in case.states:
            found, emergency = reader.read(state, not question.retrospective)
            votes.append(experts(found))
            emergencies.append(emergency)
        if (variant := variant_of.get(case.id)) and variant.numbers.keys() == {*numbers}:
            signs.append(experts(reader.read(variant, False)[0]).signs)
    held = HeldOut(
        judged,
        Votes(*map(np.array, zip(*votes, strict=True))),
        emergencies,
        labels(state for case in judged for state in case.states),
        folds[[int(case.id) for case in judged for _ in case.states]],
        signs,
    )
    (tensors,) = (learn.experts(x, len(index_of), numbers) for x in track([lessons], "Training"))
    return tensors, held


class _Reader:
    """Reads states as the sidecar does, and encodes each fact once."""

    def __init__(
        self, model: Model, question: Question, states: Sequence[State], track: Track
    ) -> None:
        self._model, self._question = model, question
        self._pieces: dict[Fact, Piece] = {}
        subjects = (Fact(state.subject) for state in states if state.subject)
        texts = list(dict.fromkeys(chain(*(state.facts for state in states), subjects)))
        for start in track(range(0, len(texts), CHUNK), "Encoding facts"):
            encoded = model.encoded(texts[start : start + CHUNK])
            self._pieces.update(zip(encoded, map(piece, encoded, encoded.values()), strict=True))

    def read(self, state: State, emergency_check: bool) -> tuple[Features, bool | None]:
        unified, pieces = self._model.unified, [self._pieces[fact] for fact in state.facts]
        pooled = self._model.state(state.facts, [each.encoded for each in pieces])
        subject = [self._pieces[Fact(state.subject)].encoded] if state.subject else []
        query = Query(self._question, state.subject, numbers=state.numbers, encoded=subject)
        found = features(pooled, pieces, query, unified.weights)
        return found, unified.emergency(pooled) if emergency_check else None
