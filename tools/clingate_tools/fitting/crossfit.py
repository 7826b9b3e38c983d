"""Trains the experts on all but one fold at a time, and has them vote on the cases left out."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from clingate_server.engine.model import Model
from clingate_server.heads.fitted import vetoes
from clingate_server.heads.fitted.experts import Experts, Votes
from clingate_server.heads.fitted.features import Features, Piece, Reader
from clingate_server.heads.fitted.settings import Words
from clingate_server.heads.fitted.vetoes import Checks
from clingate_server.question import Question
from clingate_server.reading import Emergency, Estimate, Reading
from clingate_text import Fact
from clingate_tools.evaluation.cases import Case, State
from clingate_tools.evaluation.intervals import Array
from clingate_tools.fitting import learn
from clingate_tools.fitting.outdated import still_true
from clingate_tools.fitting.serials import renumbered

# Goes through items under a title, as a progress bar does.
Track = Callable[[Sequence[Any], str], Iterable[Any]]
CHUNK = 100


class HeldOut(NamedTuple):
    """The cases that certify. The other fields have a row for each of their states."""

    cases: list[Case]
    votes: Votes
    checks: list[Checks]
    # The vetoes that a retrospective question does without.
    emergencies: list[Emergency]
    other_subject: list[bool]
    # -1 where an LLM's reply was no option, so that every answer disagrees with it.
    labels: Array
    folds: Array
    # Apart from those: whole cases under other serial numbers, if they have any, with labels.
    renumbered: list[tuple[Votes, int]]

    @property
    def sizes(self) -> Array:
        return np.array([len(case.states) for case in self.cases])

    @property
    def whole(self) -> Array:
        return np.isin(np.arange(len(self.labels)), self.sizes.cumsum() - 1)

    def readings(self, estimates: Sequence[Estimate], retrospective: bool) -> list[Reading]:
        """Each state's estimate, as `Model.read` would give it."""
        return [
            Reading(flag, [its._replace(population=None) if other and not retrospective else its])
            for its, flag, other in zip(
                estimates, self.emergencies, self.other_subject, strict=True
            )
        ]


def cross_fit(
    model: Model,
    question: Question,
    words: Words,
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
    states = [*chain(*cases, *(case.states for case in certified)), *variants]
    reader = _Reader(model, question, words, states, track)
    taught = [(index, state) for index, its in enumerate(cases) for state in its if state.right]
    lessons = learn.Lessons(
        [reader.features(state) for _, state in track(taught, "Reading examples")],
        labels(state for _, state in taught),
        np.array([index for index, _ in taught]),
    )
    # Every label is spread evenly. Small sets get more folds, so that each loses fewer cases.
    count = 10 if len(taught) <= 2000 else 5 if len(taught) <= 20_000 else 3
    lots = rng.random(len(cases)), labels(its[-1] for its in cases)
    folds = np.lexsort(lots).argsort() % count

    trained = model.full.shared.weights["pool.state.weight"][: model.encoder.width]
    old = np.array([state.outdated for _, state in taught])

    def train(some: learn.Lessons) -> dict[str, Array]:
        return learn.experts(some, len(index_of), numbers, trained)

    def taught_by(keep: Array) -> dict[str, Array]:
        return train(still_true(lessons.where(keep), old[keep], train, numbers))

    judged = sorted(certified, key=lambda case: folds[int(case.id)])
    votes, serials, fold = [], [], None
    checked = []
    for case in track(judged, "Cross-fitting"):
        if fold != folds[int(case.id)]:
            fold = folds[int(case.id)]
            experts = Experts(taught_by(folds[lessons.cases] != fold), numbers)
        for state in case.states:
            votes.append(experts(reader.features(state)))
            checked.append(reader.vetoes(state))
        if (variant := variant_of.get(case.id)) and variant.numbers.keys() == {*numbers}:
            serials.append((experts(reader.features(variant)), labels([variant])[0]))
    checks, emergencies, other_subject = zip(*checked, strict=True)
    held = HeldOut(
        judged,
        Votes(*map(np.array, zip(*votes, strict=True))),
        list(checks),
        list(emergencies),
        list(other_subject),
        labels(state for case in judged for state in case.states),
        folds[[int(case.id) for case in judged for _ in case.states]],
        serials,
    )
    (tensors,) = map(taught_by, track([np.ones_like(old)], "Training"))
    return tensors, held


class _Reader:
    """Reads states as the sidecar does."""

    def __init__(
        self, model: Model, question: Question, words: Words, states: Sequence[State], track: Track
    ) -> None:
        self._model, self._question = model, question
        self._reader = Reader(model.encoder, words)
        self._pieces: dict[Fact, Piece] = {}
        facts = chain.from_iterable(state.facts for state in states)
        subjects = [Fact(state.subject) for state in states if state.subject]
        texts = list(dict.fromkeys(chain(facts, subjects)))
        for start in track(range(0, len(texts), CHUNK), "Encoding facts"):
            some = texts[start : start + CHUNK]
            encoded = model.memo(some)
            pieces = self._reader.pieces(some, [encoded[text] for text in some])
            self._pieces.update(zip(some, pieces, strict=True))

    def features(self, state: State) -> Features:
        subject = [self._pieces[Fact(state.subject)]] if state.subject else []
        pieces = [self._pieces[fact] for fact in state.facts]
        return self._reader.features(pieces, subject, state.numbers)

    def vetoes(self, state: State) -> tuple[Checks, Emergency, bool]:
        model = self._model
        plan = state.plan(model, self._question)
        encoded = model.memo(plan.texts)
        pooled = model.full.state(plan.given, encoded)
        (checks,) = vetoes.checks(pooled, plan.queries, model.encoder)
        return checks, *model.vetoes(plan, pooled, encoded)
