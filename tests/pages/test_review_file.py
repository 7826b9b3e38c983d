import json

import pytest

from clingate_agents import Document, Record
from clingate_agents.review.file import fingerprint

TEXT = "He died of a stroke. CANARY."
ENTRY = {
    "id": "a",
    "title": "Cause of death",
    "patient": "CANARY",
    "question": "Cause of death",
    "record": fingerprint(Record("CANARY", (Document("any name", TEXT),))),
    "as_of": "",
    "proposed": "stroke",
    "label": "other_cv",
    "note": "CANARY",
    "reviewer": "First",
    "time": "2026-04-01T23:30:00.000-08:00",
    "replaces": [],
}


@pytest.fixture
def adjudicate(cli, jsonl, tmp_path):
    def adjudicate(*changes, flags=("--json",), **fields):
        entries = [ENTRY | change for change in changes]
        review = {"clingate_review": 1, "command": "adjudicate", "entries": entries}
        review |= {"standing": [entry["id"] for entry in entries]} | fields
        (path := tmp_path / "review.json").write_text(json.dumps(review, indent=1), "utf-8-sig")
        return cli("adjudicate", jsonl({"id": "CANARY", "text": TEXT}), "--review", path, *flags)

    return adjudicate


def test_the_review_is_given_beside_the_proposal(adjudicate):
    result = json.loads(adjudicate({}, {"id": "b", "reviewer": "Second", "note": ""}).stdout)
    assert result["cause"] == "stroke"
    assert result["review"] == {
        "label": "other_cv",
        "reviewer": "First, Second",
        "date": "2026-04-01",
        "note": "CANARY",
    }


@pytest.mark.parametrize(
    ("changes", "fields", "said"),
    [
        ([{}, {"id": "b", "label": "stroke"}], {}, "1 left open because reviewers disagree"),
        ([{"record": "another"}], {}, "1 not used"),
        ([{}], {"standing": []}, "0 used"),
        ([{"patient": "another"}], {}, "review of other patients"),
        ([{}], {"command": "prescreen"}, "for `clingate prescreen`"),
        ([{"label": "CANARY"}], {}, "not an option"),
        ([{"note": ["CANARY"]}], {}, "not a review"),
    ],
)
def test_only_agreed_answers_on_this_record_are_exported(
    adjudicate, tmp_path, changes, fields, said
):
    error = str(adjudicate(*changes, flags=["--export", tmp_path / "out"], **fields).exception)
    assert said in error
    assert "CANARY" not in error
    assert not (tmp_path / "out").exists()


def test_the_review_is_never_overwritten(adjudicate, tmp_path):
    assert adjudicate({}, flags=["--json-file", tmp_path / "review.json"]).exit_code == 2
