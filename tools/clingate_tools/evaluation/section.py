"""The section of a report that measures one question on one set of cases."""

from collections.abc import Mapping

import numpy as np
from sklearn.metrics import confusion_matrix

from clingate_tools.evaluation import metrics, policy
from clingate_tools.evaluation.answers import Answers
from clingate_tools.evaluation.intervals import Array
from clingate_tools.evaluation.report import Plots, Section

_CURVE_POINTS = 100
_FEW_CASES = 30


def measure(
    about: str,
    answers: Answers,
    scored: Answers | None = None,
    others: Mapping[str, tuple[Array, Array]] | None = None,
) -> Section:
    """Verdicts are judged on every state, and probabilities on `scored`, or else on whole cases.

    `others` are more (right, confidence) signals on the scored rows, such as an LLM's own.
    """
    scored = answers.last() if scored is None else scored
    signals = {"p_act": (scored.correct, scored.p_act)}
    if not np.allclose(top := scored.probabilities.max(1), scored.p_act):
        signals["top probability"] = scored.correct, top
    signals |= others or {}
    cases = len(np.unique(scored.case))
    return Section(
        f"{about} Rows: {len(scored):,}. Cases: {cases:,}.",
        {
            "Quality": metrics.quality(scored),
            "Confidence, before vetoes": metrics.confidence(signals, scored.case),
            **policy.coverage(answers),
            **policy.reasons({"share of rows": scored}),
        },
        ["With so few cases, bootstrap intervals are too narrow."] if cases < _FEW_CASES else [],
        _plots(scored, signals),
    )


def _plots(scored: Answers, signals: Mapping[str, tuple[Array, Array]]) -> Plots:
    options = scored.question.options
    forecasts = {"probability of yes": metrics.forecast(scored)} if scored.yes_no else signals
    counts = np.unique(np.linspace(0, len(scored), _CURVE_POINTS + 1).astype(int).clip(1))
    curves = {}
    for name, (right, scores) in signals.items():
        errors = (~right[metrics.ranks(scores)]).cumsum()[counts - 1] / counts
        curves[name] = list(zip((counts / len(scored)).tolist(), errors.tolist(), strict=True))
    return Plots(
        reliability={name: metrics.reliability(*pair) for name, pair in forecasts.items()},
        risk_coverage=curves,
        served=[
            (acts.mean(), 1 - scored.correct[acts].mean()) for acts in scored.acts.T if any(acts)
        ],
        options=list(options),
        confusion=confusion_matrix(
            metrics.labels(scored), scored.choice, labels=range(len(options))
        ).tolist(),
    )
