import pytest
from typer.testing import CliRunner

from clingate_agents.adjudication import Adjudicator
from clingate_tools.cli.app import app


@pytest.fixture(scope="session")
def rules():
    return Adjudicator()


@pytest.fixture(scope="session")
def cli():
    def cli(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments)], env={"COLUMNS": "200"})

    return cli


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write
