import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/adjudicate"


def test_the_fixed_form_prints_one_object_and_needs_no_model():
    command = [sys.executable, "-X", "importtime", "-m", "clingate_tools", "adjudicate"]
    run = subprocess.run([*command, EXAMPLES / "narrative.txt", "--json"], capture_output=True)
    result = json.loads(run.stdout)
    assert (run.returncode, result["cause"], result["needs_review"]) == (0, "acute_mi", True)
    assert result["intervals"][0]["most"] == 30
    assert not re.search(rb"\| +(onnxruntime|torch|openai)\n", run.stderr)


@pytest.mark.parametrize("text", ["", "﻿ \r\n"])
def test_an_empty_file_is_undetermined(cli, write, text):
    result = json.loads(cli("adjudicate", write("a.txt", text), "--json").stdout)
    assert (result["cause"], result["warnings"]) == ("undetermined", ["The record is empty."])


def test_an_empty_table_is_no_patient(cli, write):
    assert "is empty" in str(cli("adjudicate", write("a.csv", "")).exception)


def test_what_makes_one_patient(cli):
    def causes(*arguments):
        lines = cli("adjudicate", *arguments, "--json").stdout.splitlines()
        return [json.loads(line)["cause"] for line in lines]

    folder = EXAMPLES / "1042"
    assert (
        causes(folder) == causes(*folder.iterdir(), "--patient-is=everything") == ["cv_procedure"]
    )
    assert causes(folder, "--patient-is=file") == ["not_deceased", "cv_procedure"]


def test_the_report_links_its_evidence_and_keeps_text_as_text(cli, write, tmp_path):
    record = write(
        "[b]x.txt", "<script>alert(1)</script> [red]\x1b[2J MI on 2024-03-01. Died 2024-03-02."
    )
    run = cli("adjudicate", record, "--html", tmp_path / "report.html")
    assert "[b]x: Acute myocardial infarction" in run.stdout
    assert "\x1b[2J" not in run.stdout
    page = (tmp_path / "report.html").read_text()
    assert "<script>alert" not in page
    links = set(re.findall(r'href="#([^"]+)"', page))
    assert links
    assert links <= set(re.findall(r'id="([^"]+)"', page))


def test_the_printed_tree_can_be_given_back(cli, write):
    tree = write("tree.toml", cli("adjudicate", "--show-tree").stdout.replace("s = 30", "s = 29"))
    run = cli("adjudicate", EXAMPLES / "narrative.txt", "--tree", tree, "--json")
    assert json.loads(run.stdout)["cause"] == "sudden_cardiac_death"


@pytest.mark.parametrize(
    ("right", "slip", "said"),
    [
        ("", "", None),
        ("title =", "titel =", "causes.outbreak.titel: no such setting"),
        ('"ebola [virus_disease]"', '"ebola, EVD"', "semicolons"),
        ('weight = "acute"', "", "give it a weight"),
        ('events = ["ebola"]', "", "belongs to no cause"),
    ],
)
def test_the_docs_new_cause_works_and_a_slip_in_it_is_named(cli, write, right, slip, said):
    docs = (ROOT / "docs/reference/adjudication-tree.md").read_text()
    (added,) = re.findall(r"```toml\n(.*?)```", docs, re.DOTALL)
    tree = write("tree.toml", cli("adjudicate", "--show-tree").stdout + added.replace(right, slip))
    run = cli("adjudicate", write("a.txt", "He died of Ebola."), "--tree", tree, "--json")
    assert said in str(run.exception) if said else json.loads(run.stdout)["cause"] == "outbreak"


def test_with_no_gate_nothing_looks_like_its_verdict(cli):
    command = ["adjudicate", EXAMPLES / "narrative.txt"]
    outputs = [cli(*command).stdout, cli(*command, "--json").stdout]
    for output in outputs:
        assert "No gate was asked, and no node is certified." in output
        assert "uncertified" not in output.lower()
    assert {node["gate_reason"] for node in json.loads(outputs[1])["nodes"]} == {None}


@pytest.mark.parametrize("flags", [["--baseline"], ["--cleart"], ["--export=x"], ["--llm-model=m"]])
def test_flags_that_need_others_are_refused(cli, flags):
    assert cli("adjudicate", EXAMPLES / "narrative.txt", *flags).exit_code == 2


def test_the_python_in_the_docs_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    (code,) = re.findall(
        r"```python\n(.*?)```", Path("docs/how-to/adjudicate.md").read_text(), re.DOTALL
    )
    exec(code, {})
    assert capsys.readouterr().out.startswith("cv_procedure True")
