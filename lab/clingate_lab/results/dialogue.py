"""The emergency check and the parts of a history, on interviews a turn at a time."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from clingate_lab.examples import table
from clingate_lab.markdown import markdown
from clingate_lab.results.consultations import MAX_HOLDS
from clingate_lab.results.run import SPLIT, Parts, Run
from clingate_text import history
from clingate_tools.datasets import interviews, sources
from clingate_tools.datasets.interviews import Interview
from clingate_tools.evaluation import cases
from clingate_tools.evaluation.intervals import share
from clingate_tools.evaluation.report import Cell, Table

_LABELLED_TURNS = 12


def _flagged(run: Run, interview: Interview) -> bool:
    question = run.model.questions["emergency"]
    readings = (cases.read(run.model, question, [s]) for s in interviews.states(interview.chat))
    return any(reading.emergency.flagged for (reading,) in readings)


def _flags(run: Run, labelled: Sequence[tuple[Interview, bool]]) -> dict[str, Cell]:
    flagged = np.array([_flagged(run, interview) for interview, _ in labelled])
    grave, ids = np.array([is_grave for _, is_grave in labelled]), np.arange(len(labelled))
    return {
        "Interviews": len(labelled),
        "Emergencies": int(grave.sum()),
        "Flagged, of all": share(flagged, ids),
        "Of the emergencies": share(flagged[grave], ids[grave]),
        "Of the others": share(flagged[~grave], ids[~grave]),
    }


def _missing(dialogues: Sequence[sources.Dialogue], labels: dict[str, str]) -> Table:
    """The baseline reads nothing. It takes the parts in order, one at each turn."""
    lists: dict[str, list[tuple[int, bool, bool]]] = defaultdict(list)
    questions = defaultdict(list)
    for case, dialogue in enumerate(each for each in dialogues if each.id in labels):
        since = {part: int(n) for n, part in (c.split(":") for c in labels[dialogue.id].split())}
        asked: dict[str, list[str]] = defaultdict(list)
        for turn, state in enumerate(interviews.states(dialogue.turns)[:_LABELLED_TURNS], 1):
            covered = {part for part, first in since.items() if first <= turn}
            for name, said in (
                ("`missing`", history.missing(state.facts)),
                ("a fixed order", history.PARTS[turn - 1 :]),
            ):
                lists[name] += [(case, part in covered, part in said) for part in history.PARTS]
                part = next((each for each in said if each not in asked[name]), None)
                if part and turn <= MAX_HOLDS:
                    asked[name].append(part)
                    questions[name].append((case, part in covered))
    found: Table = {}
    for name, rows in lists.items():
        ids, known, listed = map(np.array, zip(*rows, strict=True))
        held, repeated = map(np.array, zip(*questions[name], strict=True))
        found[name] = {
            "Questions already answered": share(repeated, held),
            "Covered parts left out": share(~listed[known], ids[known]),
            "Missing parts listed": share(listed[~known], ids[~known]),
        }
    return found


def measure(run: Run) -> Parts:
    simulated = [
        (each, interviews.emergency_from(each) is not None)
        for each in interviews.recorded(run.data, [SPLIT])
    ]
    flags = {
        "OSCE, spoken": _flags(run, run.some(interviews.spoken(run.data, SPLIT))),
        "CRAFT-MD, simulated": _flags(run, run.some(simulated)),
    }
    labels = {row[0]: row[1] for row in table("history_labels")}
    missing = {
        f"{title}: {name}": row
        for title, read in (("OSCE", sources.osce), ("MTS-Dialog", sources.mts_dialog))
        for name, row in _missing(list(read(run.data)), labels).items()
    }
    return {"flags": markdown("", flags), "missing": markdown("", missing)}
