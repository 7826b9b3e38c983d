"""The LLM's path and the gate's, through the real SDK and a real sidecar."""

import json
import os
import random
import shlex
import stat
import subprocess
import sys
import threading

import pytest

import mock_llm
from clingate import Gate
from clingate.testing import FakeGate, act
from clingate_agents import LLM
from clingate_agents.adjudication import Adjudicator
from clingate_tools.embedded import sidecar
from mock_llm import MockLLM, asked

STROKE = "Zebulon had a stroke on 2024-03-01. He died on 2024-03-04."
CRITERIA = [
    "clarity",
    "logical_consistency",
    "evaluation_details",
    "adherence_to_guidelines",
    "relevance",
    "timeline_accuracy",
]


def stage(body):
    return body["response_format"]["json_schema"]["name"]


def question(body):
    return body["messages"][0]["content"].partition("this patient: ")[2].partition("\n")[0]


def committee(*yes, events=(), cause="stroke", rationale="A stroke [E1], 3 days before death."):
    def reply(body):
        agreed = any(words in question(body) for words in ("Has the patient died", *yes))
        scores = {name: {"reason": "Seen.", "score": int(name != "relevance")} for name in CRITERIA}
        return {
            "Events": {"events": list(events)},
            "Finding": {"reason": "See [E1].", "answer": "yes" if agreed else "no"},
            "Verdict": {"rationale": rationale, "cause": cause},
            "Summary": {"summary": "A stroke, then death."},
            "Cleart": scores,
        }[stage(body)]

    return reply


def mention(event, sentence, words, status="affirmed", date=""):
    fields = {"event": event, "sentence": sentence, "words": words, "status": status}
    return fields | {"history": False, "date": date}


@pytest.fixture
def server():
    with MockLLM(committee("stroke")) as server:
        yield server


@pytest.fixture
def llm(server):
    with LLM(server.openai_url, "big", retries=0) as llm:
        yield llm


def test_the_whole_tree_and_another_judge(server, llm):
    with LLM(server.openai_url, "judge") as judge:
        result = Adjudicator(llm=llm, judge=judge).adjudicate(STROKE)
    assert (result.cause, result.decided_by, result.needs_review) == ("stroke", "llm", False)
    assert [*map(stage, server.requests)] == ["Events", *["Finding"] * 10, "Verdict", "Cleart"]
    assert (server.requests[-1]["model"], result.cleart.score) == ("judge", 5 / 6)
    assert asked(server.requests[1])["events"][0]["before_death"] == "3 days"
    assert "Zebulon" not in repr(result) + repr(result.events)


def reader(body):
    """Cites the events that it is shown, as a model would."""
    if stage(body) != "Verdict":
        return committee("myocardial", "heart failure")(body)
    shown = next(e for e in asked(body)["events"] if e["event"] == "myocardial infarction")
    rationale = f'"An anterior STEMI" [{shown["id"]}] came {shown["before_death"]} before death.'
    return {"rationale": rationale, "cause": "acute_mi"}


def test_the_command_adjudicates_and_scores_a_patients_folder(server, write, tmp_path):
    write("p7/2024-03-01-admission.txt", "She was admitted today with an anterior STEMI.")
    write("p7/2024-03-13-summary.txt", "Her heart failure worsened. She died on 2024-03-13.")
    write("p7/2024-03-14-certificate.txt", "DEATH CERTIFICATE\nCause of death: heart failure")
    server.reply, out, page = reader, tmp_path / "out.jsonl", tmp_path / "out.html"
    with MockLLM(committee()) as judge:
        command = [sys.executable, "-m", "clingate_tools", "adjudicate", tmp_path / "p7"]
        command += ["--llm-url", server.openai_url, "--llm-model=big", "--cleart"]
        command += ["--judge-url", judge.openai_url, "--judge-model=judge"]
        run = subprocess.run([*command, "--json-file", out, "--html", page], capture_output=True)
    assert run.returncode == 0, run.stderr
    result = json.loads(out.read_text())
    assert (result["cause"], result["decided_by"], result["error"]) == ("acute_mi", "llm", None)
    assert {(check["kind"], check["true"]) for check in result["checks"]} == {
        ("citation", True),
        ("quote", True),
        ("interval", True),
    }
    assert {n["node"]: n["decided_by"] for n in result["nodes"]}["heart_failure"] == "code"
    (warning,) = result["warnings"]
    assert "certificate states another cause of death: heart failure" in warning
    (judged,) = judge.requests
    assert asked(judged)["rationale"] == result["rationale"]
    scores = {name: each["score"] for name, each in result["cleart"]["criteria"].items()}
    assert scores == {name: int(name != "relevance") for name in CRITERIA}
    assert result["usage"]["calls"] == len(server.requests) + 1
    assert b"CLEART: 0.83, by judge" in run.stdout
    for words in ("12 days before death", "states another cause of death"):
        assert words in page.read_text("utf-8")


def test_nodes_run_at_once(server, llm):
    together, reply = threading.Barrier(9, timeout=20), server.reply

    def wait(body):
        if question(body) and "died" not in question(body):
            together.wait()
        return reply(body)

    server.reply = wait
    assert Adjudicator(llm=llm).adjudicate(STROKE).cause == "stroke"


