"""The kinds of event, and the words for each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from clingate_agents.adjudication.events import DEATHS
from clingate_agents.adjudication.lists import data
from clingate_agents.records.rows import read_rows
from clingate_text.phrases import Match, Phrases, Token, longest

_COLUMNS = {
    "event": ("event",),
    "term": ("term", "synonym", "description", "display", "fsn"),
    "active": ("active",),
}
_SEMANTIC_TAG = re.compile(r"\s*\((?:disorder|finding|procedure|event|situation|morph[\w ]+)\)$")
_IGNORE = "ignore"
_VITAL = (
    *DEATHS,
    "death_record",
    "unknown_status",
    "acute_illness",
    "cardiac_arrest",
    _IGNORE,
)


class Kind(BaseModel):
    """data/terms.toml explains the fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    label: str
    terms: str = ""
    weight: Literal["acute", "chronic", "minor", "mechanism"] | None = None
    once: bool = False
    becomes: dict[str, str] = {}


class Vocabulary:
    """The shipped kinds, any that a tree adds, and the terms in the user's tables."""

    def __init__(
        self, added: Mapping[str, Kind] | None = None, tables: Iterable[Path] = ()
    ) -> None:
        shipped = data("terms")
        self.kinds = {name: Kind(**fields) for name, fields in shipped["events"].items()}
        self._phrases, self._own = Phrases(), Phrases()
        self._phrases.add(shipped["ignore"], _IGNORE)
        for name, kind in self.kinds.items():
            self._phrases.add(kind.terms, name)
        for name, kind in (added or {}).items():
            self._own.add(kind.terms, name)
            self.kinds[name] = kind
        # What an LLM is shown of the user's terms.
        self.synonyms: dict[str, list[str]] = {}
        for table in tables:
            self._load(Path(table))

    def find(self, tokens: Sequence[Token]) -> list[Match]:
        """The longest terms. Of two for the same words, the user's is kept."""
        own = [*self._own.find(tokens)]
        spans = {match[:2] for match in own}
        listed = [match for match in self._phrases.find(tokens) if match[:2] not in spans]
        found = longest([*own, *listed])
        # A gap in a longer term must not swallow a death.
        said = {at for m in found if m.label in _VITAL for at in range(m.first, m.last)}
        found += longest(m for m in listed if m.label == "death" and m.first not in said)
        ignored = {match[:2] for match in found if match.label == _IGNORE}
        return [match for match in found if match[:2] not in ignored]

    def _load(self, path: Path) -> None:
        for row in read_rows(path, _COLUMNS, ["event", "term"]):
            name = "_".join(row.text("event", required=True).lower().split())
            if name not in (*self.kinds, _IGNORE):
                raise row.error(f"`event` must be one of: {', '.join(self.kinds)}, {_IGNORE}.")
            if row.text("active").lower() not in ("0", "0.0", "false", "no"):
                term = _SEMANTIC_TAG.sub("", " ".join(row.text("term", required=True).split()))
                # SNOMED CT writes "MI - myocardial infarction", and notes use either half.
                for each in term.split(" - ") if re.match(r"[A-Z]+ - ", term) else [term]:
                    self._own.add_literal(each, name)
                self.synonyms.setdefault(name, []).append(term)
