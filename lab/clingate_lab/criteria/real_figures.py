"""The model card's tables on real notes and trials. Intervals resample patients."""

from collections.abc import Mapping, Sequence

import numpy as np

from clingate_agents.prescreen.findings import RULES_OUT
from clingate_lab.criteria.examples import Example
from clingate_lab.criteria.predictions import Prediction, acted, patients_of
from clingate_lab.markdown import markdown
from clingate_server.heads.criteria.answers import OPTIONS
from clingate_server.question import DEFAULT_MAX_ERROR, MAX_ERROR_GRID, Question
from clingate_tools.evaluation.intervals import Interval, share

_SPLITS = ("annotated", "written", "train", "select", "certify", "test")


def tables(
    labelled: Sequence[Example], test: Sequence[Prediction], questions: Mapping[str, Question]
) -> dict[str, str]:
    spoken = [each for each in test if each.example.spoken]
    silent = [each for each in test if not each.example.spoken]
    groups = {"All": test, "The note speaks to it": spoken, "The note is silent": silent}
    summary = {
        name: acted(its, questions, DEFAULT_MAX_ERROR)
        | {
            "Decided in `prescreen`": _share(its, [_decides(each, questions) for each in its]),
            "Right, acted on or not": _share(its, [each.right for each in its]),
            "Cites nothing": _share(its, [not each.estimate.supporting for each in its]),
        }
        for name, its in groups.items()
    }
    options = {
        f"{question}, `{option}`": acted(its, questions, DEFAULT_MAX_ERROR)
        for question in questions
        for option in OPTIONS
        if (its := [e for e in test if (e.example.question, e.choice) == (question, option)])
    }
    levels = {f"{e:.2f}": acted(test, questions, e) for e in MAX_ERROR_GRID}
    certified = {
        f"{question.name}, `{certificate.option}`": {
            f"{e:.2f}": f"{found.coverage:.1%}"
            if (found := certificate.thresholds.get(e))
            else "none"
            for e in MAX_ERROR_GRID
        }
        for question in questions.values()
        for certificate in question.certificates
    }
    sizes = {
        f"`{name}`": {
            "Pairs": f"{len(pairs):,}",
            "Patients": str(len({each.patient for each in pairs})),
            "Trials": str(len({each.trial for each in pairs if each.trial})),
        }
        for name in _SPLITS
        if (pairs := [each for each in labelled if each.split == name])
    }
    return {
        "sizes": markdown("Split", sizes),
        "summary": markdown("Findings", summary),
        "options": markdown("The gate's answer", options),
        "levels": markdown("`max_error`", levels),
        "certified": markdown("Answer", certified),
    }


def _decides(prediction: Prediction, questions: Mapping[str, Question]) -> bool:
    against = prediction.choice == RULES_OUT[prediction.example.question]
    return prediction.acts(questions, DEFAULT_MAX_ERROR) and not against


def _share(predictions: Sequence[Prediction], hits: Sequence[bool]) -> Interval | None:
    return share(np.array(hits, np.bool_), patients_of(predictions))
