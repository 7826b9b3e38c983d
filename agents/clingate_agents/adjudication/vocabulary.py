"""The kinds of event, and the words for each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from clingate_agents.adjudication.events import DEATH_RECORD, DEATHS, UNLISTED
from clingate_agents.adjudication.lists import data
from clingate_agents.records.rows import read_rows
from clingate_text.phrases import Match, Phrases, Token, longest, tokenize

_COLUMNS = {
    "event": ("event",),
    "term": ("term", "synonym", "description", "display", "fsn"),
    "active": ("active",),
}
_SEMANTIC_TAG = re.compile(r"\s*\((?:disorder|finding|procedure|event|situation|morph[\w ]+)\)$")
_IGNORE, _LONG_WORD = "ignore", 9
_VITAL = (
    *DEATHS,
    DEATH_RECORD,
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
    mimics: tuple[str, ...] = ()
    becomes: dict[str, str] = {}


def unlisted_kind(words: str) -> str:
    """The kind of a stated cause that is no term, as far as its words' roots show."""
    roots = data("terms")["roots"].items()
    return next((kind for kind, root in roots if re.search(root, words, re.IGNORECASE)), UNLISTED)


def is_grave(words: str) -> bool:
    """Whether a diagnosis that is no term has the form of a serious illness of another organ."""
    forms, words = data("terms")["diagnoses"], words.lower()
    grave = re.search(forms["grave"], re.sub(forms["slight"], "", words))
    return bool(grave) and unlisted_kind(words) == "acute_illness"


@cache
def _slips() -> dict[str, str]:
    """A long word of an illness, by each way of leaving out one inner letter: "pnemonia"."""
    kinds = data("terms")["events"].values()
    known = {token.key for token in tokenize(" ".join(kind.get("terms", "") for kind in kinds))}
    ills = tokenize(" ".join(kind.get("terms", "") for kind in kinds if kind.get("weight")))
    long = sorted({token.key for token in ills if len(token.key) >= _LONG_WORD})
    slips = {word[:at] + word[at + 1 :]: word for word in long for at in range(1, len(word) - 1)}
    return {slip: word for slip, word in slips.items() if slip not in known}


class Vocabulary:
    """The shipped kinds, any that a tree adds, and the terms in the user's tables."""

    def __init__(
        self, added: Mapping[str, Kind] | None = None, tables: Iterable[Path] = ()
    ) -> None:
        shipped = data("terms")
        self.kinds = {name: Kind(**fields) for name, fields in shipped["events"].items()}
        self._phrases, self._own, self._naming = Phrases(), Phrases(), Phrases()
        self._naming.add(shipped["naming"], _IGNORE)
        self._phrases.add(shipped["ignore"], _IGNORE)
        for name, kind in self.kinds.items():
            self._phrases.add(kind.terms, name)
        for name, kind in (added or {}).items():
            self._own.add(kind.terms, name)
            self.kinds[name] = kind
        self._spelt = _slips()
        # What an LLM is shown of the user's terms.
        self.synonyms: dict[str, list[str]] = {}
        for table in tables:
            self._load(Path(table))

    def find(self, tokens: Sequence[Token]) -> list[Match]:
        """The longest terms. Of two for the same words, the user's is kept."""
        tokens = [t._replace(key=self._spelt[t.key]) if t.key in self._spelt else t for t in tokens]
        own = [*self._own.find(tokens)]
        spans = {match[:2] for match in own}
        listed = [match for match in self._phrases.find(tokens) if match[:2] not in spans]
        found = longest([*own, *listed])
        # A gap in a longer term must not swallow a death.
        said = {at for m in found if m.label in _VITAL for at in range(m.first, m.last)}
        found += longest(m for m in listed if m.label == "death" and m.first not in said)
        ignored = {match[:2] for match in found if match.label == _IGNORE}
        # In "stroke unit" and "sepsis screen", the term only names something else.
        naming = {match.first for match in self._naming.find(tokens)}
        return [
            match
            for match in found
            if match[:2] not in ignored
            and not (match.last in naming and self._may_name(match.label))
        ]

    def _may_name(self, kind: str) -> bool:
        return kind == DEATH_RECORD or bool(self.kinds[kind].weight)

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
