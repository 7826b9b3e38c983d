"""Scores the rules' cause of death on real narratives.

    python -m clingate_lab.results.causes --data DIR

That lists the mistakes on the development half. Nothing lists those on the held-out half.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

from clingate_agents.adjudication import Adjudication, Adjudicator
from clingate_agents.adjudication.tree import NOT_DECEASED, UNDETERMINED
from clingate_lab.markdown import markdown, shown
from clingate_lab.results.extraction import Split
from clingate_lab.results.narratives import CLINIC, Narrative, narratives
from clingate_lab.results.run import Parts, Run
from clingate_tools.evaluation.intervals import share

_HALVES: dict[str, Split] = {"Held out": "test", "Development": "development"}
_USUAL = "non_cardiovascular"


class Scored(NamedTuple):
    narrative: Narrative
    result: Adjudication

    @property
    def right(self) -> bool:
        return self.result.cause in self.narrative.causes

    @property
    def died(self) -> bool:
        return NOT_DECEASED not in self.narrative.causes

    @property
    def cardiovascular(self) -> bool:
        """Whether every accepted cause is."""
        return all(map(self.result.case.tree.cardiovascular, self.narrative.causes))


def measure(run: Run) -> Parts:
    table: dict[str, dict[str, str]] = {}
    for half, split in _HALVES.items():
        for row, cell in _rows(_score(run.some(narratives(run.data, split)))):
            table.setdefault(row, {})[half] = cell
    return {"causes": markdown("", table)}


def _score(found: Sequence[Narrative]) -> list[Scored]:
    rules = Adjudicator()
    return [Scored(each, rules.adjudicate(each.text)) for each in found]


def _rows(scored: list[Scored]) -> Iterator[tuple[str, str]]:
    told = [s for s in scored if s.narrative.speaks_of_death and s.narrative.source != CLINIC]
    dead, living = [s for s in scored if s.died], [s for s in scored if not s.died]
    heart = [each for each in dead if each.cardiovascular]
    yield "**Right, of the narratives that speak of a death**", _rate(told, lambda s: s.right)
    yield "Right, of the deaths", _rate(dead, lambda s: s.right)
    usual = _rate(dead, lambda s: _USUAL in s.narrative.causes)
    yield f"The same, for always saying `{_USUAL}`", usual
    yield "**Right, of the cardiovascular deaths**", _rate(heart, lambda s: s.right)
    yield "Those called cardiovascular", _rate(heart, lambda s: bool(s.result.cardiovascular))
    others = [each for each in dead if not each.cardiovascular]
    yield "Right, of the other deaths", _rate(others, lambda s: s.right)
    yield f"Deaths left `{UNDETERMINED}`", _rate(dead, lambda s: s.result.cause == UNDETERMINED)
    yield "Deaths called living", _rate(dead, lambda s: s.result.cause == NOT_DECEASED)
    yield "**Living patients called dead**", _rate(living, lambda s: bool(s.result.case.deceased))
    spoken = [each for each in living if each.narrative.speaks_of_death]
    called = _rate(spoken, lambda s: bool(s.result.case.deceased))
    yield "The same, where the text speaks of a death", called
    unsure = _rate(living, lambda s: s.result.case.deceased is None)
    yield f"Living patients left `{UNDETERMINED}`", unsure


def _rate(scored: Sequence[Scored], holds: Callable[[Scored], bool]) -> str:
    hits = np.array([holds(each) for each in scored], bool)
    return f"{hits.sum():,} of {len(hits):,}: {shown(share(hits, np.arange(len(hits))))}"


def main(
    data: Annotated[Path, typer.Option(envvar="CLINGATE_DATA", exists=True, file_okay=False)],
) -> None:
    for narrative, result in _score(narratives(data, "development")):
        if result.cause not in narrative.causes:
            print(narrative.id, *narrative.causes, "->", result.cause, "|", result.rationale)


if __name__ == "__main__":
    typer.run(main)
