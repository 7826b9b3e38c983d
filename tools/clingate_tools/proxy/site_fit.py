"""Fits a call site's question with `clingate fit`, and writes the route that puts it to use."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from clingate_server.question import NO_YES
from clingate_tools.proxy.grouping import records_in
from clingate_tools.proxy.sites import Answers, OpenError, Site

_AUDIT = 0.02


def fit(folder: Path, site: Site, answers: Answers, name: str, out: Path, *flags: str) -> str:
    """What `clingate fit` printed. Raises OpenError with its message."""
    # With the options listed, any other reply counts against the gate.
    question = {
        "type": "noul" if answers.values.keys() == set(NO_YES) else "choice",
        "instructions": f"What does the call site {site.id} answer?",
        "options": dict.fromkeys(sorted(answers.values), ""),
    }
    with TemporaryDirectory() as scratch:
        log = Path(scratch, "site.jsonl")
        with log.open("w") as lines:
            for record, line in records_in(folder):
                examples, last_case = record.examples or (None, None)
                ids = record.site, examples, *record.wider, *record.narrower
                if record.state and site.id in ids:
                    row = json.loads(line)
                    row |= {"question": question, "label": answers.option_in(record.label)}
                    if site.read == "last":
                        last = row["state"]["messages"][-1:]
                        row |= {"case": last_case, "state": {"messages": last}}
                    print(json.dumps(row), file=lines)
        # A process of its own gives back the memory of one site before the next is fitted.
        command = [sys.executable, "-P", "-m", "clingate_tools", "fit", str(log)]
        command += [f"--name={name}", f"--out={out}", *flags]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        said = done.stderr.rpartition("clingate: ")[2].strip()
        raise OpenError(said or f"clingate fit ended with status {done.returncode}.")
    return done.stdout


def share_saved(folder: Path, site: Site, answers: Answers, max_error: float, *flags: str) -> float:
    """Of the site's calls, by a trial fit that judges each case with a model that never saw it."""
    with TemporaryDirectory() as scratch:
        report = fit(folder, site, answers, "trial", Path(scratch, "trial"), "--json", *flags)
    levels = [level for level in json.loads(report)["levels"] if level["max_error"] <= max_error]
    coverage: float = levels[-1]["coverage"] if levels else 0
    return coverage * len(site.usable) / site.calls


def route(site: Site, answers: Answers, name: str, max_error: float) -> str:
    renamed = any(option != value for option, value in answers.values.items())
    keys = {"site": site.id, "ask": name, "read": site.read}
    keys |= {"max_error": max_error, "audit": _AUDIT}
    keys |= {"labels": answers.values if renamed else None, "fields": answers.fields}
    lines = (f"{key} = {_toml(value)}" for key, value in keys.items() if value is not None)
    return "\n".join(["[[route]]", *lines])


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_toml(key)} = {_toml(each)}' for key, each in value.items())} }}"
    # JSON's scalars are TOML's, except that TOML wants DEL escaped.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
