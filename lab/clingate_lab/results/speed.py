"""`clingate bench`, in a process of its own."""

import json
import subprocess
import sys

from clingate_lab.markdown import markdown, shown
from clingate_lab.results.run import Parts, Run, hardware
from clingate_tools.evaluation.intervals import Interval
from clingate_tools.evaluation.report import Table

_SHORT = (
    "--cases=20",
    "--rounds=1",
    "--seconds=0.1",
    "--soak=0.2",
    "--no-baseline-a",
    "--no-baseline-c",
)


def measure(run: Run) -> Parts:
    bench = [sys.executable, "-m", "clingate_tools", "bench", "--json", f"--data={run.data}"]
    report = json.loads(subprocess.check_output([*bench, *(_SHORT if run.sample else ())]))
    tables: dict[str, Table] = {"figures": {}, "inside": {}, "others": {}}
    for figure in report["figures"]:
        found = Interval(figure["value"], figure["low"], figure["high"])
        cell = shown(found, ",.0f" if found.value >= 100 else ".2f")
        name = f"{figure['name']} ({'times' if figure['unit'] == 'x' else figure['unit']})"
        # A section that is about one kind of case is named "KIND, WHAT".
        kind, _, what = figure["section"].partition(", ")
        if not what:
            part, what, kind = "others", kind, "result"
        else:
            part = "inside" if kind.startswith("Inside ") else "figures"
        row = tables[part].setdefault(f"{what[0].upper()}{what[1:]}: {name}", {})
        row[kind.removeprefix("Inside ").capitalize()] = cell
    setup = "; ".join(f"{name}: {value}" for name, value in report["setup"].items())
    parts = {part: markdown("", table) for part, table in tables.items()}
    return parts | {"hardware": hardware(), "setup": " ".join([f"{setup}.", *report["notes"]])}
