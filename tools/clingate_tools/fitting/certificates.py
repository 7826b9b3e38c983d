"""Certifies a question on a reading of each case, and says what stood in the way."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from clingate_server.engine import verdict
from clingate_server.heads.fitted.vetoes import ONE_TURN, POPULATIONS
from clingate_server.question import MAX_ERROR_GRID, Certificate, Question, Threshold
from clingate_server.reading import Reading
from clingate_tools.evaluation.cases import Case, trials_of
from clingate_tools.evaluation.certify import CONFIDENCE, NEVER, Count, Trials, binomial, loosest
from clingate_tools.evaluation.intervals import Array
from clingate_tools.fitting.examples import Examples

# Cross-fitted scores are not the final head's, and thresholds come from the cases that test them.
# So certificates are approximate, and are tested at this share of max_error.
MARGIN = 0.9
_GROWTH = 1.03
# A few noisy labels among the surest cases would end the search, where many more acts would pass.
# So it starts again at this share of the cases, with this share of the chance of a false claim.
_SECOND_START, _SECOND_SHARE = 0.55, 0.4
# The last threshold to test, if every case is above it. Else a new case could be too easily below.
_SURE = 0.9
# Fewer cases than this, of one turn or of several, do not bring their kind under a certificate.
_FEW = 10


class Level(NamedTuple):
    """What one certificate does at one max_error, on the cases that it was made from."""

    threshold: float | None
    whole: Count
    first: Count
    # Where nothing is certified, about how many more cases it would take. None if too many.
    more_cases: int | None = None


def search(
    trials: Trials, ids: Array | None = None, *, on_last_act: bool = False
) -> dict[float, Level]:
    """The loosest threshold that holds at each max_error, testing from the strictest down.

    The thresholds are the scores of cases at fixed ranks, so labels have no part in choosing them.
    Rows that share one of `ids` are of one case, and count once.
    """
    tested = trials if ids is None else _one_a_case(trials, ids)
    final = tested.p_act.max(1) if on_last_act else tested.p_act[:, -1]
    ranked = np.sort(final[final > NEVER])[::-1]
    steps = np.arange(math.log(len(ranked) + 1, _GROWTH) + 1)
    ranks = np.unique(np.minimum(_GROWTH**steps, len(ranked)).astype(int))[: len(ranked)]
    thresholds = ranked[ranks - 1].tolist()
    if thresholds and thresholds[-1] > _SURE:
        thresholds, ranks = [*thresholds, _SURE], np.r_[ranks, ranks[-1]]
    claims = [tested.claims(threshold, on_last_act) for threshold in thresholds]
    levels, held = {}, -1
    for max_error in MAX_ERROR_GRID:
        bound = max_error * MARGIN
        # What holds at a stricter max_error holds at this one.
        held = loosest(len(claims), partial(binomial, claims, bound), _starts(ranks, bound), held)
        if held < 0:
            more = _more_cases(claims, ranks.tolist(), bound, len(final))
            levels[max_error] = Level(None, Count(0, 0), Count(0, 0), more)
        else:
            found = thresholds[held]
            levels[max_error] = Level(found, trials.whole(found), trials.first(found))
    return levels


def _starts(ranks: Array, bound: float) -> dict[int, float]:
    """The indexes at which testing starts, each with its share of the chance of a false claim."""
    eligible = ranks.max(initial=0)
    first, second = _start(eligible, bound), _SECOND_START * eligible
    later = _SECOND_SHARE if second > 2 * first else 0
    added = np.bincount(ranks.searchsorted([first, second]), [1 - later, later], len(ranks) + 1)
    return dict(enumerate(added.tolist()))


def _one_a_case(trials: Trials, ids: Array) -> Trials:
    """Each case's first row that could act at all."""
    order = np.argsort(trials.p_act.max(1) == NEVER, kind="stable")
    rows = order[np.unique(ids[order], return_index=True)[1]]
    return Trials(trials.p_act[rows], trials.wrong[rows])


def _start(eligible: float, bound: float) -> float:
    """How many acts the first test has. Too few cannot pass, and too many hold hard cases."""
    # The fewest acts that pass with no wrong one, with one, and with two.
    none, one, two = 2.31 / bound, 3.89 / bound, 5.33 / bound
    wanted = (one, two, math.sqrt(eligible / bound / 2))
    return max([none, *(acts for acts in wanted if acts <= 0.8 * eligible)])


