"""`clingate consult`."""

import json
from collections import defaultdict
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from clingate import Reason
from clingate.testing import FakeGate, act, escalate
from clingate_tools.bench.collector import collector
from mock_llm import MockLLM

CASES = Path(__file__).parents[2] / "examples/cases.jsonl"


@pytest.fixture
def llm():
    with MockLLM("Diagnosis: Psoriasis") as llm:
        yield llm


@pytest.fixture
def consult(cli, llm):
    flags = "--llm-url", llm.openai_url, "--llm-model", "small"
    return lambda *arguments, **more: cli("consult", *flags, *arguments, **more)


def test_each_consultation_is_one_trace_through_a_real_sidecar(consult, llm):
    exports = []
    with collector(lambda *export: exports.append(export)) as endpoint:
        done = consult(
            CASES, "--json", OTEL_EXPORTER_OTLP_ENDPOINT=endpoint, no_grpc_proxy="127.0.0.1"
        )
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [result["id"] for result in results] == ["plaques", "chest"]
    assert sum(result["llm_calls"] for result in results) == len(llm.requests)

    traces = defaultdict(list)
    for signal, data in exports:
        assert not any(word in data for word in (b"itchy", b"chest", b"Psoriasis"))
        if signal != "traces":
            continue
        groups = ExportTraceServiceRequest.FromString(data).resource_spans
        for span in (span for g in groups for scope in g.scope_spans for span in scope.spans):
            traces[span.trace_id].append(span)
    consultations = [
        spans for spans in traces.values() if any(s.name == "clingate.consult" for s in spans)
    ]
    consultations.sort(key=lambda spans: spans[0].start_time_unix_nano)
    for result, spans in zip(results, consultations, strict=True):
        assert [span.name for span in spans if not span.parent_span_id] == ["clingate.consult"]
        assert sum(span.name == "clingate.llm" for span in spans) == result["llm_calls"]
        served = {
            attribute.value.string_value
            for span in spans
            for attribute in span.attributes
            if span.kind == span.SPAN_KIND_SERVER and attribute.key == "clingate.decision.id"
        }
        assert served == {step["decision_id"] for step in result["steps"]}


@pytest.mark.parametrize(
    ("verdict", "said"), [(escalate(), "Not confirmed"), (act("no"), "REJECTED by the gate")]
)
def test_an_interview_presents_the_diagnosis_honestly(consult, verdict, said):
    with FakeGate(act("Dermatology", sufficient="no"), escalate(), verdict) as fake:
        done = consult("--address", fake.address, "--max-error", 0.2, stdin="A rash.\nSince May.\n")
    assert "Doctor: When did it start" in done.stdout
    assert f"Specialty: Dermatology\nDiagnosis: Psoriasis\n{said}" in done.stdout
    assert "1 made, 2 avoided" in done.stdout
    assert fake.requests[0].max_error == 0.2


def test_an_emergency_is_shown_though_the_llm_fails(consult, llm):
    llm.status = 404
    with FakeGate(escalate(Reason.EMERGENCY)) as fake:
        done = consult("--address", fake.address, stdin="I cannot breathe.\n")
    assert "POSSIBLE EMERGENCY" in done.stdout
    assert (done.returncode, "HTTP 404" in done.stderr) == (1, True)


def test_text_is_printed_as_text(consult, llm, jsonl):
    odd = "[/bold] :smile: \x1b]0;title\x07"
    llm.reply = f"Diagnosis: X {odd}"
    with FakeGate() as fake:
        done = consult(jsonl({"id": odd, "text": odd}), "--address", fake.address)
    assert done.stdout.count("[/bold] :smile:") == 5
    assert "\x1b" not in done.stdout


def test_there_is_no_default_llm(cli):
    done = cli("consult")
    assert (done.returncode, "--llm-url" in done.stderr) == (2, True)


def test_the_example_in_the_docs_runs(llm, address, monkeypatch, capsys):
    page = (CASES.parents[1] / "docs/how-to/doctor.md").read_text()
    monkeypatch.setenv("CLINGATE_ADDRESS", address)
    monkeypatch.setenv("CLINGATE_LLM_URL", llm.openai_url)
    monkeypatch.setenv("CLINGATE_LLM_MODEL", "small")
    exec(page.partition("```python\n")[2].partition("```")[0], {})
    assert llm.requests
    assert f"{len(llm.requests)} calls made" in capsys.readouterr().out
