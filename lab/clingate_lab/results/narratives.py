"""Real narratives of a death, and of the living, in a development half and a held-out half."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from clingate_agents.adjudication.tree import NOT_DECEASED
from clingate_lab.results.extraction import Split, in_split
from clingate_tools.datasets import sources

CLINIC, WORKED_ON = "clinic-notes", "death-narratives"
_LABELS = Path(__file__).parents[1] / "data/causes_of_death.tsv"
# Fixed before the held-out half was read. It uses none of the extractor's vocabulary.
_DEATH = re.compile(
    r"\b(died|dies|die|dying|death|dead|deceased|demise|expired|passed away|succumb\w*|autopsy"
    r"|post-? ?mortem|fatal|exitus|killed|not survive|revived|breathed \w+ last"
    r"|lost \w+ (life|battle)|was pronounced)\b",
    re.IGNORECASE,
)


class Narrative(NamedTuple):
    source: str
    id: str
    text: str
    # The accepted answers.
    causes: tuple[str, ...] = (NOT_DECEASED,)

    @property
    def speaks_of_death(self) -> bool:
        return self.source == WORKED_ON or bool(_DEATH.search(self.text))


def narratives(data: Path, split: Split) -> list[Narrative]:
    """All of `death-narratives` is for development, wherever else its narratives appear.

    A patient whose text has no word for death has no label, and is taken to be living.
    """
    labels = {(row["source"], row["id"]): row["causes"] for row in sources.csv_rows(_LABELS, "\t")}
    distinct: dict[str, Narrative] = {}
    for each in _all(data):
        if each.id not in distinct:
            labelled = each.speaks_of_death and each.source != WORKED_ON
            causes = labels[each.source, each.id].split() if labelled else each.causes
            distinct[each.id] = each._replace(causes=tuple(causes))
    return [
        each
        for each in distinct.values()
        if (split == "development" if each.source == WORKED_ON else in_split(each.id, split))
    ]


def _all(data: Path) -> Iterator[Narrative]:
    closed = data / "evaluation-only"
    for row in sources.json_lines(closed / f"{WORKED_ON}/narratives.jsonl"):
        yield Narrative(WORKED_ON, row["id"], row["text"], tuple(row["causes"]))
    for row in sources.json_lines(closed / f"{CLINIC}/notes.jsonl"):
        yield Narrative(CLINIC, row["id"], row["text"])
    for row in sources.csv_rows(closed / "medcalc-bench/test_data.csv"):
        if row["Note ID"].startswith("pmc-"):  # the others are exam questions and templates
            yield Narrative("medcalc-bench", row["Note ID"], row["Patient Note"])
    for path in sorted((data / "open/maccrobat/brat").glob("*.txt")):
        yield Narrative("maccrobat", path.stem, path.read_text("utf-8"))
    for row in sources.json_lines(closed / "evimed-rdc/RDC_segmented.jsonl"):
        yield Narrative("evimed-rdc", row["_id"], f"{row['case_report']}\n\n{row['test_results']}")