def _more_cases(
    claims: list[list[Count]], ranks: list[int], bound: float, cases: int
) -> int | None:
    """The least growth at which a test would pass, if error rates stayed as they are."""
    if not ranks:
        return None
    # The first claim is about first acts, and the last about whole cases or last acts.
    acts, wrong = np.array([(counts[0], counts[-1]) for counts in claims]).T
    for growth in 1.25 ** np.arange(1, 22):
        # Under 20 acts say too little about their error rate.
        start = min(max(_start(ranks[-1] * growth, bound) / growth, 20), ranks[-1])
        # Half a wrong act, since seeing none does not show that there will be none.
        tests = binom.cdf((wrong + 0.5) * growth, np.round(acts * growth), bound).max(0)
        if tests[np.searchsorted(ranks, start) :].min() <= 1 - CONFIDENCE:
            return int(float(f"{cases * (growth - 1):.2g}"))
    return None


class Findings(NamedTuple):
    # With its certificates.
    question: Question
    # By population and option.
    levels: dict[tuple[str, str], dict[float, Level]]
    cases: int
    # The number of runs, which shares are of. A case has one for each subject that it was asked.
    runs: int
    # The share of whole cases that the top option gets right, acted on or not.
    accuracy: float
    # The share of whole cases that each veto stops.
    vetoed: dict[str, float]


def issue(
    examples: Examples, question: Question, cases: Sequence[Case], readings: Sequence[Reading]
) -> Findings:
    """A certificate for each population, and for each option if there are two, or were before."""
    joined, readings = _joined(examples, cases, readings)
    populations = sorted({reading.estimates[0].population or "" for reading in readings} - {""})
    apart = len(question.options) == 2 or any(each.option for each in question.certificates)
    # "Not yet" is said of early turns, and hardly ever of a whole case.
    on_last_act = examples.in_turns and apart
    ids, levels = np.array([case.id for case in cases]), {}
    for population, side in product(populations, question.options if apart else ("",)):
        trials = trials_of(readings, question, cases, population, side)
        levels[population, side] = search(trials, ids, on_last_act=on_last_act)
    count = len(np.unique(ids))
    certificates = tuple(
        Certificate(
            population=member,
            option=side,
            thresholds={
                max_error: Threshold(
                    p_act=level.threshold, coverage=round(level.whole.acts / len(cases), 4)
                )
                for max_error, level in found.items()
                if level.threshold is not None
            },
            confidence_level=CONFIDENCE,
            data=examples.data,
            cases=count,
            labelled_by=examples.labelled_by,
            approximate=True,
            llms=tuple(examples.llms),
            period=examples.period,
        )
        for (population, side), found in levels.items()
        for member in (joined if population in joined else [population])
    )
    whole = [readings[end - 1] for end in np.cumsum([len(case.states) for case in cases])]
    choices = (verdict.choice_of(question, reading.estimates[0]) for reading in whole)
    right = sum(
        choice in case.states[-1].right for choice, case in zip(choices, cases, strict=True)
    )
    vetoes = Counter(_veto(question, reading) for reading in whole)
    return Findings(
        question.model_copy(update={"certificates": certificates}),
        levels,
        count,
        len(cases),
        right / len(cases),
        {name: count / len(cases) for name, count in vetoes.most_common() if name},
    )


def _joined(
    examples: Examples, cases: Sequence[Case], readings: Sequence[Reading]
) -> tuple[list[str], list[Reading]]:
    """The fitted populations that enough cases were in, and the readings with those as one.

    They are tested together, because a chat's first act may come at its first turn.
    """
    ids = (case.id for case in cases for _ in case.states)
    seen = {(each.estimates[0].population, id) for each, id in zip(readings, ids, strict=True)}
    counts = Counter(population for population, _ in seen)
    bounded = POPULATIONS if examples.bounds_turns else [ONE_TURN]
    joined = [population for population in bounded if counts[population] >= _FEW]

    def renamed(reading: Reading) -> Reading:
        (estimate,) = reading.estimates
        if estimate.population not in POPULATIONS:
            return reading
        population = joined[0] if estimate.population in joined else None
        return reading._replace(estimates=[estimate._replace(population=population)])

    return joined, list(map(renamed, readings))


def _veto(question: Question, reading: Reading) -> str | None:
    (estimate,), flagged = reading.estimates, reading.emergency.flagged
    if verdict.veto(question, estimate, flagged) is None:
        return None
    if flagged is not False and not question.retrospective:
        return "emergency" if flagged else "emergency_unknown"
    return "never_acts" if estimate.population and not estimate.vetoed else "out_of_domain"