def test_the_llm_finds_what_the_vocabulary_lacks_and_invented_quotes_are_dropped(server, llm):
    text = (
        "His ticker gave out on 2024-03-01.\nHe had sepsis, said a note in error. Died 2024-03-11."
    )
    found = [
        mention("myocardial_infarction", "his ticker gave out  on 2024-03-01", "ticker gave out"),
        mention("sepsis", "He had sepsis, said a note in error.", "sepsis", "negated"),
        mention("stroke", "He had a stroke.", "stroke"),
    ]
    server.reply = committee("myocardial", events=found, cause="acute_mi", rationale="See [E1].")
    result = Adjudicator(llm=llm).adjudicate(text).to_dict()
    assert [(e["event"], e["status"], e["found_by"]) for e in result["events"]] == [
        ("myocardial_infarction", "affirmed", "llm"),
        ("sepsis", "negated", "llm"),
        ("death", "affirmed", "rules"),
    ]
    assert (result["dropped_events"], result["intervals"][0]["most"]) == (1, 10)
    assert "10 days, inside" in asked(server.requests[2])["intervals"][0]


@pytest.mark.parametrize("method", ["tree", "baseline"])
def test_no_call_is_long_however_long_the_record(server, llm, method):
    text = "".join(f"Note {n}: he had chest pain and a fall.\n" for n in range(1500)) + STROKE
    assert Adjudicator(llm=llm, method=method).adjudicate(text).cause == "stroke"
    assert max(len(body["messages"][-1]["content"]) for body in server.requests) < 10_000
    assert "Zebulon" in "".join(asked(body).get("text", "") for body in server.requests)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("MI on 2024-03-01. He died on 2024-04-01.", "no"),
        ("MI on 03/01/2024. He died on 03/11/2024.", "unknown"),
    ],
)
def test_the_llm_cannot_override_an_interval(server, llm, text, answer):
    server.reply = committee("myocardial", cause="acute_mi")
    result = Adjudicator(llm=llm).adjudicate(text)
    assert (result.findings[1].answer, result.findings[1].decided_by) == (answer, "code")
    assert result.cause is None


def test_a_cause_with_no_evidence_is_flagged(server, llm):
    server.reply = committee("", cause="acute_mi")
    result = Adjudicator(llm=llm).adjudicate(STROKE)
    assert (result.cause, result.rules_propose, result.needs_review) == ("acute_mi", "stroke", True)
    assert len(result.warnings()) == 2


def test_an_event_whose_words_are_not_in_its_quote_is_dropped(server, llm):
    invented = mention("myocardial_infarction", "He died on 2024-03-04.", "heart attack")
    server.reply = committee("stroke", events=[invented])
    result = Adjudicator(llm=llm).adjudicate(STROKE)
    assert (result.cause, result.case.extraction.dropped) == ("stroke", 1)


def test_the_second_opinion_does_not_share_the_llms_misreading(server, llm):
    misread = mention("myocardial_infarction", "He had no MI.", "MI")
    server.reply = committee("myocardial", events=[misread], cause="acute_mi", rationale="[E2].")
    result = Adjudicator(llm=llm).adjudicate(STROKE.replace("He", "He had no MI. He"))
    assert (result.cause, result.rules_propose, result.needs_review) == ("acute_mi", "stroke", True)


@pytest.mark.parametrize(
    ("rationale", "false"),
    [
        ("A stroke [E1], 12 days before death.", "12 days"),
        ("The patient's note says 'a massive stroke', and that's all [E1].", "a massive stroke"),
        ("A stroke (E1; E44).", "E44"),
    ],
)
def test_a_false_claim_is_flagged(server, llm, rationale, false):
    server.reply = committee("stroke", rationale=rationale)
    result = Adjudicator(llm=llm).adjudicate(STROKE)
    assert result.needs_review
    assert [check.claim for check in result.checks if not check.true] == [false]


@pytest.mark.parametrize("fault", ["Events", "Finding", "Verdict", "truncated", "status"])
def test_a_failed_call_is_a_failure_and_never_a_cause(cli, server, write, fault):
    reply = server.reply
    server.reply = lambda body: "Zebulon: stroke" if stage(body) == fault else reply(body)
    server.truncated, server.status = fault == "truncated", 400 if fault == "status" else 200
    flags = ["--llm-url", server.openai_url, "--llm-model", "big"]
    run = cli("adjudicate", write("a.txt", STROKE), "--json", *flags)
    result = json.loads(run.stdout)
    assert (run.exit_code, result["cause"], result["needs_review"]) == (1, None, True)
    assert "LLM" in result["error"]
    assert "Zebulon" not in result["error"] + str(run.exception)


