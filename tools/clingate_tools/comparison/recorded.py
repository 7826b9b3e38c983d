"""Arms whose answers were given earlier."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from clingate_agents.prescreen import LABELS
from clingate_text.rows import Reader, Row
from clingate_tools.comparison.arm import Arm, index_of
from clingate_tools.comparison.cases import KEYS, Case, jobs_of, label_of

_COSTS = ("input_tokens", "output_tokens", "seconds")
_CHANCES = tuple(f"p_{label}" for label in LABELS)
_COLUMNS = KEYS | {
    name: (name,) for name in ("probabilities", "act", "acts_at", *_CHANCES, *_COSTS)
}
_COLUMNS["label"] = ("prediction", "choice", "label")
_ACTS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}


def gpt4(cases: list[Case]) -> Arm:
    if not any(case.gpt4 for case in cases):
        raise ValueError("The arm gpt4 is recorded in trialgpt-criteria only. Use NAME=FILE.")
    arm = Arm.blank(cases)
    arm.choice[:] = [index_of(case.gpt4) for case in cases]
    arm.calls[:] = 1
    arm.notes.append(
        "The physicians who made the labels probably saw GPT-4's answers, so its figures are "
        "optimistic. It is counted as one call for each job; tokens and times were not recorded."
    )
    return arm


def predictions(path: Path, cases: list[Case], max_error: float) -> Arm:
    """A case with no row, or with a row whose label is not one of the four, is a failure."""
    rows = Reader().rows(path, _COLUMNS, ["label"])
    arm, costs = Arm.blank(cases), np.full((len(cases), len(_COSTS)), math.nan)
    acts = np.zeros(len(cases), bool)
    matched = _match(path, rows, cases)
    for index, row in matched.items():
        arm.choice[index] = index_of(label_of(row.text("label")))
        arm.probabilities[index] = _probabilities(row)
        costs[index] = [_number(row, name) for name in _COSTS]
        acts[index] = _acts(row, max_error)
    for number, job in enumerate(jobs_of(cases)):
        # A batch's figures may stand on any one of its rows.
        totals = np.where(np.isnan(costs[job]).all(0), math.nan, np.nansum(costs[job], 0))
        arm.tokens[number], arm.seconds[number] = totals[:2], totals[2]
    if any(row.cells.keys() & {"act", "acts_at"} for row in rows):
        arm.acts, arm.sent[:], arm.calls[:], arm.tokens[:] = acts, False, 0, 0
    if extra := len(rows) - len(matched):
        arm.notes.append(f"{path.name}: {extra:,} rows match no labelled criterion.")
    return arm


def _match(path: Path, rows: list[Row], cases: list[Case]) -> dict[int, Row]:
    def key(values: dict[str, str]) -> tuple[str, ...]:
        return tuple(" ".join(values[name].casefold().split()) for name in names)

    given = {name for name in KEYS if rows[0].text(name)}
    given -= {name for name in ("id", "trial") if not all(getattr(case, name) for case in cases)}
    names = ["id"] if "id" in given else sorted(given)
    if "id" not in given and not {"patient", "criterion"} <= given:
        raise ValueError(f"{path} needs `patient` and `criterion`, or an `id` as in the labels.")
    places = defaultdict(list)
    for index, case in enumerate(cases):
        places[key(vars(case) | {"type": case.kind})].append(index)
    matched: dict[int, Row] = {}
    for row in rows:
        found = places.get(key({name: row.text(name) for name in names}), [])
        if len(found) > 1 or (found and found[0] in matched):
            raise row.error(f"`{'`, `'.join(names)}` is not unique. Give both files an `id`.")
        matched |= dict.fromkeys(found, row)
    if not matched:
        raise ValueError(f"No row of {path} matches a labelled one by `{'`, `'.join(names)}`.")
    return matched


def _acts(row: Row, max_error: float) -> bool:
    if (levels := row.cells.get("acts_at")) is not None:
        if not (isinstance(levels, list) and all(isinstance(x, int | float) for x in levels)):
            raise row.error("`acts_at` must be a JSON list of values of max_error.")
        return any(level <= max_error for level in levels)
    if (act := _ACTS.get(row.text("act").casefold())) is None:
        raise row.error("`act` must be true or false.")
    return act


def _probabilities(row: Row) -> list[float]:
    if isinstance(nested := row.cells.get("probabilities"), dict):
        row = Row(row.path, row.number, {f"p_{label}": p for label, p in nested.items()})
    elif nested:
        raise row.error("`probabilities` must be a JSON object. In CSV, use p_met and the like.")
    chances = [_number(row, name) for name in _CHANCES]
    if all(map(math.isnan, chances)):
        return chances
    if not math.isclose(total := np.nansum(chances), 1, abs_tol=0.02):
        raise row.error("the probabilities must add up to 1.")
    return list(np.nan_to_num(chances) / total)


def _number(row: Row, name: str) -> float:
    if not (text := row.text(name)):
        return math.nan
    try:
        if 0 <= (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise row.error(f"`{name}` must be a number of 0 or more, such as 0.25 or 1200.")
