"""Fits a call site's question with `clingate fit`, and writes the route that puts it to use."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from clingate_server.question import NO_YES
from clingate_tools import transcripts
from clingate_tools.evaluation.labelled import commonest
from clingate_tools.fitting.log import shared
from clingate_tools.proxy.grouping import records_in
from clingate_tools.proxy.routes import log_of
from clingate_tools.proxy.sites import Answers, OpenError, Site
from clingate_tools.transcripts import Call
from clingate_tools.transcripts.log import VERSION

TRIAL_CASES = 3000

_AUDIT = 0.02


def routed(folder: Path, name: str) -> list[Call]:
    """Once a site has its route, its calls are logged under the question's name."""
    path = log_of(name, folder)
    found = transcripts.read([path]) if path.is_file() and path.stat().st_size else []
    calls = () if isinstance(found, list) else found.calls
    return [call for call in calls if call.question.name == name]


def widened(answers: Answers, calls: Sequence[Call]) -> Answers:
    """With the answers that the LLM has begun to give since the site got its route."""
    said = [(call.label or "", call.case) for call in calls]
    new = shared([pair for pair in said if answers.option(pair[0]) is None])
    return replace(answers, values=answers.values | {each: each for each in commonest(new)})


def fit(
    folder: Path,
    site: Site,
    answers: Answers,
    out: Path,
    *flags: str,
    most: int | None = None,
    later: Sequence[Call] = (),
) -> str:
    """What `clingate fit` printed. Raises OpenError with its message."""
    # With the options listed, any other reply counts against the gate.
    question = {
        "type": "noul" if answers.values.keys() == set(NO_YES) else "choice",
        "instructions": f"What does the call site {site.id} answer?",
        "options": dict.fromkeys(sorted(answers.values), ""),
    }
    # Case ids are hashes, so the first few are a random sample.
    cases = set(sorted({record.case for record in site.usable})[:most])
    with TemporaryDirectory() as scratch:
        log = Path(scratch, "site.jsonl")
        with log.open("w") as lines:
            for record, line in records_in(folder):
                examples, last_case = record.examples or (None, None)
                ids = record.site, examples, *record.wider, *record.narrower
                case = last_case if site.read == "last" else record.case
                if record.state and site.id in ids and case in cases:
                    row = json.loads(line)
                    row |= {"question": question, "label": answers.option_in(record.label)}
                    if site.read == "last":
                        row |= {"case": case, "state": {"messages": row["state"]["messages"][-1:]}}
                    print(json.dumps(row), file=lines)
            for call in later:
                row = {"version": VERSION, "kind": "call", **call.model_dump(exclude_unset=True)}
                row |= {"question": question, "label": answers.option(call.label)}
                print(json.dumps(row), file=lines)
        # A process of its own gives back the memory of one site before the next is fitted.
        command = [sys.executable, "-P", "-m", "clingate_tools", "fit", str(log)]
        command += [f"--out={out}", *flags]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        said = done.stderr.rpartition("clingate: ")[2].strip()
        raise OpenError(said or f"clingate fit ended with status {done.returncode}.")
    return done.stdout


def share_saved(folder: Path, site: Site, answers: Answers, max_error: float) -> float:
    """Of the site's calls, by a trial fit that judges each case with a model that never saw it."""
    with TemporaryDirectory() as scratch:
        out = Path(scratch, "trial")
        report = fit(folder, site, answers, out, "--name=trial", "--json", most=TRIAL_CASES)
    levels = [level for level in json.loads(report)["levels"] if level["max_error"] <= max_error]
    coverage: float = levels[-1]["coverage"] if levels else 0
    return coverage * len(site.usable) / site.calls


def route(site: Site, answers: Answers, name: str, max_error: float) -> str:
    renamed = any(option != value for option, value in answers.values.items())
    keys: dict[str, Any] = {"site": site.id, "ask": name, "read": site.read}
    keys |= {"max_error": max_error, "audit": _AUDIT}
    keys |= {"labels": answers.values if renamed else None, "fields": answers.fields}
    lines = (f"{key} = {_toml(value)}" for key, value in keys.items() if value is not None)
    return "\n".join(["[[route]]", *lines])


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_toml(key)} = {_toml(each)}' for key, each in value.items())} }}"
    # JSON's scalars are TOML's, except that TOML wants DEL escaped.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