def test_a_batch_resumes_with_only_the_calls_that_failed(cli, server, write, tmp_path):
    reply = server.reply
    server.reply = lambda body: "?" if stage(body) == "Cleart" else reply(body)
    files = [write("in/a.txt", STROKE), write("in/b.txt", f"{STROKE} That is all.")]
    out = tmp_path / "out.jsonl"
    command = [
        "adjudicate",
        *files,
        "--json-file",
        out,
        "--html",
        tmp_path / "out.html",
        "--cleart",
    ]
    command += ["--llm-url", server.openai_url, "--llm-model", "big"]
    assert cli(*command).exit_code == 1
    server.reply, server.requests[:] = reply, []
    assert cli(*command).exit_code == 0
    assert [*map(stage, server.requests)] == ["Cleart"] * 2
    assert [json.loads(line)["cleart"]["score"] for line in out.read_text().splitlines()] == [
        0.8333
    ] * 2
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("out.*")} == {0o600}


def test_each_server_gets_its_own_key_and_nothing_meant_for_openai(cli, server, write, monkeypatch):
    seen, post = {}, mock_llm._Handler.do_POST

    def record(handler):
        seen[handler.server.llm] = str(handler.headers)
        post(handler)

    monkeypatch.setattr(mock_llm._Handler, "do_POST", record)
    monkeypatch.setenv("CLINGATE_LLM_API_KEY", "adjudicators-key")
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID", "CUSTOM_HEADERS"):
        monkeypatch.setenv(f"OPENAI_{name}", "X-Proxy: for-openai")
    with MockLLM(committee()) as judge:
        flags = ["--llm-url", server.openai_url, "--llm-model=big", "--judge-url", judge.openai_url]
        assert cli("adjudicate", write("a.txt", STROKE), *flags).exit_code == 0
    assert "Bearer adjudicators-key" in seen[server]
    assert "adjudicators-key" not in seen[judge]
    assert "for-openai" not in seen[server] + seen[judge]


def test_spans_hold_no_patient_text(server, write):
    script = """
import sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from clingate_agents import LLM, Adjudicator
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
Adjudicator(llm=LLM(sys.argv[1], "big")).adjudicate(sys.argv[2])
"""
    command = [sys.executable, "-c", script, server.openai_url, STROKE]
    spans = subprocess.run(command, capture_output=True, text=True, env=os.environ).stdout
    assert '"clingate.adjudicate.llm_calls": 12' in spans
    assert not any(word in spans for word in ("Zebulon", "stroke", "2024-03"))


def test_unfitted_nodes_escalate_as_uncertified_and_not_as_emergencies(gate):
    result = Adjudicator(gate).adjudicate("He has crushing chest pain and collapsed. He died.")
    assert {finding.gate.reason for finding in result.findings} == {"UNCERTIFIED"}
    assert "was asked, but no node is certified" in result.gating()


def test_a_gate_that_is_down_escalates(tmp_path):
    with Gate(f"unix:{tmp_path}/none") as gate:
        result = Adjudicator(gate).adjudicate(STROKE)
    assert (result.cause, result.findings[0].gate.reason) == ("stroke", "GATE_UNAVAILABLE")


def story(rng, cause):
    illness = {
        "acute_mi": ["a myocardial infarction", "an anterior STEMI", "a heart attack"],
        "stroke": ["an ischemic stroke", "a brainstem stroke"],
        "non_cardiovascular": ["septic shock", "severe pneumonia", "pancreatitis"],
    }[cause]
    who = f"A {rng.randint(40, 95)}-year-old {rng.choice(['man', 'woman'])}"
    days = rng.randint(2, 29)
    return f"{who} was admitted with {rng.choice(illness)}. Death came {days} days later."


@pytest.mark.slow
def test_a_trial_certifies_a_node_that_then_saves_its_call(cli, server, llm, write, tmp_path):
    rng, causes = random.Random(0), ["acute_mi", "stroke", "non_cardiovascular"] * 200
    rows = [{"id": n, "text": story(rng, cause), "cause": cause} for n, cause in enumerate(causes)]
    cases = write("cases.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    exported = cli("adjudicate", cases, "--labels", cases, "--export", tmp_path / "nodes")
    (command,) = (line for line in exported.stdout.splitlines() if "adjudicate_acute_mi" in line)
    assert cli(*shlex.split(command)[1:]).exit_code == 0
    with sidecar(f"--model={tmp_path}/nodes/acute_mi") as served, Gate(served.address) as gate:
        adjudicator = Adjudicator(gate, llm, llm_extraction=False)
        server.reply = committee(cause="acute_mi", rationale="See [E2].")
        result = adjudicator.adjudicate(story(rng, "acute_mi"))
        node = result.findings[1]
        assert (node.answer, node.decided_by, node.gate.reason) == ("yes", "gate", "CERTIFIED")
        assert result.cause == "acute_mi"
        assert not any("myocardial" in question(body) for body in server.requests)


@pytest.mark.parametrize(
    ("days", "decided_by", "cause"), [(30, "gate", "acute_mi"), (31, "code", "undetermined")]
)
def test_a_certified_yes_counts_only_inside_the_window(days, decided_by, cause):
    with FakeGate(act("no", deceased="yes", acute_mi="yes")) as fake, Gate(fake.address) as gate:
        result = Adjudicator(gate).adjudicate(f"He had a heart attack and died {days} days later.")
    node = result.findings[1]
    assert (node.gate.choice, node.decided_by, result.cause) == ("yes", decided_by, cause)
