"""Which split each public case belongs to. Copies of one case share a cluster and a split.

`train` fits the model, `select` chooses among models and fits calibration, `certify` makes the
certificates, and `test` is only reported. `data/splits.tsv` was drawn in the lab.
"""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

SPLITS = ("train", "select", "certify", "test")
FILE = Path(__file__).parent / "data/splits.tsv"


class Place(NamedTuple):
    cluster: str
    split: str


@cache
def committed() -> dict[str, Place]:
    with FILE.open(encoding="utf-8") as file:
        return {id: Place(cluster, split) for id, cluster, split in csv.reader(file, "excel-tab")}
