"""`eval` on a log: one bundle, and a candidate beside the live one."""

import io
import json
import re
from contextlib import redirect_stdout
from datetime import UTC, datetime, timedelta

import pytest

from clingate_tools.cli.app import app
from clingate_tools.evaluation import intervals

DESKS = ["skin", "gut", "joints", "ears"]


def calls(messages, days_ago, **fields):
    time = (datetime.now(UTC) - timedelta(days_ago)).isoformat()
    question = {"type": "choice", "instructions": "Desk?", "options": dict.fromkeys(DESKS, "")}
    return [
        {"version": 1, "kind": "call", "sampling": "shadow", "path": "answer", "time": time}
        | {"id": f"<{days_ago}.{n}>", "case": text, "question": question, "label": label}
        | {"state": {"text": text}, **fields}
        for n, (text, label) in enumerate(messages)
    ]


@pytest.fixture(scope="module")
def earlier(messages):
    return calls(messages[:130], 20)


@pytest.fixture(scope="module")
def live(fit, earlier):
    """It learned from an LLM that sent ears to the skin desk."""
    swapped = {"ears": "skin"}
    return fit(
        [c | {"label": swapped.get(c["label"], c["label"])} for c in earlier], "--retrospective"
    )


@pytest.fixture(scope="module")
def candidate(fit, earlier):
    return fit(earlier, "--retrospective")


@pytest.fixture
def evaluate(jsonl, monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 20)

    def evaluate(records, *flags):
        with redirect_stdout(output := io.StringIO()):
            arguments = [jsonl(*records), "--question=mine", *flags]
            app(["eval", *map(str, arguments)], standalone_mode=False)
        return json.loads(output.getvalue())["sections"] if "--json" in flags else output.getvalue()

    return evaluate


def test_a_comparison_counts_what_each_bundle_serves(
    evaluate, live, candidate, earlier, messages, tmp_path
):
    week, page = messages[130:], tmp_path / "page.html"
    records = earlier + calls(week, 2) + calls(week[:7], 1, sampling="escalated")
    both = ["--model", live.folder, "--candidate", candidate.folder]
    sections = evaluate(records, *both, "--since=7d", "--json", "--html", page)
    fair, escalated = (
        rows["0.10"] for rows in sections["comparison"]["opening"]["tables"].values()
    )
    for role, bundle in (("Live", live), ("Candidate", candidate)):
        acts = [n for n, (text, _) in enumerate(week) if bundle.reason(text) == "CERTIFIED"]
        wrong = [n for n in acts if bundle.decide(week[n][0]).answers[0].choice != week[n][1]]
        skips, errors = fair[f"{role} skips"], fair[f"{role} errors"]
        assert (skips["count"], skips["of"], errors["count"]) == (len(acts), 50, len(wrong))
        listed = [m for m in sections[role.lower()]["mistakes"] if m["id"].startswith("<2.")]
        assert {m["id"] for m in listed if m.get("acts_from", 1) <= 0.1} == {
            f"<2.{n}>" for n in wrong
        }
    assert fair["Live errors"]["count"] > fair["Candidate errors"]["count"]
    assert escalated["Candidate skips"]["of"] == 7

    html = page.read_text("utf-8")
    first = sections["live"]["mistakes"][0]["id"].strip("<>")
    marks = ("the live bundle skips", "Candidate skips", f"&lt;{first}&gt;", "<svg")
    assert sorted(marks, key=html.index) == [*marks]
    assert not any(text in html for text, _ in week)
    assert re.search(r"0\.10 .* points", evaluate(records, *both))


def test_the_calls_that_a_bundle_was_fitted_on_do_not_judge_it(
    evaluate, candidate, earlier, messages
):
    def opening(records):
        return evaluate(records, "--model", candidate.folder, "--json")["mine"]["opening"]

    fresh, seen = opening(earlier + calls(messages[130:], 2)), opening(earlier[:40])
    assert (" of 50 LLM calls" in fresh["text"], fresh["warning"]) == (True, "")
    assert "its figures are too good" in seen["warning"]
    assert "Within it?" not in str(seen["tables"])


def test_outcomes_and_replies_that_are_no_option(evaluate, candidate, messages):
    records = calls(messages[130:], 2, label="I cannot say")
    records[0]["label"] = "skin"
    outcomes = [
        {"version": 1, "kind": "outcome", "id": call["id"], "label": label}
        for call, (_, label) in zip(records, messages[130:], strict=True)
    ]
    by_llm, by_truth = (
        evaluate(records + outcomes, "--model", candidate.folder, "--json", *flags)["mine"]
        for flags in ([], ["--outcomes"])
    )
    assert "more than max_error allows" in by_llm["opening"]["text"]
    assert by_truth["opening"]["text"].endswith("are wrong.")
