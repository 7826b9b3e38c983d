"""What `prescreen` and `adjudicate` do alike with their inputs."""

import json
import re

import pytest
from typer.testing import CliRunner

from clingate.testing import FakeGate, escalate
from clingate_tools.cli.app import app


@pytest.fixture(params=["prescreen", "adjudicate"])
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trial.txt").write_text("Inclusion criteria:\n- Hypertension")
    with FakeGate(escalate(choice="met")) as fake:
        own = ["--trial=trial.txt", f"--address={fake.address}"] * (request.param == "prescreen")
        yield lambda *given: CliRunner().invoke(
            app, [request.param, *own, *given], env={"COLUMNS": "200"}
        )


@pytest.mark.parametrize(
    ("name", "limit"), [("z.txt", 16), ("z/z.xml", 32), ("z.pdf", 128), ("z.csv", 1024)]
)
def test_sizes_are_checked_before_any_file_is_read(run, tmp_path, name, limit):
    (path := tmp_path / "in" / name).parent.mkdir(parents=True)
    (tmp_path / "in/a.csv").write_text("not a table")
    with path.open("wb") as file:
        file.truncate((limit << 20) + 1)
    assert f"the limit is {limit << 20:,}" in str(run("in").exception)


def test_outputs_are_checked_before_any_file_is_read(run, tmp_path):
    (tmp_path / "a.csv").write_text("not a table")
    assert "does not exist" in run("a.csv", "--html=missing/out.html").stderr


def ids(result):
    found = [json.loads(line) for line in result.stdout.splitlines()]
    return [each["id"] for each in found[0].get("patients", found)]


def test_columns_and_dates_are_named_by_the_same_flags(run, tmp_path):
    (tmp_path / "t.csv").write_text("REPORT_ID,DAY,NARRATIVE\n17,11.01.2024,He died of sepsis.")
    assert "--id-column and --text-column" in str(run("t.csv").exception)
    flags = ["--id-column=report_id", "--text-column=NARRATIVE", "--date-column=DAY", "--json"]
    assert "--date-format" in str(run("t.csv", *flags).exception)
    assert ids(run("t.csv", *flags, "--date-format=%d.%m.%Y")) == ["17"]


def test_a_bad_row_or_file_is_reported_and_the_rest_go_on(run, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/t.csv").write_text("id,text\n1,He has gout.\n2,\n,CANARY\n")
    (tmp_path / "in/3.pdf").write_text("CANARY")
    result = run(*(f"in/{name}" for name in ("t.csv", "3.pdf")), "--json")
    assert (result.exit_code, ids(result)) == (0, ["1", "2", "3"])
    assert re.findall(r"Skipped: in.(t.csv, row \d|3.pdf)", result.stderr) == [
        "t.csv, row 3",
        "t.csv, row 4",
        "3.pdf",
    ]
    assert "t.csv, row 3, which has no note" in result.stdout
    assert "CANARY" not in result.output


@pytest.mark.parametrize("name", ["a.docx", "a.rtf"])
def test_a_run_with_nothing_to_read_fails_with_the_cause(run, tmp_path, name):
    (tmp_path / name).write_text("text")
    assert f"{name} is not a" in str(run(name).exception)
