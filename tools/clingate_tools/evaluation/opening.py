"""What a report opens with: the calls skipped and the errors among them, in plain words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clingate_server.question import MAX_ERROR_GRID
from clingate_tools.evaluation.answers import Answers
from clingate_tools.evaluation.intervals import Array, Interval, error_rate, share
from clingate_tools.evaluation.labelled import Labelled
from clingate_tools.evaluation.report import Cell, Mistake, Table


class Kind(NamedTuple):
    """What the labels are, which decides what an act saves and what an error means."""

    from_llm: bool = False
    about_cheap_path: bool = False

    @property
    def wrong(self) -> str:
        return "differ from the LLM" if self.from_llm else "are wrong"


def skipping(answers: Answers, max_error: float, kind: Kind) -> Array:
    """A certified "no" to a fast path or a draft acts, and yet the LLM is called."""
    vouches = kind.about_cheap_path or answers.question.objection == "DRAFT_REJECTED"
    return np.asarray(answers.acting(max_error) & ((answers.choice == 1) | (not vouches)))


def figures(
    answers: Answers, max_error: float, kind: Kind, *, fair: bool = True
) -> tuple[Interval | None, Interval | None]:
    """The share skipped, and of those the share wrong. The bound is only for a `fair` sample."""
    skips = skipping(answers, max_error, kind)
    wrong, cases = ~answers.correct[skips], answers.case[skips]
    errors = error_rate(wrong, cases, max_error) if fair else share(wrong, cases)
    return share(skips, answers.case), errors


def table(answers: Answers, kind: Kind, *, fair: bool = True) -> Table:
    rows: Table = {}
    for max_error in MAX_ERROR_GRID:
        skipped, wrong = figures(answers, max_error, kind, fair=fair)
        row: dict[str, Cell] = {"LLM calls skipped": skipped, f"Of those, {kind.wrong}": wrong}
        rows[f"{max_error:.2f}"] = row | ({"Within it?": within(wrong, max_error)} if fair else {})
    return rows


def within(wrong: Interval | None, max_error: float) -> str | None:
    if wrong is None:
        return None
    if wrong.above_bound:
        return "No"
    if wrong.value > max_error:
        return "Over, perhaps by chance"
    return "Yes" if (wrong.high or 0) <= max_error else "Yes, so far"


def sentence(who: str, answers: Answers, max_error: float, kind: Kind, *, fair: bool) -> str:
    skipped, wrong = figures(answers, max_error, kind, fair=fair)
    if not (skipped and wrong):
        looser = (each for each in MAX_ERROR_GRID if skipping(answers, each, kind).any())
        first = next(looser, None)
        then = f" It first skips some at {first:.2f}." if first else ""
        return f"{who} skips no LLM call of these {len(answers):,}.{then}"
    said = (
        f"{who} skips {skipped.count:,} of {skipped.of:,} LLM calls ({skipped.value:.0%}), and "
        f"{wrong.count:,} of those answers ({wrong.value:.1%}) {kind.wrong}."
    )
    return said + " That is more than max_error allows." * bool(wrong.above_bound)


def mistakes(answers: Answers, rows: Sequence[Labelled], kind: Kind) -> list[Mistake]:
    skips = np.array([skipping(answers, max_error, kind) for max_error in MAX_ERROR_GRID])
    choices = answers.choice
    return [
        Mistake(
            id=rows[index].id,
            where=rows[index].where,
            label=rows[index].label,
            choice=answers.question.options[choices[index]],
            p_act=round(float(answers.p_act[index]), 4),
            acts_from=MAX_ERROR_GRID[skips[:, index].argmax()] if skips[:, index].any() else None,
        )
        for index in np.flatnonzero(~answers.correct).tolist()
    ]
