"""Reads a trial's file, whatever its form, and writes its criteria as a table to correct."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import cast

from clingate_agents.prescreen.groups import key
from clingate_agents.prescreen.registry import json_studies, trial_of, xml_studies
from clingate_agents.prescreen.trial import Criterion, Kind, Sex, Trial, TrialError
from clingate_agents.prescreen.trial_text import parse_trial
from clingate_agents.private import write_private
from clingate_agents.records.limits import DOCUMENT_BYTES, XML_BYTES, check_size
from clingate_agents.records.rows import read_bytes, read_objects, read_rows, read_text
from clingate_agents.spreadsheet import inert, revived
from clingate_text.rows import Row, is_csv, is_json

_COLUMNS = {name: (name,) for name in ("id", "type", "criterion", "sex", "cohorts")}
_SEXES = {"": None, "all": None, "female": "female", "f": "female", "women": "female"}
_SEXES |= {"male": "male", "m": "male", "men": "male"}
_DOCUMENTS = (".pdf", ".doc", ".docx", ".rtf", ".odt", ".htm", ".html", ".xls", ".xlsx", ".zip")
_PASTE = "Give the study's JSON or XML, or paste its criteria into a text file."


def read_trial(path: Path | str, study: str | None = None) -> Trial:
    """`study` is the NCT number to take from a file that holds several."""
    path = Path(path)
    check_size(path, DOCUMENT_BYTES)
    try:
        return _read(path, study)
    except TrialError as error:
        raise TrialError(f"{path}: {error}") from None


def save_trial(trial: Trial, path: Path | str) -> None:
    """As a CSV, which `read_trial` takes row for row, with no splitting."""
    writer = csv.writer(out := io.StringIO())
    writer.writerow(_COLUMNS)
    writer.writerows([["", "title", inert(trial.title), "", ""]] * bool(trial.title))
    for each in trial.criteria:
        cells = each.id, each.kind, each.text, each.sex or "", "; ".join(each.cohorts)
        writer.writerow(map(inert, cells))
    write_private(Path(path), f"\ufeff{out.getvalue()}")


def _read(path: Path, study: str | None) -> Trial:
    if path.suffix.lower() in _DOCUMENTS:
        raise TrialError(f"A {path.suffix} file is not read as a trial. {_PASTE}")
    if path.suffix.lower() == ".xml":
        return trial_of(xml_studies(read_bytes(path, XML_BYTES)), study)
    text = read_text(path)
    if re.match(r"\s*(\{\\rtf|<!doctype html|<html)", text, re.IGNORECASE):
        raise TrialError(f"RTF and HTML are not read as a trial. {_PASTE}")
    if re.match(r"\s*<[?!\w]", text):
        return trial_of(xml_studies(text.encode()), study)
    if is_json(path) or re.match(r'\s*(\{|\[\s*[{"])', text):
        return trial_of(json_studies([each for _, each in read_objects(path, text)]), study)
    if is_csv(path):
        return _table(path)
    if re.match(r'"?(NCT Number|Rank|Study Title)"?[,;\t]', text):
        raise TrialError(f"It is the registry's list of studies. {_PASTE}")
    return replace(parse_trial(text), id=path.name)


def _table(path: Path) -> Trial:
    cure = f" The registry's CSV holds no criteria. {_PASTE}"
    rows = read_rows(path, _COLUMNS, ["type", "criterion"], cure=cure)
    title, criteria = "", []
    taken, spellings = Counter(row.text("id") for row in rows), dict[str, str]()
    for row in rows:
        kind, text = row.text("type").lower(), revived(row.text("criterion", required=True))
        if kind == "title":
            title = text
            continue
        if kind not in ("inclusion", "exclusion"):
            raise row.error("`type` must be inclusion or exclusion.")
        if (sex := row.text("sex").lower()) not in _SEXES:
            raise row.error("`sex` must be female, male or empty.")
        names = filter(None, map(str.strip, revived(row.text("cohorts")).split(";")))
        cohorts = tuple(spellings.setdefault(key(name), name) for name in names)
        fields = cast("Kind", kind), " ".join(text.split()), cast("Sex | None", _SEXES[sex])
        criteria.append(Criterion(_id(row, kind, taken), *fields, cohorts))
    return Trial(criteria=tuple(criteria), id=path.name, title=title)


def _id(row: Row, kind: str, taken: Counter[str]) -> str:
    """A row that was added gets the first number that is free."""
    if name := row.text("id"):
        if taken[name] > 1:
            raise row.error("another row has the same `id`. Change one, or leave it empty.")
        return name
    name = next(
        n for at in range(1, len(taken) + 2) if (n := f"{kind[0].upper()}{at}") not in taken
    )
    taken[name] = 1
    return name
