"""What the served policy does, vetoes included: when it acts, how often wrongly, and why not."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from clingate.v1 import gate_pb2 as pb
from clingate_server.question import DEFAULT_MAX_ERROR, MAX_ERROR_GRID
from clingate_tools.evaluation.answers import Answers
from clingate_tools.evaluation.intervals import Array, error_rate, share
from clingate_tools.evaluation.report import Cell, Table


def outcome(asked: Answers, acted: Answers, max_error: float, name: str) -> dict[str, Cell]:
    """The share of `asked`, a state for each run, that is acted on, and the error of those acts."""
    return {
        f"{name}: coverage": share(np.isin(asked.run, acted.run), asked.case),
        f"{name}: error": _error(acted[acted.labelled], max_error),
    }


def _error(acted: Answers, max_error: float) -> Cell:
    return error_rate(~acted.correct, acted.case, max_error)


def at(answers: Answers, max_error: float = DEFAULT_MAX_ERROR) -> dict[str, Cell]:
    """Coverage and error, with every row asked on its own."""
    rows = replace(answers, run=np.arange(len(answers)))
    return outcome(rows, rows[rows.acting(max_error)], max_error, f"at {max_error:.2f}")


def coverage(answers: Answers) -> dict[str, Table]:
    """A row for each max_error. Each side of a yes/no question is certified, and shown, alone."""
    whole, tables = answers.last(), {}
    options = answers.question.options
    sides = {f'Acts on "{option}"': [i] for i, option in enumerate(options) if answers.yes_no}
    for title, side in (sides or {"Acts": list(range(len(options)))}).items():
        table: Table = {}
        for max_error in MAX_ERROR_GRID:
            ever, at_end = (
                a[a.acting(max_error) & np.isin(a.choice, side)] for a in (answers, whole)
            )
            row = outcome(whole, at_end, max_error, "whole cases")
            row |= outcome(whole, ever.first(), max_error, "first acts")
            if answers.yes_no:
                row["last acts: error"] = _error(ever.last(), max_error)
            table[f"max_error {max_error:.2f}"] = row
        tables[title] = table
    return tables


def reasons(groups: Mapping[str, Answers]) -> dict[str, Table]:
    """The share of each reason that occurs, with a column for each group."""
    column = MAX_ERROR_GRID.index(DEFAULT_MAX_ERROR)
    table: Table = {
        name.removeprefix("REASON_"): {
            group: share(answers.reasons[:, column] == reason, answers.case)
            for group, answers in groups.items()
        }
        for name, reason in pb.Reason.items()
        if any(reason in answers.reasons[:, column] for answers in groups.values())
    }
    return {f"Reasons at max_error {DEFAULT_MAX_ERROR:.2f}": table}


def flags(answers: Answers, groups: Mapping[str, Array]) -> Table:
    """The served emergency flag on each group of rows. "Unsure" escalates, but flags nothing."""
    return {
        group: {
            name: share(np.array([flag is value for flag in answers.emergency[rows]]), cases)
            for name, value in (("flagged", True), ("unsure", None), ("cleared", False))
        }
        for group, rows in groups.items()
        if len(cases := answers.case[rows])
    }
