"""Certifies the shipped questions on the `certify` split, through the served model."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from clingate_server.engine.model import Model
from clingate_server.heads.outputs import CLINICAL
from clingate_server.question import Certificate, Question
from clingate_server.vetoes import domain
from clingate_tools.datasets import held_out
from clingate_tools.evaluation import cases, certify

# See `certify.certify`. It keeps a margin for messages unlike the certifying ones.
_DOUBT = 2.5


class Population(NamedTuple):
    name: str
    load: Callable[[Path, str], list[cases.Case]]
    data: str
    labelled_by: str
    # The share of cases that the first threshold tested should act on.
    first_coverage: float = 0.20


def _graded(drafts: bool) -> Population:
    return Population(
        domain.ANY,
        partial(held_out.graded, drafts=drafts),
        "CRAFT-MD cases as opening complaint, interview, summary and vignette",
        "CRAFT-MD's grader, an LLM, on GPT-4-1106's diagnoses",
    )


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
            held_out.interviews,
            "CRAFT-MD's simulated interviews by GPT-4, a turn at a time",
            f"CRAFT-MD's categories, mapped by a fixed table; {_EXPERT} where there is one",
        ),
    ),
    "intent": tuple(_messages("intent")),
    "urgency": tuple(_messages("urgency")),
    "sufficient": (_graded(drafts=False),),
    "answer_ok": (_graded(drafts=True),),
}


def issue(model: Model, question: Question, data: Path, split: str) -> Iterator[Certificate]:
    """A certificate for each population, and for each side of a yes/no question."""
    yes_no = question.type == "noul"
    for population in POPULATIONS.get(question.name, ()):
        select, judged = population.load(data, "select"), population.load(data, split)
        for option in question.options if yes_no else ("",):
            guide, trials = (
                cases.trials(model, question, group, population.name, option)
                for group in (select, judged)
            )
            if yes_no:
                thresholds = certify.sequence(guide.p_act.max(1))
            else:
                thresholds = certify.sequence(guide.p_act[:, -1], population.first_coverage)
            yield Certificate(
                population=population.name,
                option=option,
                thresholds=certify.certify(trials, thresholds, on_last_act=yes_no, doubt=_DOUBT),
                confidence_level=certify.CONFIDENCE,
                data=population.data,
                cases=len(judged),
                labelled_by=population.labelled_by,
            )
