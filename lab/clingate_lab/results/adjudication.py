"""Adjudication's extractor and rules, and a fitted gate for the cause of death."""

from clingate_lab.markdown import markdown
from clingate_lab.results import autopsies, causes, extraction
from clingate_lab.results.run import Parts, Run


def measure(run: Run) -> Parts:
    extracted = {
        each.__name__: markdown(
            "", {name: {"Result": found} for name, found in each(run.data, "test", False)}
        )
        for each in (extraction.maccrobat, extraction.negex)
    }
    return causes.measure(run) | extracted | autopsies.measure(run)
