"""`clingate eval` on the shipped bundle. Nothing here depends on how good the bundle is."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from clingate import Ask
from clingate_server.engine.model import Model
from clingate_tools.evaluation import intervals, page
from clingate_tools.evaluation.report import Report
from clingate_tools.suite import suite

CASES = [
    ("Canary has scaly plaques on both elbows. They have itched for months.", "Dermatology"),
    ("Canary, 60, has palpitations. The ECG shows atrial fibrillation.", "Cardiology"),
    ("Canary has had heartburn after meals for a year. Antacids help.", "Gastroenterology"),
    ("Book Canary a table for two.", "Other"),
]


WITHOUT = """
import sys
class Missing:
    def find_spec(name, *_):
        if name == {!r}:
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Missing)
from clingate_tools.__main__ import main
main()
"""


def run(*arguments, without="torch"):
    command = [sys.executable, "-c", WITHOUT.format(without), "eval", *map(str, arguments)]
    env = {name: value for name, value in os.environ.items() if name != "CLINGATE_DATA"}
    return subprocess.run(command, capture_output=True, text=True, env=env)


@pytest.fixture
def file(tmp_path):
    records = [
        {"text": text, "label": label, "subject": "Canary's psoriasis", "ok": label < "E"}
        for text, label in CASES
    ]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, records)))
    return tmp_path / "cases.jsonl"


def test_the_report_counts_what_the_sidecar_decides(file, gate):
    result = run(file, "--question=specialty", "--json")
    tables = json.loads(result.stdout)["sections"]["specialty"]["tables"]
    served = [gate.decide(text, ask="specialty").answers["specialty"] for text, _ in CASES]
    right = sum(answer.choice == label for answer, (_, label) in zip(served, CASES, strict=True))
    assert tables["Quality"]["accuracy"]["gate"]["count"] == right
    reasons = tables["Reasons at max_error 0.10"].items()
    listed = [reason for reason, row in reasons for _ in range(row["share of rows"]["count"])]
    assert sorted(listed) == sorted(answer.reason.name for answer in served)


def test_the_page_stands_alone_and_no_output_holds_patient_text(file, tmp_path, gate):
    out = tmp_path / "report.html"
    result = run(file, "--question=answer_ok", "--label-column=ok", "--html", out)
    assert result.returncode == 0, result.stderr
    ask = Ask("answer_ok", "Canary's psoriasis")
    yes = [
        gate.decide(text, ask=ask).answers["answer_ok"].probabilities["yes"] for text, _ in CASES
    ]
    brier = sum((p - (c[1] < "E")) ** 2 for p, c in zip(yes, CASES, strict=True)) / len(CASES)
    assert float(re.search(r"Brier +([\d.]+)", result.stdout)[1]) == pytest.approx(brier, abs=1e-3)
    html = out.read_text("utf-8")
    assert html.count("<svg") == 3
    assert not re.search(r'(src|href)="(?!#|data:)', html)
    assert "canary" not in (html + result.stdout + result.stderr).lower()


def test_mistakes_name_their_cure(file):
    assert "Ask one of: specialty" in run(file, "--question=speciality").stderr
    assert "--question" in run(file).stderr
    assert "`eval` extra" in run(file, "--question=specialty", without="scipy").stderr
    assert run(file, "--question=specialty", "--html", file).returncode == 2


@pytest.mark.slow
@pytest.mark.skipif("CLINGATE_DATA" not in os.environ, reason="CLINGATE_DATA is not set")
def test_the_public_suite_measures_every_target_of_the_select_split(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 3)
    data = Path(os.environ["CLINGATE_DATA"])
    report = Report({}, suite.run(Model.load(), data, "select", lambda name: None))
    targets = report.sections["summary"].tables["Targets"]
    unmeasured = [name for name, row in targets.items() if row["measured"] is None]
    # An error rate exists only where the bundle acts.
    assert [name for name in unmeasured if "error" not in name] == ["acts on rare disease"]
    levels = report.sections["sufficient"].tables["Levels"]
    assert levels["opening"]["GPT-4 is right"].value < levels["vignette"]["GPT-4 is right"].value
    assert json.loads(json.dumps(report.as_json(), allow_nan=False))["sections"]["stress"]
    assert page.render(report).count("<section") == len(report.sections)
