"""Certifies the shipped questions on the `certify` split, through the served model."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from clingate_server.evaluation import cases, certify
from clingate_server.model.heads import ANY, CLINICAL, LAY
from clingate_server.model.model import Model
from clingate_server.model.question import Certificate, Question
from clingate_server.training import held_out


class Population(NamedTuple):
    name: str
    load: Callable[[Path, str], list[cases.Case]]
    data: str
    labelled_by: str


def _graded(drafts: bool) -> Population:
    return Population(
        ANY,
        partial(held_out.graded, drafts=drafts),
        "CRAFT-MD cases as opening complaint, interview, summary and vignette",
        "CRAFT-MD's grader, an LLM, on GPT-4-1106's diagnoses",
    )


POPULATIONS = {
    "specialty": (
        Population(CLINICAL, held_out.vignettes, "S-MedQA vignettes", "S-MedQA's medical expert"),
        Population(
            LAY,
            held_out.lay,
            "Gretel's lay complaints, and CRAFT-MD's interviews by GPT-4",
            "Gretel's diagnoses and CRAFT-MD's categories, mapped to specialties by a fixed "
            "table; S-MedQA's expert where the case is also there",
        ),
    ),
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
                # The vetoes leave under half of the cases, so this is over a quarter of the rest.
                thresholds = certify.sequence(guide.p_act[:, -1], first_coverage=0.12)
            yield Certificate(
                population=population.name,
                option=option,
                thresholds=certify.certify(trials, thresholds, on_last_act=yes_no),
                confidence_level=certify.CONFIDENCE,
                data=population.data,
                cases=len(judged),
                labelled_by=population.labelled_by,
            )
