"""`sufficient` and `answer_ok` on CRAFT-MD's recorded diagnoses."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from clingate_server.engine.model import Model
from clingate_server.question import MAX_ERROR_GRID
from clingate_tools.datasets import diagnoses, held_out, interviews
from clingate_tools.datasets.diagnoses import GPT4, LEVELS, Diagnosis, agreement, bare
from clingate_tools.evaluation import metrics, policy
from clingate_tools.evaluation.answers import Answers, ask
from clingate_tools.evaluation.cascade import cascade
from clingate_tools.evaluation.cases import Case, State
from clingate_tools.evaluation.intervals import Array, error_rate, share
from clingate_tools.evaluation.report import Section, Table
from clingate_tools.evaluation.section import measure

_GPT35 = "gpt3_1106"
_ABOUT = (
    "All five GPT-4 trials, graded by an LLM. Rows pool the opening, interview and vignette "
    "levels. Acts follow a trial through all four levels, and its whole case is the vignette."
)


def _ask(
    model: Model,
    recorded: Sequence[Diagnosis],
    draft: Callable[[str], str] | None = None,
    claims: Array | None = None,
) -> Answers:
    """A row for each diagnosis, in order: `load` gives a trial's levels together."""
    runs = defaultdict(list)
    for index, d in enumerate(recorded):
        right, claim = "yes" if d.right else "no", None if claims is None else claims[index]
        state = State(
            d.facts, frozenset([right]), draft(d.draft) if draft else "", claim, turns=d.turns
        )
        runs[d.cluster, d.id, d.trial].append(state)
    cases = [Case(cluster, states) for (cluster, _, _), states in runs.items()]
    return ask(model, "answer_ok" if draft else "sufficient", cases)


def _levels(answers: Answers, levels: Array) -> Table:
    table: Table = {}
    for level in LEVELS:
        own = answers[levels == level]
        table[level] = {
            "GPT-4 is right": share(own.right[:, 1], own.case),
            **metrics.discrimination(*metrics.forecast(own), own.case),
            **(policy.at(own) if answers.question.takes_subject else {}),
        }
    return table


def _holds(model: Model, data: Path, name: str) -> Table:
    """A case is wrong if any of its holds is."""
    table: Table = {f"max_error {max_error:.2f}": {} for max_error in MAX_ERROR_GRID}
    for title, load in (("interviews", interviews.held), ("accounts", held_out.accounts)):
        answers = ask(model, "sufficient", load(data, name))
        for max_error, row in zip(MAX_ERROR_GRID, table.values(), strict=True):
            holds = answers[answers.acting(max_error) & (answers.choice == 0)]
            cases, held = np.unique(answers.case), np.unique(holds.case)
            wrong = np.isin(held, holds.case[~holds.correct])
            row[f"{title}: held"] = share(np.isin(cases, held), cases)
            row[f"{title}: error"] = error_rate(wrong, held, max_error)
    return table


def sections(model: Model, data: Path, name: str) -> Iterator[tuple[str, Section]]:
    recorded = list(diagnoses.load(data, GPT4, [name]))
    levels = np.array([diagnosis.level for diagnosis in recorded])
    pooled, agreed = levels != "summary", agreement(recorded)
    for title, answers in (
        ("sufficient", _ask(model, recorded)),
        ("answer_ok", raw := _ask(model, recorded, str)),
    ):
        section = measure(_ABOUT, answers, answers[pooled])
        section.tables["Levels"] = _levels(answers, levels)
        if title == "sufficient":  # a "no" in an interview claims less than these labels judge
            del section.tables['Acts on "no"']
            section.tables["Holds"] = _holds(model, data, name)
        yield title, section

    variants = {
        "draft as recorded": raw,
        "bare draft": _ask(model, recorded, bare),
        "with agreement": _ask(model, recorded, str, agreed),
    }
    right, cases = raw.right[pooled, 1], raw.case[pooled]
    table: Table = {}
    for title, answers in variants.items():
        scored = answers[pooled]
        table[title] = {
            **metrics.discrimination(*metrics.forecast(scored), cases),
            **policy.at(scored),
        }
    table["agreement alone"] = metrics.discrimination(right, agreed[pooled], cases)
    about = (
        "The same rows. No confidence was recorded, so agreement among the five samples stands in "
        "for the LLM's own, alone or as claimed_confidence. "
        "A bare draft is the diagnosis without the words that introduce it."
    )
    yield "answer_ok: inputs", Section(about, {"Inputs": table})
    yield "answer_ok: cascade", _cascade(model, recorded, diagnoses.load(data, _GPT35, [name]))


def _cascade(model: Model, strong: Sequence[Diagnosis], weak: Iterator[Diagnosis]) -> Section:
    # Each LLM held its own interviews, so only the vignette is the same evidence for both.
    llm = {(d.id, d.trial): d.right for d in strong if d.level == "vignette"}
    drafts = [d for d in weak if d.level == "vignette" and (d.id, d.trial) in llm]
    answers = _ask(model, drafts, str)
    kept = {
        f"max_error {max_error:.2f}": answers.acting(max_error) & (answers.choice == 1)
        for max_error in MAX_ERROR_GRID
    }
    signals = {"answer_ok": answers.probabilities[:, 1], "agreement": agreement(drafts)}
    for coverage in metrics.COVERAGES:
        for signal, scores in signals.items():
            place = metrics.ranks(scores).argsort()
            kept[f"top {coverage:.0%} by {signal}"] = place < math.ceil(coverage * len(place))
    right = np.array([llm[draft.id, draft.trial] for draft in drafts])
    return Section(
        'GPT-3.5 drafts a diagnosis from the vignette. Unless answer_ok acts on "yes", the LLM, '
        "GPT-4, is called.",
        {"Cascade": cascade(answers.right[:, 1], right, kept, answers.case)},
        [
            "Tokens were not recorded. Every row but the first also calls GPT-3.5 once a case, or "
            "five times to measure agreement.",
            'The "top" rows use no certificate. The certificates were made on GPT-4\'s drafts.',
        ],
    )
