"""The specialties, and how other label sets and our own short codes map onto them."""

import json
from collections.abc import Iterable
from pathlib import Path

MAPS: dict[str, dict[str, str]] = json.loads(
    (Path(__file__).parent / "data/specialties.json").read_bytes()
)
SPECIALTIES = tuple(MAPS["codes"].values())
# The exam sets have fewer specialties, and file the second of each pair under the first.
_FILED_UNDER = {"Nephrology": "Urology", "Hematology": "Oncology"}


def names(codes: str) -> frozenset[str]:
    """The specialties in a label such as `derm/infe`."""
    return frozenset(MAPS["codes"][code] for code in codes.split("/"))


def of_exam(specialties: Iterable[str]) -> frozenset[str]:
    """Our specialties that an exam set's labels stand for."""
    return frozenset(n for name in specialties for n in (name, _FILED_UNDER.get(name, name)))
