"""Ties a criteria bundle to the rules that it was certified with."""

import hashlib
import json
from datetime import date

from clingate_server.heads.criteria import vocabulary
from clingate_text.rules import data

# The reader's word lists that the rules use. The splitter's own copy is under the encoder's hash.
_READERS = ("cues", "status", "splitting", "times", "measures", "units")
_PROBES = vocabulary.table("probes")
# A record and some criteria, whose answers a bundle keeps. They show a change to the code.
RECORD: str = _PROBES["record"]
CRITERIA: list[str] = _PROBES["criteria"]
AS_OF: date = _PROBES["as_of"]


def rules_hash() -> str:
    """Of every word list that can change an answer, without its comments."""
    lists = [
        *map(data, _READERS),
        *map(vocabulary.table, ("grammar", "plain", "systems", "probes")),
        list(vocabulary.concepts()),
    ]
    return hashlib.sha256(json.dumps(lists, default=str).encode()).hexdigest()
