"""The columns that several pages give for one question's answers."""

import numpy as np

from clingate_server.question import DEFAULT_MAX_ERROR
from clingate_tools.evaluation.answers import Answers
from clingate_tools.evaluation.intervals import error_rate, share
from clingate_tools.evaluation.report import Cell, Table


def accuracy(answers: Answers) -> dict[str, Cell]:
    """Before any veto. The baseline is chosen in hindsight, which favours it."""
    commonest = answers.right[:, answers.right.sum(0).argmax()]
    return {
        "Cases": len(answers),
        "Right": share(answers.correct, answers.case),
        "Always the commonest answer": share(commonest, answers.case),
    }


def acts(answers: Answers, max_error: float = DEFAULT_MAX_ERROR) -> dict[str, Cell]:
    """Of each run's first act."""
    runs, acted = answers.first(), answers[answers.acting(max_error)].first()
    return {
        "Acted on": share(np.isin(runs.run, acted.run), runs.case),
        "Wrong among acts": error_rate(~acted.correct, acted.case, max_error),
    }


def picked(table: Table, columns: dict[str, str]) -> Table:
    """Some of a table's columns, from each one's title here to its name there."""
    return {
        row: {title: cells.get(name) for title, name in columns.items()}
        for row, cells in table.items()
    }
