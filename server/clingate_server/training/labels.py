"""The specialties, and how other label sets and our own short codes map onto them."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from clingate_server.model.reading import Floats

DATA = Path(__file__).parent / "data"

MAPS: dict[str, dict[str, str]] = json.loads((DATA / "specialties.json").read_bytes())
SPECIALTIES = tuple(MAPS["codes"].values())
_CODES = tuple(MAPS["codes"])
_CODE_OF = dict(zip(SPECIALTIES, _CODES, strict=True))


def names(codes: str) -> frozenset[str]:
    """The specialties in a label such as `derm/infe`."""
    return frozenset(MAPS["codes"][code] for code in codes.split("/"))


def code_of(specialty: str) -> str:
    return _CODE_OF[specialty]


def distribution(codes: str) -> Floats | None:
    """A label as a training target. A second choice gets 0.3 of the weight."""
    target = np.zeros(len(_CODES), np.float32)
    for code, weight in zip(codes.split("/"), (0.7, 0.3), strict=False):
        if code in _CODES:
            target[_CODES.index(code)] += weight
    return target / target.sum() if target.any() else None


def of_icd10(code: str) -> str | None:
    ranges = MAPS["icd10"].items()
    return next((label for span, label in ranges if span[:3] <= code[:3] <= span[4:]), None)


def table(name: str) -> Iterator[list[str]]:
    """The rows of one of our own files. All of them are model-written or model-labelled."""
    with (DATA / f"{name}.tsv").open(encoding="utf-8") as file:
        yield from csv.reader(file, "excel-tab", quoting=csv.QUOTE_NONE)
