"""The emergency check."""

from clingate_lab import messages as written
from clingate_lab import written_report
from clingate_lab.markdown import markdown
from clingate_lab.results.acts import picked
from clingate_lab.results.run import SPLIT, Parts, Run
from clingate_tools.datasets import sources
from clingate_tools.evaluation.intervals import Interval
from clingate_tools.evaluation.report import Table
from clingate_tools.suite import messages
from clingate_tools.suite.emergencies import triage


def measure(run: Run) -> Parts:
    real = run.some(sources.messages(run.data, SPLIT))
    portal = messages.emergencies(run.model, run.some(written.written(written.HELD_OUT)))
    physicians = triage(run.model, run.data, SPLIT).tables
    still = {"Still acts, with a danger": "a danger", "With a harmless sentence": "harmless"}
    return {
        "real": _flags("Real messages", messages.emergencies(run.model, real)),
        "people": _flags("Cases", messages.triaged(run.model, run.data)),
        "physicians": _flags("Vignettes", physicians["The served flag"]),
        "portal": _flags("Portal messages", {k: v for k, v in portal.items() if "," not in k}),
        "probes": _flags("Red flags", physicians["Probes"]),
        "added": markdown("Added to", picked(written_report.added(run.model), still)),
    }


def _flags(corner: str, table: Table) -> str:
    counted: Table = {}
    for name, cells in table.items():
        flagged = cells["flagged"]
        assert isinstance(flagged, Interval)
        counted[name] = {"count": flagged.of, **cells}
    return markdown(corner, counted)
