"""Flags measurements that are critical whatever else is true. The encoder cannot weigh numbers."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path

from clingate_server.model.facts import Fact

_RULES = json.loads(Path(__file__).with_name("vitals.json").read_bytes())
_LINK = r"(?:\W{1,4}(?:is|was|are|were|of|at|to|now|only|just|fell|dropped|rose)\b){0,3}[ :=]{0,3}"
_NUMBER = r"(\d{1,4}+(?:\.\d+)?+)"
_PATTERNS = [
    re.compile(rf"\b(?:{'|'.join(map(re.escape, rule['names']))}){_LINK}{_NUMBER}{rule['unit']}")
    for rule in _RULES
]


def critical(facts: Sequence[Fact]) -> bool:
    text = "\n".join(map(str, facts)).lower()
    return any(
        not rule["at_most"] < float(value) < rule.get("at_least", math.inf)
        for rule, pattern in zip(_RULES, _PATTERNS, strict=True)
        # A plain search is much quicker than a pattern, and most states name few measurements.
        if any(name in text for name in rule["names"])
        for value in pattern.findall(text)
    )
