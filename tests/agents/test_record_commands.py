"""What `prescreen` and `adjudicate` do alike with their inputs."""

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
