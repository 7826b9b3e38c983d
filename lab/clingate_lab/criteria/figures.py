"""The model card's TrialGPT tables, from out-of-fold predictions. Intervals resample patients."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from clingate_lab.criteria.examples import READ_PATIENTS, Example, in_hash_order
from clingate_lab.criteria.predictions import Prediction, acted, patients_of
from clingate_lab.markdown import markdown, shown
from clingate_server.heads.criteria.answers import INSUFFICIENT, NOT_MET, OPTIONS
from clingate_server.question import Question
from clingate_tools.evaluation.cascade import cascade
from clingate_tools.evaluation.certify import NEVER
from clingate_tools.evaluation.intervals import Array, bootstrap, share
from clingate_tools.evaluation.metrics import ece, losses, macro_f1, ranks
from clingate_tools.evaluation.report import Cell

_KEPT = (0.2, 0.3, 0.4, 0.5, 0.6, 0.8)
_AT = (0.05, 0.1, 0.2)
_CHARACTERS_A_TOKEN = 4
_Cells = Mapping[str, Cell]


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
            "Right": share(_right(its), patients_of(its)),
            "GPT-4 right": share(_llm_right(its), patients_of(its)),
        }
        for question in questions
        for ruled in (True, False)
        if (its := [e for e in held_out if (e.example.question, e.ruled) == (question, ruled)])
    }
    return {
        "quality": markdown("", quality),
        "parts": markdown("Answered by", parts),
        "cascade": markdown("Kept by the gate", _cascade(held_out, _KEPT)),
        "acted": markdown("`max_error`", {f"{e:.2f}": acted(held_out, questions, e) for e in _AT}),
    }


def _right(predictions: Sequence[Prediction]) -> Array:
    return np.array([each.right for each in predictions], np.bool_)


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
    return {**labels, **bootstrap(scores, patients_of(predictions))}


def _cascade(predictions: Sequence[Prediction], shares: Sequence[float]) -> dict[str, _Cells]:
    """The gate keeps its surest answers. A call sends one note with one trial's other criteria."""
    examples = [each.example for each in predictions]
    patients, right, llm = patients_of(predictions), _right(predictions), _llm_right(predictions)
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
