import csv
import io
import json
import re
import signal
import subprocess
import sys
import threading
from datetime import date
from pathlib import Path

import grpc
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from typer.testing import CliRunner

from clingate import Gate, GateError
from clingate.testing import FakeGate, act, escalate, fail
from clingate_agents import LLM, Document, Prescreener, Record, parse_trial, tracing
from clingate_tools.cli.app import app
from mock_llm import MockLLM, asked

EXAMPLE = Path(__file__).parents[2] / "examples/prescreen"
TRIAL = parse_trial("Inclusion:\n- Adult\n- Diabetes\nExclusion:\n- Stroke\n- Pregnant")
NOTE = "A 60-year-old female.\nShe has no history of\n  stroke. Her HbA1c was 7.9%."
PASSING = {"I1": "met", "I2": "met", "E1": "not_met", "E2": "not_applicable"}


def patient(text=NOTE, name="p", **fields):
    return Record(name, (Document("note", text),), **fields)


def finding(key, label="met", quotes=()):
    return {"id": key, "quotes": quotes, "explanation": "Because.", "label": label}


def passes(body):
    return {"findings": [finding(c["id"], PASSING.get(c["id"], "met")) for c in criteria(body)]}


def criteria(body):
    return asked(body)["criteria"]


def outcomes(assessment):
    return [(each.label, each.decided_by) for each in assessment.findings]


def prescreen(*arguments):
    return CliRunner().invoke(app, ["prescreen", *map(str, arguments)])


@pytest.fixture
def fake():
    with FakeGate(escalate(choice="insufficient")) as fake:
        yield fake


@pytest.fixture
def server():
    with MockLLM(passes) as server:
        yield server


@pytest.fixture
def screener(fake, server):
    with Gate(fake.address) as gate, LLM(server.openai_url, "m", retries=0) as llm:
        yield Prescreener(gate, llm, as_of=date(2024, 6, 1))


def test_the_llm_is_not_called_when_the_gate_settles_everything(screener, fake, server):
    fake.script(act(**PASSING))
    result = screener.assess(patient(), TRIAL)
    assert outcomes(result) == [(label, "gate") for label in PASSING.values()]
    assert (result.status, result.max_error, result.bundle_hash) == ("likely", 0.1, "fake")
    assert not server.requests


def test_the_gate_alone_never_rules_a_patient_out(screener, fake, server):
    fake.script(act(**PASSING | {"I2": "not_met", "E1": "met"}))
    result = screener.assess(patient(), TRIAL)
    [request] = server.requests
    assert [each["id"] for each in criteria(request)] == ["I2", "E1"]
    assert request["response_format"]["json_schema"]["strict"]
    assert outcomes(result)[1:3] == [("met", "llm"), ("not_met", "llm")]
    assert result.status == "likely"

    alone = Prescreener(screener.gate).assess(patient(), TRIAL)
    assert outcomes(alone)[1:3] == [("not_met", "review"), ("met", "review")]
    assert (alone.status, alone.findings[1].reason) == ("doubtful", "RULES_OUT")


def test_patients_are_ranked_by_what_each_label_means_for_its_kind(screener, server):
    labels = {
        "excluded twice": {"E1": "met", "I1": "not_met"},
        "excluded": {"E1": "met"},
        "unanswered": {"I1": None},
        "inclusion unknown": {"I2": "insufficient"},
        "exclusion unknown": {"E1": "insufficient"},
        "eligible": {},
    }

    def reply(body):
        note = asked(body)["documents"][0]["text"]
        said = (PASSING | labels[note]).items()
        return {"findings": [finding(key, label, [note]) for key, label in said if label]}

    server.reply = reply
    records = [patient("eligible", "dead", deceased=True), *(patient(n, n) for n in labels)]
    ranked = screener.screen(records, TRIAL).patients
    assert [each.record.id for each in ranked] == [*reversed(labels), "dead"]
    assert " ".join(each.status for each in ranked) == (
        "likely possible possible incomplete unlikely unlikely deceased"
    )


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (grpc.StatusCode.UNAVAILABLE, "GATE_UNAVAILABLE"),
        (grpc.StatusCode.OUT_OF_RANGE, "TOO_LARGE"),
    ],
)
def test_a_gate_that_cannot_answer_escalates_the_whole_record(screener, fake, server, code, reason):
    fake.script(fail(code))
    result = screener.assess(patient(), TRIAL)
    assert {(each.decided_by, each.reason) for each in result.findings} == {("llm", reason)}
    assert asked(server.requests[0])["documents"][0]["text"] == NOTE
    alone = Prescreener(screener.gate).assess(patient(), TRIAL)
    assert (outcomes(alone), alone.status) == ([(None, "review")] * 4, "incomplete")


def test_criteria_are_split_to_fit_a_request_and_a_call(screener, fake, server):
    fake.info.limits.max_questions = 3
    screener.criteria_per_call = 1
    assert [each.label for each in screener.assess(patient(), TRIAL).findings] == [
        *PASSING.values()
    ]
    assert [len(request.asks) for request in fake.requests] == [3, 1]
    assert [len(criteria(request)) for request in server.requests] == [1] * 4


