"""How often real trials' eligibility text is split into the right number of criteria."""

import json
import re
from pathlib import Path

import numpy as np

from clingate_agents.prescreen import TrialError, parse_trial
from clingate_lab.markdown import markdown
from clingate_lab.results.run import Parts, Run
from clingate_tools.evaluation.intervals import share
from clingate_tools.evaluation.report import Cell

# Model-labelled from the text alone: each trial's numbers of inclusions and exclusions.
_LABELS = Path(__file__).with_name("splitting.json")
_HEADING = re.compile(r"(in|ex)clusion criteria ?:?", re.IGNORECASE)
_TOP = re.compile(r"(  -  |  \d\. | \d\d\. )")
# A line that leads on to the next, or is no criterion.
_LINKED = re.compile(r"(:|\bor|\bfollowing)\W*$|^\W*(or\b|none\W*$|n/?a\W*$)", re.IGNORECASE)


def listed(text: str) -> list[int] | None:
    """The registry's own counts of inclusions and exclusions, if it is two plain lists."""
    counts: list[int] = []
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    for line, below in zip(lines, [*lines[1:], ""], strict=True):
        nests = below.startswith(" " * 5)
        if _HEADING.fullmatch(line):
            counts.append(0)
        elif counts and (top := _TOP.match(line)):
            counts[-1] += 1
            if _LINKED.search(line[top.end() :]) and not (nests and counts[-1] > 1):
                return None
        elif not (counts and line.startswith(" " * 5)):
            return None
    return counts if len(counts) == 2 else None


def measure(run: Run) -> Parts:
    lines = (run.data / "open/leaf-criteria/trials.jsonl").read_text("utf-8").split("\n")
    texts = {row["id"]: row["text"] for row in map(json.loads, filter(None, lines))}
    # The rules were written from the trials with even numbers.
    own = {name: listed(text) for name, text in texts.items() if int(name[-1]) % 2}
    groups = {
        "Two plain lists, against the registry's own": {k: v for k, v in own.items() if v},
        "Any other layout, against model-labelled counts": json.loads(_LABELS.read_bytes()),
    }
    table: dict[str, dict[str, Cell]] = {}
    for title, counts in groups.items():
        right = np.array([_counts(texts[name]) == wanted for name, wanted in counts.items()])
        found = share(right, np.arange(len(right)))
        table[title] = {"Trials": len(right), "Both counts right": found}
    others = 1 - sum(map(bool, own.values())) / len(own)
    return {"splitting": markdown("Layout", table), "other_layouts": f"{others:.0%}"}


def _counts(text: str) -> list[int]:
    try:
        kinds = [each.kind for each in parse_trial(text).criteria]
    except TrialError:
        return []
    return [kinds.count("inclusion"), kinds.count("exclusion")]
