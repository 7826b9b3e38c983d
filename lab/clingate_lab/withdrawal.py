"""Takes acts away where held-out cases speak against them. Nothing here can add one."""

from pathlib import Path

from scipy.stats import binomtest

from clingate_lab import messages
from clingate_server.engine.model import Model
from clingate_server.question import DEFAULT_MAX_ERROR, Question
from clingate_tools.datasets import certificates, held_out
from clingate_tools.evaluation import cases
from clingate_tools.evaluation.certify import Count

# The real messages have almost none of these, so the pooled certificate says little about them.
_RARE = ("refill", "admin", "social", "off_topic")
_SIGNIFICANCE = 0.05


def _above(count: Count, max_error: float) -> bool:
    if not count.acts:
        return False
    test = binomtest(count.wrong, count.acts, max_error, alternative="greater")
    return bool(test.pvalue < _SIGNIFICANCE)


def without_rare_errors(model: Model, question: Question, data: Path) -> Question:
    """A rare option never acts if it is wrong above the default bound on the written test set."""
    if not (rare := [option for option in _RARE if option in question.options]):
        return question
    written = [held_out.of_message(m, question.name) for m in messages.written(messages.HELD_OUT)]
    # From `select`, so that the options are settled before anything is certified.
    thresholds = {
        each.population: each.thresholds[DEFAULT_MAX_ERROR].p_act
        for each in certificates.issue(model, question, data, "select")
        if DEFAULT_MAX_ERROR in each.thresholds
    }

    def errs(option: str) -> bool:
        counts = [
            cases.trials(model, question, written, population, option).whole(threshold)
            for population, threshold in thresholds.items()
        ]
        return sum(c.wrong for c in counts) > DEFAULT_MAX_ERROR * sum(c.acts for c in counts)

    barred = filter(errs, rare)
    return question.model_copy(update={"never_acts": (*question.never_acts, *barred)})


def without_contradicted(model: Model, question: Question, data: Path) -> Question:
    """Drops each threshold whose error on the `test` split is significantly above its bound."""
    populations = {(p.name, p.option): p for p in certificates.POPULATIONS.get(question.name, ())}
    kept = []
    for each in question.certificates:
        population = populations[each.population, each.option]
        tested = population.load(data, "test")
        trials = cases.trials(model, question, tested, each.population, each.option)
        thresholds = {
            max_error: found
            for max_error, found in each.thresholds.items()
            if not any(_above(c, max_error) for c in population.claims(trials, found.p_act))
        }
        kept.append(each.model_copy(update={"thresholds": thresholds}))
    return question.model_copy(update={"certificates": tuple(kept)})