def test_dates_reach_the_gate_and_the_llm(screener, fake, server):
    days = {"Old.": date(2019, 1, 2), "Undated.": None, "New.": date(2024, 5, 6)}
    screener.assess(Record("p", tuple(Document("n", *each) for each in days.items())), TRIAL)
    facts = ["Undated.", "Note date: 2024-05-06.", "New.", "Note date: 2019-01-02.", "Old."]
    assert (list(fake.requests[0].state.facts), fake.requests[0].as_of) == (facts, "2024-06-01")
    data = asked(server.requests[0])
    assert [each["date"] for each in data["documents"]] == ["2019-01-02", None, "2024-05-06"]
    assert data["as_of"] == "2024-06-01"


def test_a_missed_repeated_or_invented_criterion_is_never_a_label(screener, server):
    server.reply = {"findings": [finding(key) for key in ("I1", "I2", "I2", "E9")]}
    sheet = screener.screen([patient()], TRIAL)
    assert outcomes(sheet.patients[0]) == [("met", "llm"), *[(None, "failed")] * 3]
    assert "was not asked" in " ".join(sheet.warnings())


@pytest.mark.parametrize(
    "fault",
    [
        {"reply": "met"},
        {"reply": ""},
        {"reply": {"findings": [finding("I1", "yes")]}},
        {"truncated": True},
        {"status": 500},
    ],
)
def test_an_unusable_reply_is_a_failure(screener, server, fault):
    vars(server).update(fault)
    result = screener.assess(patient(), TRIAL)
    assert outcomes(result) == [(None, "failed")] * 4
    assert all(each.error and each.gate_label == "insufficient" for each in result.findings)


@pytest.mark.parametrize(
    ("quote", "shown"),
    [
        ("Her HbA1c was 7.9%.", "Her HbA1c was 7.9%."),
        ("“History of stroke”", "She has no history of\n  stroke."),
        ("She has a history of stroke.", None),
        ("male", None),
        ("HbA1c was 7", None),
        ("9%", None),
        ("...", None),
    ],
)
def test_quotes_are_checked_against_the_record(screener, server, quote, shown):
    server.reply = {
        "findings": [finding(k, v, [quote]) for k, v in (PASSING | {"E1": "met"}).items()]
    }
    result = screener.assess(patient(), TRIAL)
    stroke = result.findings[2]
    assert [NOTE[each.start : each.end] for each in stroke.evidence] == ([shown] if shown else [])
    assert (stroke.invented, result.status) == ((0, "unlikely") if shown else (1, "doubtful"))


def test_an_llms_label_needs_review_without_a_quote_or_against_a_confident_gate(
    screener, fake, server
):
    fake.script(act(**PASSING | {"I1": "not_met", "I2": "not_met", "E1": "met"}))
    server.reply = {
        "findings": [
            finding("I1", "not_met", ["A 60-year-old female."]),
            finding("I2", "met", ["Her HbA1c was 7.9%."]),
            finding("E1", "met"),
        ]
    }
    agreed, disputed, unquoted, _ = screener.assess(patient(), TRIAL).findings
    assert not agreed.needs_review
    assert "disagree" in disputed.review_reason
    assert "quoted nothing" in unquoted.review_reason


def test_what_passes_by_silence_is_marked_and_listed_after_the_gaps(screener, server):
    labels = {"I1": "met", "I2": "insufficient", "E1": "not_met", "E2": "not_met"}
    quotes = {"I1": ["60-year-old"], "E1": ["no history of stroke"]}
    server.reply = {"findings": [finding(k, v, quotes.get(k, [])) for k, v in labels.items()]}
    result = screener.assess(patient(), TRIAL)
    assert [each.not_mentioned for each in result.findings] == [False, True, False, True]
    assert [each.criterion.id for each in result.to_ask] == ["I2", "E2"]


@pytest.mark.parametrize("fields", [{"unread": ("a scanned page",)}, {"incomplete": True}])
def test_silence_decides_nothing_on_a_record_that_was_partly_read(screener, fake, fields):
    fake.script(act("insufficient"))
    trial = parse_trial("Exclusion:\n- Stroke")
    whole, partial = (
        Prescreener(screener.gate).assess(patient(**given), trial).findings[0]
        for given in ({}, fields)
    )
    assert (whole.decided_by, partial.decided_by) == ("gate", "review")
    assert "not read" in partial.review_reason


def test_the_real_gates_evidence_is_found_under_headings_and_across_lines(gate):
    wrapped = "He was found last winter to have long-standing type 2\r\ndiabetes ﬁrst seen abroad."
    record = patient(f"Cough.\r\n\r\n## Past history\r\n- Gout\r\n- {wrapped}\r\n")
    [found] = Prescreener(gate).assess(record, parse_trial("Inclusion:\nType 2 diabetes")).findings
    assert found.evidence[0].text == wrapped


