"""Certifies the shipped questions on the `certify` split, through the served model."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from clingate_server.engine.model import Model
from clingate_server.heads.outputs import CLINICAL
from clingate_server.question import NO_YES, Certificate, Question
from clingate_server.vetoes import domain
from clingate_tools.datasets import held_out, interviews
from clingate_tools.evaluation import cases, certify
from clingate_tools.evaluation.certify import Count, Trials

# See `certify.certify`. It keeps a margin for messages unlike the certifying ones.
_DOUBT = 2.5


class Population(NamedTuple):
    name: str
    load: Callable[[Path, str], list[cases.Case]]
    data: str
    labelled_by: str
    # The share of cases that the first threshold tested should act on.
    first_coverage: float = 0.20
    # Each side of a yes/no question is certified alone.
    option: str = ""
    # Whether a case is acted on at many turns, and is wrong if any of those acts is.
    repeats: bool = False
    # Whether a case's first act may come under an earlier population's certificate.
    follows: bool = False

    def claims(self, trials: Trials, threshold: float) -> list[Count]:
        if self.repeats:
            return [trials.ever(threshold)]
        return trials.claims(threshold, on_last_act=bool(self.option))

    def sequence(self, guide: Trials) -> list[float]:
        if self.repeats:
            return certify.sequence(guide.p_act[guide.p_act > certify.NEVER], self.first_coverage)
        scores = guide.p_act.max(1) if self.option else guide.p_act[:, -1]
        return certify.sequence(scores, self.first_coverage)


_GRADER = "CRAFT-MD's grader, an LLM, on GPT-4-1106's diagnoses"
_INTERVIEWS = "CRAFT-MD's simulated interviews by GPT-4"


def _sides(name: str, load: Callable[[Path, str], list[cases.Case]], data: str) -> list[Population]:
    return [Population(name, load, data, _GRADER, option=option) for option in NO_YES]


def _messages(question: str) -> Iterator[Population]:
    def load(size: str, data: Path, split: str) -> list[cases.Case]:
        found = held_out.messages(data, split, question)
        return [case for case in found if domain.of_message(case.states[0].facts) == size]

    for size, words in ((domain.SHORT_MESSAGE, "at most"), (domain.LONG_MESSAGE, "more than")):
        yield Population(
            size,
            partial(load, size),
            f"Real messages from the public, of {words} {domain.SHORT_WORDS} words",
            "An LLM, which did not see the gate's answers",
        )


_EXPERT = "S-MedQA's medical expert"
POPULATIONS = {
    "specialty": (
        *_messages("specialty"),
        Population(CLINICAL, held_out.whole_vignettes, "S-MedQA vignettes", _EXPERT),
        Population(
            domain.CLINICAL_TURNS,
            held_out.vignettes,
            "S-MedQA vignettes, a sentence at a time",
            _EXPERT,
            first_coverage=0.12,
        ),
        Population(
            domain.CHAT,
            interviews.routed,
            f"{_INTERVIEWS}, a turn at a time",
            "An LLM, for each state as it stands, which did not see the gate's answers",
            follows=True,
        ),
    ),
    "intent": tuple(_messages("intent")),
    "urgency": tuple(_messages("urgency")),
    "sufficient": (
        Population(
            domain.INTERVIEW,
            interviews.held,
            f"{_INTERVIEWS}, a turn at a time. One is wrong if it is held where GPT-4 stopped with "
            "a right diagnosis",
            _GRADER,
            option="no",
            repeats=True,
        ),
        Population(
            domain.INTERVIEW,
            interviews.released,
            f"{_INTERVIEWS}, at their first and last turns",
            _GRADER,
            option="yes",
        ),
        *_sides(domain.ACCOUNT, held_out.accounts, "CRAFT-MD cases as summary and vignette"),
    ),
    "answer_ok": (
        *_sides(
            domain.ANY,
            partial(held_out.graded, drafts=True),
            "CRAFT-MD cases as opening complaint, interview, summary and vignette",
        ),
    ),
}


def issue(model: Model, question: Question, data: Path, split: str) -> Iterator[Certificate]:
    """A certificate for each population, and for each side of a yes/no question."""
    question = question.model_copy(update={"certificates": ()})
    for population in POPULATIONS.get(question.name, ()):
        made = certificate(model, question, population, data, split)
        question = question.model_copy(update={"certificates": (*question.certificates, made)})
        yield made


def certificate(
    model: Model, question: Question, population: Population, data: Path, split: str
) -> Certificate:
    """`question` has the certificates that a population which `follows` must allow for."""
    name, option, judged = population.name, population.option, population.load(data, split)
    guide = cases.trials(model, question, population.load(data, "select"), name, option)
    readings = cases.read(model, question, [state for case in judged for state in case.states])
    trials = cases.trials_of(readings, question, judged, name, option)
    certified = partial(certify.certify, trials, population.sequence(guide), doubt=_DOUBT)
    thresholds = certified(claimed=population.claims)
    if population.follows:
        others = [
            (each, cases.trials_of(readings, question, judged, each.population))
            for each in question.certificates
            if each.population != name
        ]

        def claims(max_error: float, own: Trials, threshold: float) -> list[Count]:
            served = _after(own, others, max_error)
            return [served.first(threshold), *population.claims(own, threshold)]

        found = {e: certified(claimed=partial(claims, e)).get(e) for e in thresholds}
        thresholds = {max_error: each for max_error, each in found.items() if each}
    return Certificate(
        population=name,
        option=option,
        thresholds=thresholds,
        confidence_level=certify.CONFIDENCE,
        data=population.data,
        cases=len(judged),
        labelled_by=population.labelled_by,
    )


def _after(own: Trials, others: Sequence[tuple[Certificate, Trials]], max_error: float) -> Trials:
    """The states that act under another certificate then act at any threshold of this one."""
    p_act = own.p_act.copy()
    for other, trials in others:
        if found := other.thresholds.get(max_error):
            p_act[trials.p_act >= found.p_act] = 1
    return own._replace(p_act=p_act)
