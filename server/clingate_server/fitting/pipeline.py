"""Fits and certifies a question by cross-fitting: every case trains, and every case certifies."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from clingate_server.evaluation.cases import Case, State, read
from clingate_server.evaluation.intervals import Array
from clingate_server.fitting import calibrate, learn
from clingate_server.fitting.certificates import Findings, issue
from clingate_server.fitting.examples import Examples, Run, by_case, to_certify
from clingate_server.model.bundle import HeadBundle, HeadManifest, weights_hash
from clingate_server.model.facts import Fact
from clingate_server.model.fitted import head
from clingate_server.model.fitted.experts import Experts, Votes
from clingate_server.model.fitted.features import VERSION, Features, features, piece
from clingate_server.model.heads import logit
from clingate_server.model.model import Model
from clingate_server.model.question import Question
from clingate_server.model.reading import Estimate, Query, Reading

# Goes through items under a title, as a progress bar does.
Track = Callable[[Sequence[Any], str], Iterable[Any]]

MIN_CASES = 20
# An option with fewer cases than this never acts.
_RARE = 3
_CHUNK = 100


class Result(NamedTuple):
    bundle: HeadBundle
    findings: Findings
    # False if the labels could not be told from random ones, and so nothing was certified.
    learned: bool = True
    # The same findings without the emergency check, where it ran.
    retrospective: Findings | None = None


def _quietly(items: Sequence[Any], _: str) -> Iterable[Any]:
    return items


def recertify(model: Model, examples: Examples, seed: int = 0, track: Track = _quietly) -> Result:
    """New certificates for a question that is served, whose weights stay as they are."""
    question = examples.question
    # Whether evidence suffices, or shows an emergency, changes as it grows.
    carries = question.name not in ("sufficient", "emergency") and _carries(examples)
    _, certified = _cases(examples, carries, np.random.default_rng(seed))
    cases, readings = list(certified.values()), []
    for start in track(range(0, len(cases), _CHUNK), "Reading cases"):
        states = [state for case in cases[start : start + _CHUNK] for state in case.states]
        readings += read(model, question, states)
    findings = issue(examples, question, cases, readings)
    manifest = HeadManifest(
        kind="recertified",
        name=f"{question.name}-recertified",
        built_on=model.catalogue.weights_of[question.name],
        weights_sha256=weights_hash({}),
        questions=(findings.question,),
    )
    return Result(HeadBundle(manifest, {}), findings)


def fit(model: Model, examples: Examples, seed: int = 0, track: Track = _quietly) -> Result:
    rng, carries = np.random.default_rng(seed), _carries(examples)
    cases, certified = _cases(examples, carries, rng)
    options = {option: index for index, option in enumerate(examples.question.options)}
    states = [[state for run in runs for state in run.states] for runs in cases]
    counts = Counter(chain(*({label for s in its for label in s.right} for its in states)))
    if len(counts) < 2:
        raise ValueError("Every example has the same label, so there is nothing to learn.")
    rare = tuple(option for option in options if counts[option] < _RARE)
    question = examples.question.model_copy(update={"never_acts": rare})
    named = Counter(tuple(sorted(state.numbers)) for state in chain(*states))
    numbers = named.most_common(1)[0][0]

    def label(state: State) -> int:
        """-1 where the LLM's reply was no option, so that every answer disagrees with it."""
        return options[min(state.right)] if state.right else -1

    taught = [(index, s) for index, its in enumerate(states) for s in its if s.right]
    reader = _Reader(model, question, states, track)
    lessons = learn.Lessons(
        [reader.features(state) for _, state in track(taught, "Reading examples")],
        np.array([label(state) for _, state in taught]),
        np.array([index for index, _ in taught]),
    )
    folds = _folds(np.array([label(its[-1]) for its in states]), len(taught), rng)

    order = sorted(certified, key=folds.__getitem__)
    judged = [certified[index] for index in order]
    cast, emergencies, trained = [], [], (-1, None)
    for index in track(order, "Cross-fitting"):
        if trained[0] != (fold := folds[index]):
            others = lessons.where(folds[lessons.cases] != fold)
            trained = fold, Experts(learn.experts(others, len(options), numbers), numbers)
        for found, emergency in reader.read(certified[index]):
            cast.append(trained[1](found))
            emergencies.append(emergency)
    votes = Votes(*map(np.array, zip(*cast, strict=True)))
    sizes = np.array([len(case.states) for case in judged])
    fold_of, last = folds[order].repeat(sizes), np.isin(np.arange(len(cast)), sizes.cumsum() - 1)
    labels = np.array([label(state) for case in judged for state in case.states])
    # Half of a case's weight is on its last state, and half is spread over all of them.
    weights = 0.5 * last + 0.5 / sizes.repeat(sizes)

    tensors = calibrate.mix(votes, labels, weights)
    outside = logit(model.unified.manifest.guards.outside)
    tensors |= calibrate.domain(votes.signs[last if carries else ...], outside, carries)
    shares, p_act = head.probabilities(votes, tensors), np.zeros(len(labels))
    right = shares.argmax(1) == labels

    def act(rows: Array) -> dict[str, Array]:
        return calibrate.act(_some(votes, rows), shares[rows], right[rows], weights[rows])

    for fold in track(np.unique(fold_of).tolist(), "Calibrating"):
        held = fold_of == fold
        p_act[held] = head.p_act(_some(votes, held), shares[held], act(~held))
    for _ in track([0], "Training on every case"):
        tensors |= learn.experts(lessons, len(options), numbers) | act(fold_of >= 0)

    known = head.in_range(votes.signs, tensors).all(1)
    known &= [state.numbers.keys() == {*numbers} for case in judged for state in case.states]
    # A cheap path that is nearly always right deserves a certificate, whatever the text says.
    learned = examples.about_cheap_path or calibrate.learned(shares[last], labels[last])
    rows = zip(
        shares.tolist(),
        p_act.tolist(),
        known,
        head.caution(votes.signs, tensors).tolist(),
        strict=True,
    )
    readings = [
        Reading(emergency, [Estimate(its, p, head.POPULATION if inside else None, caution)])
        for emergency, (its, p, inside, caution) in zip(emergencies, rows, strict=True)
    ]
    findings, unchecked = issue(examples, question, judged, readings), None
    if not learned:
        findings = findings._replace(question=question, levels={})
    elif not question.retrospective:
        retrospective = question.model_copy(update={"retrospective": True})
        unchecked = issue(examples, retrospective, judged, readings)
    manifest = HeadManifest(
        kind="fitted",
        name=question.name,
        built_on=model.unified.encoder_hash,
        weights_sha256=weights_hash(tensors),
        questions=(findings.question,),
        settings=head.Settings(features=VERSION, numbers=numbers).model_dump(mode="json"),
    )
    return Result(HeadBundle(manifest, tensors), findings, learned, unchecked)


