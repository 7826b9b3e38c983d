"""The model card's tables, from out-of-fold predictions. Intervals resample patients."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from clingate_lab.criteria.examples import READ_PATIENTS, Example, in_hash_order
from clingate_lab.markdown import markdown, shown
from clingate_server.heads.criteria.answers import INSUFFICIENT, NOT_MET, OPTIONS, POPULATION
from clingate_server.question import MAX_ERROR_GRID, Question
from clingate_server.reading import Estimate
from clingate_tools.evaluation.cascade import cascade
from clingate_tools.evaluation.certify import NEVER
from clingate_tools.evaluation.intervals import Array, Interval, bootstrap, share
from clingate_tools.evaluation.metrics import ece, losses, macro_f1, ranks
from clingate_tools.evaluation.report import Cell

_KEPT = (0.2, 0.3, 0.4, 0.5, 0.6, 0.8)
_CHARACTERS_A_TOKEN = 4
_Cells = Mapping[str, Cell]


class Prediction(NamedTuple):
    example: Example
    estimate: Estimate
    choice: str
    # The rules gave it, and not the learned head.
    ruled: bool

    @property
    def score(self) -> float:
        return self.estimate.score if self.estimate.population else NEVER

    def acts(self, question: Question, max_error: float) -> bool:
        threshold = question.threshold(POPULATION, self.choice, max_error)
        return threshold is not None and self.score >= threshold


def tables(held_out: Sequence[Prediction], questions: Mapping[str, Question]) -> dict[str, str]:
    read = in_hash_order(each.example.patient for each in held_out)[:READ_PATIENTS]
    unread = [each for each in held_out if each.example.patient not in read]
    examples = [each.example for each in held_out]
    no_text = [NOT_MET if each.question == "exclusion" else INSUFFICIENT for each in examples]
    quality = {
        "Gate, all patients": _quality(held_out),
        "Gate, unread patients": _quality(unread),
        "No-text rule": _labels(examples, no_text),
        "Recorded GPT-4": _labels(examples, [each.llm for each in examples]),
    }
    parts = {
        f"{question}, {'rules' if ruled else 'learned head'}": {
            "Rows": str(len(its)),
            "Right": share(_right(its), _patients(its)),
            "GPT-4 right": share(_llm_right(its), _patients(its)),
        }
        for question in questions
        for ruled in (True, False)
        if (its := [e for e in held_out if (e.example.question, e.ruled) == (question, ruled)])
    }
    acted = {
        f"{max_error:.2f}": _acted(held_out, questions, max_error)
        | {f"{k}, unread": v for k, v in _acted(unread, questions, max_error).items()}
        for max_error in MAX_ERROR_GRID
    }
    certified = {
        f"{question.name}, `{certificate.option}`": {
            f"{e:.2f}": f"{found.coverage:.0%}"
            if (found := certificate.thresholds.get(e))
            else "none"
            for e in MAX_ERROR_GRID
        }
        for question in questions.values()
        for certificate in question.certificates
    }
    return {
        "quality": markdown("", quality),
        "parts": markdown("Answered by", parts),
        "cascade": markdown("Kept by the gate", _cascade(held_out, _KEPT)),
        "cascade_unread": markdown("Kept by the gate", _cascade(unread, _KEPT[1:4])),
        "acted": markdown("`max_error`", acted),
        "certified": markdown("Answer", certified),
    }


def _patients(predictions: Sequence[Prediction]) -> Array:
    return np.array([each.example.patient for each in predictions])


def _right(predictions: Sequence[Prediction]) -> Array:
    return np.array([each.choice == each.example.label for each in predictions], np.bool_)


def _llm_right(predictions: Sequence[Prediction]) -> Array:
    return np.array([each.example.llm == each.example.label for each in predictions])


def _indexes(labels: Iterable[str]) -> Array:
    return np.array([OPTIONS.index(label) for label in labels])


def _labels(examples: Sequence[Example], choices: Sequence[str]) -> _Cells:
    truth, chosen = _indexes(each.label for each in examples), _indexes(choices)
    patients, lacking = np.array([each.patient for each in examples]), OPTIONS.index(INSUFFICIENT)

    def scores(rows: Array) -> dict[str, float]:
        label, choice = truth[rows], chosen[rows]
        return {
            "Accuracy": np.mean(label == choice),
            "Macro-F1": macro_f1(label, choice, len(OPTIONS)),
            "Recall of `insufficient`": np.mean(choice[label == lacking] == lacking),
        }

    return bootstrap(scores, patients)


def _quality(predictions: Sequence[Prediction]) -> _Cells:
    examples, right = [each.example for each in predictions], _right(predictions)
    p = np.array([each.estimate.probabilities for each in predictions])
    p, truth = p / p.sum(1, keepdims=True), _indexes(each.label for each in examples)
    shown = [{e.example.sentences[fact] for fact in e.estimate.supporting} for e in predictions]
    counts = np.array(
        [(len(s & e.cited), len(s), len(e.cited)) for s, e in zip(shown, examples, strict=True)]
    )

    def scores(rows: Array) -> dict[str, float]:
        both, ours, theirs = counts[rows].sum(0)
        return {
            "Brier": losses(truth[rows], p[rows])["Brier"],
            "ECE": ece(right[rows], p[rows].max(1)),
            "Evidence precision": both / ours,
            "Evidence recall": both / theirs,
        }

    labels = _labels(examples, [each.choice for each in predictions])
    return {**labels, **bootstrap(scores, _patients(predictions))}


def _cascade(predictions: Sequence[Prediction], shares: Sequence[float]) -> dict[str, _Cells]:
    """The gate keeps its surest answers. A call sends one note with one trial's other criteria."""
    examples = [each.example for each in predictions]
    patients, right, llm = _patients(predictions), _right(predictions), _llm_right(predictions)
    scores = np.array([each.score for each in predictions])
    place, count = ranks(scores).argsort(), len(set(patients))
    policies = {"always the LLM": np.zeros(len(place), np.bool_)}
    for fraction in shares:
        kept = (place < np.ceil(fraction * len(place))) & (scores > NEVER)
        policies[f"{kept.mean():.0%}"] = kept
    accuracies, table = cascade(right, llm, policies, patients), dict[str, _Cells]()
    for name, kept in policies.items():
        sent = [example for example, keep in zip(examples, kept, strict=True) if not keep]
        calls = {(each.patient, each.trial): " ".join(map(str, each.facts)) for each in sent}
        characters = sum(map(len, [*calls.values(), *(each.criterion for each in sent)]))
        gain = kept * (right * 1.0 - llm)
        table[name] = {
            "Accuracy": accuracies[name]["accuracy"],
            "At random": shown(accuracies[name]["accuracy at random"], ".1%"),
            **bootstrap(lambda rows, d=gain: {"Against GPT-4 alone": d[rows].mean()}, patients),  # type: ignore[misc]
            "Criteria sent": f"{len(sent) / count:.1f}",
            "Calls": f"{len(calls) / count:.2f}",
            "Tokens": f"{characters / _CHARACTERS_A_TOKEN / count:.0f}",
            "Errors": f"{(~np.where(kept, right, llm)).sum() / count:.2f}",
        }
    return table


def _acted(
    predictions: Sequence[Prediction], questions: Mapping[str, Question], max_error: float
) -> dict[str, Interval | None]:
    acts = np.array([e.acts(questions[e.example.question], max_error) for e in predictions])
    patients = _patients(predictions)
    return {
        "Acted on": share(acts, patients) if acts.any() else None,
        "Wrong": share(~_right(predictions)[acts], patients[acts]),
    }