def test_a_rerun_asks_only_about_what_failed(screener, server, tmp_path):
    def run():
        with LLM(server.openai_url, "m", journal=tmp_path / "j") as llm:
            return Prescreener(screener.gate, llm).screen([patient()], TRIAL).totals()["failed"]

    server.reply = "not JSON"
    assert run() == 4
    server.reply = {"findings": [finding("I1"), finding("E1")]}
    assert run() == 2
    with (tmp_path / "j").open("a") as journal:
        journal.write('["torn by a cra')
    server.reply = passes
    assert run() == run() == 0
    assert [len(criteria(request)) for request in server.requests] == [4, 4, 2]


def test_another_file_is_never_taken_for_a_journal(tmp_path):
    (path := tmp_path / "notes.txt").write_text("Mine.")
    with pytest.raises(GateError, match="not a journal"):
        LLM("http://127.0.0.1:1/v1", "m", journal=path)
    assert path.read_text() == "Mine."


def test_text_stays_text_in_the_page_and_the_spreadsheet(screener, server, tmp_path):
    hostile = "=cmd() <img src=x onerror=alert(1)> {{ 7 * 7 }}"
    server.reply = {"findings": [finding("I1", quotes=[hostile]) | {"explanation": hostile}]}
    trial = parse_trial(f"{hostile}\nInclusion:\n{hostile}")
    sheet = screener.screen([patient(hostile, hostile)], trial)
    for name in ("w.html", "w.csv", "w.json"):
        (tmp_path / name).touch(0o644)
        sheet.save(tmp_path / name)
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600
    page = (tmp_path / "w.html").read_text()
    assert "<img" not in page
    assert re.findall(r'href="#(p[^"]+)', page) == re.findall(r'<mark id="([^"]+)', page) != []
    [row] = csv.DictReader(io.StringIO((tmp_path / "w.csv").read_text("utf-8-sig")))
    cells = {row[name] for name in ("patient", "criterion", "evidence", "explanation")}
    assert cells == {f"'{hostile}"}
    assert json.loads((tmp_path / "w.json").read_text()) == json.loads(sheet.to_json())


def test_spans_count_and_hold_no_text(screener, server, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(tracing, "_TRACER", provider.get_tracer("test"))
    server.reply = "CANARY"
    result = screener.assess(patient("CANARY", "CANARY"), parse_trial("Inclusion:\nCANARY"))
    call, whole = exporter.get_finished_spans()
    assert call.parent.span_id == whole.context.span_id
    assert whole.attributes["clingate.prescreen.failed"] == 1
    assert "CANARY" not in call.to_json() + whole.to_json() + repr(result.findings)


def test_the_example_runs_without_an_llm(address, tmp_path):
    inputs = (EXAMPLE / "patients", "--trial", EXAMPLE / "trial.txt", "--address", address)
    result = prescreen(*inputs, "--html", tmp_path / "w.html", "--json")
    assert result.exit_code == 0, result.output
    patients = json.loads(result.stdout)["patients"]
    assert [len(each["findings"]) for each in patients] == [10] * 6
    assert not any(each["status"] == "unlikely" for each in patients)
    assert "Patients:" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["w.html"]
    assert prescreen(*inputs, "--csv", EXAMPLE / "patients/w.csv").exit_code == 2


def test_failures_are_written_out_and_then_fail_the_command(fake, server, tmp_path):
    server.reply = "No."
    inputs = (EXAMPLE / "patients/p01.txt", "--trial", EXAMPLE / "trial.txt")
    llm = ("--llm-url", server.openai_url, "--llm-model", "m", "--single")
    result = prescreen(*inputs, *llm, "--address", fake.address, "--csv", tmp_path / "w.csv")
    assert "10 findings have no answer" in str(result.exception)
    assert (tmp_path / "w.csv").read_text().count('"failed"') == len(server.requests) == 10


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes_without_repeating_a_call(fake, server, tmp_path, how):
    arguments = [EXAMPLE / "patients", "--trial", EXAMPLE / "trial.txt", "--address", fake.address]
    arguments += ["--llm-url", server.openai_url, "--llm-model", "m", "--workers=1"]
    arguments += ["--html", tmp_path / "w.html"]
    command = [sys.executable, "-m", "clingate_tools", "prescreen", *arguments]
    stopped = threading.Event()

    def third_patient(request):
        if len(fake.requests) == 3:
            process.send_signal(how)
            stopped.wait(0.5)
        return escalate()

    fake.script(third_patient)
    with subprocess.Popen([*command, "--as-of=2026-04-01"], stderr=subprocess.PIPE) as process:
        assert b"Traceback" not in process.communicate()[1]
    stopped.set()
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    assert 2 <= len(server.requests) < 6

    # The first run's day is kept, as it must be for a run that resumes after midnight.
    result = prescreen(*arguments)
    assert result.exit_code == 0, result.output
    assert "as of 2026-04-01" in result.output
    assert len({json.dumps(each) for each in server.requests}) == len(server.requests) == 6
    assert (tmp_path / "w.html.journal").stat().st_mode & 0o777 == 0o600