def _carries(examples: Examples) -> bool:
    """Whether a label is also the right answer on a case's prefixes, which then stand for turns."""
    return not (examples.in_turns or examples.about_cheap_path or examples.question.takes_subject)


def _cases(
    examples: Examples, with_prefixes: bool, rng: np.random.Generator
) -> tuple[list[list[Run]], dict[int, Case]]:
    cases = by_case(examples.runs)
    certified = to_certify(cases, with_prefixes, rng)
    if len(certified) < MIN_CASES:
        raise ValueError(
            f"Only {len(certified)} cases can certify, and {MIN_CASES} are needed to start. Copies "
            "of a text, and rows of one case, count once; of a log, only shadow and random "
            "records count. Collect about 200 more."
        )
    return cases, certified


def _folds(labels: Array, lessons: int, rng: np.random.Generator) -> Array:
    """Each case's fold, with every label spread evenly. Small sets get more, to lose less."""
    count = 10 if lessons <= 2000 else 5 if lessons <= 20_000 else 3
    return np.lexsort((rng.random(len(labels)), labels)).argsort() % count


def _some(votes: Votes, rows: Array) -> Votes:
    return Votes(votes.scores[rows], votes.signs[rows])


class _Reader:
    """Reads states as the sidecar does, but encodes each fact once."""

    def __init__(
        self, model: Model, question: Question, cases: Sequence[Sequence[State]], track: Track
    ) -> None:
        self._model, self._question, self._pieces = model, question, {}
        states = list(chain(*cases))
        subjects = (Fact(state.subject) for state in states if state.subject)
        texts = list(dict.fromkeys(chain(*(state.facts for state in states), subjects)))
        for start in track(range(0, len(texts), _CHUNK), "Encoding facts"):
            encoded = model.encoded(texts[start : start + _CHUNK])
            self._pieces.update(zip(encoded, map(piece, encoded, encoded.values()), strict=True))

    def features(self, state: State) -> Features:
        return self._read(state, False)[0]

    def read(self, case: Case) -> Iterator[tuple[Features, bool | None]]:
        return (self._read(state, not self._question.retrospective) for state in case.states)

    def _read(self, state: State, check: bool) -> tuple[Features, bool | None]:
        unified, pieces = self._model.unified, [self._pieces[fact] for fact in state.facts]
        pooled = self._model.state(state.facts, [each.encoded for each in pieces])
        subject = [self._pieces[Fact(state.subject)].encoded] if state.subject else []
        query = Query(self._question, state.subject, numbers=state.numbers, encoded=subject)
        found = features(pooled, pieces, query, unified.weights)
        return found, unified.emergency(pooled) if check else None
