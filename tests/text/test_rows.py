import json

import pytest

from clingate_agents import read_records
from clingate_server.engine.model import Model
from clingate_text.rows import MAX_BYTES, Reader
from clingate_tools.cli.case_file import read_cases
from clingate_tools.evaluation import labelled

ROWS = [
    {"id": "a", "text": "Itchy, red skin; worse at night.", "label": "skin"},
    {"id": "b", "text": "Palpitations.", "label": "heart"},
]
LINES = [json.dumps(row) for row in ROWS]


def table(delimiter):
    rows = [list(ROWS[0]), *(row.values() for row in ROWS)]
    return "\r\n".join(delimiter.join(f'"{cell}"' for cell in row) for row in rows)


FILES = {
    "lines.jsonl": "\n".join(LINES),
    "joined.jsonl": "".join(f"\ufeff{line}\r\n" for line in LINES),
    "array.json": json.dumps(ROWS),
    "indented.json": json.dumps(ROWS, indent=2),
    "commas.csv": table(","),
    "titled.csv": "\ufeffInbox, March\r\n\r\n" + table(";"),
    "tabs.tsv": table("\t"),
}


@pytest.fixture(scope="module")
def encoder():
    return Model.load().encoder


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_one_command_takes_all_take(name, tmp_path, encoder):
    (file := tmp_path / name).write_bytes(FILES[name].encode())
    expected = [(row["id"], row["text"]) for row in ROWS]
    assert read_cases(file) == expected
    assert [(each.id, each.documents[0].text) for each in read_records(file)] == expected
    found = [(row.recorded.text, row.label) for row in labelled.read(file, encoder)]
    assert found == [(row["text"], row["label"]) for row in ROWS]


@pytest.mark.parametrize("state", [["A rash.", "It itches."], [{"role": "user", "content": "Hi"}]])
def test_an_array_of_facts_or_messages_is_one_case(state, tmp_path):
    (file := tmp_path / "case.json").write_text(json.dumps(state))
    assert [case.state for case in read_cases(file)] == [state]


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (file := tmp_path / "large.csv").open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    with pytest.raises(ValueError, match="over the limit"):
        Reader().text(file)


def test_a_fence_around_a_table_is_no_row(tmp_path):
    (path := tmp_path / "a.csv").write_text("```csv\nid,text\na,Well.\n```\n")
    assert [record.id for record in read_records(path)] == ["a"]
