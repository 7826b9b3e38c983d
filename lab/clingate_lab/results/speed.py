"""`clingate bench`, in a process of its own."""

import json
import subprocess
import sys

from clingate_lab.markdown import markdown, shown
from clingate_lab.results.run import Parts, Run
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
    sections: dict[str, Table] = {}
    for figure in report["figures"]:
        found = Interval(figure["value"], figure["low"], figure["high"])
        form = ",.0f" if found.value >= 100 else ".2f"
        cells = sections.setdefault(figure["section"], {}).setdefault(figure["name"], {})
        cells |= {"Result": shown(found, form), "Unit": figure["unit"].replace("x", "times")}
    table: Table = {}
    for section, rows in sections.items():
        table |= {f"{section}: {name}": cells for name, cells in rows.items()}
    inside = {name: table.pop(name) for name in list(table) if name.startswith("Inside")}
    setup = "; ".join(f"{name}: {value}" for name, value in report["setup"].items())
    return {
        "figures": markdown("", table),
        "inside": markdown("", inside),
        "setup": " ".join([f"{setup}.", *report["notes"]]),
    }
