import asyncio
from types import SimpleNamespace

import grpc
import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind

from clingate import Ask, Choice, Gate, InvalidRequestError, Noul, last_decision
from clingate.testing import FakeGate, act, escalate, fail, flag

RPC = "clingate.v1.GateService/Decide"


@pytest.fixture
def rig():
    spans, reader, tracing = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    providers = {"tracer_provider": tracing, "meter_provider": MeterProvider([reader])}
    with FakeGate() as fake, Gate(fake.address, **providers) as gate:
        yield SimpleNamespace(
            fake=fake,
            gate=gate,
            tracer=tracing.get_tracer("app"),
            spans=spans.get_finished_spans,
            metrics=reader.get_metrics_data,
        )


@pytest.mark.parametrize("is_async", [False, True])
def test_one_call_is_one_connected_trace(rig, is_async):
    def llm(text):
        rig.tracer.start_span("provider").end()

    async def allm(text):
        llm(text)

    route = rig.gate.wrap(allm if is_async else llm, ask="specialty")
    with rig.tracer.start_as_current_span("caller"):
        asyncio.run(route("x")) if is_async else route("x")

    names = {span.context.span_id: span.name for span in rig.spans()}
    assert {span.name: names[span.parent.span_id] for span in rig.spans() if span.parent} == {
        "clingate.wrap": "caller",
        RPC: "clingate.wrap",
        "clingate.llm": "clingate.wrap",
        "provider": "clingate.llm",
    }
    rpc = rig.spans()[0]
    assert rpc.kind is SpanKind.CLIENT
    parent = f"00-{rpc.context.trace_id:032x}-{rpc.context.span_id:016x}-"
    assert rig.fake.metadata[0]["traceparent"].startswith(parent)


def test_spans_say_what_the_gate_said_and_what_the_client_did(rig):
    rig.fake.script(act("Cardiology"))
    rig.gate.wrap(str, ask="specialty", shadow=True)("x")
    rpc, _, whole = rig.spans()
    said = {
        "clingate.verdict": "act",
        "clingate.reason": "CERTIFIED",
        "clingate.question": "specialty",
        "clingate.p_act": 0.99,
        "clingate.threshold": 0.9,
        "clingate.max_error": 0.1,
        "clingate.bundle": "fake",
        "clingate.decision.id": last_decision().id,
    }
    assert said.items() < dict(rpc.attributes).items()
    assert whole.attributes == said | {"clingate.action": "llm", "clingate.cause": "shadow"}


def test_counters(rig):
    route = rig.gate.wrap(str, ask="specialty")
    for reply in (act(), act(), escalate(), fail()):
        rig.fake.script(reply)
        route("x")
    [scope] = rig.metrics().resource_metrics[0].scope_metrics
    counts = {
        (metric.name, *point.attributes.values()): point.value
        for metric in scope.metrics
        for point in metric.data.data_points
    }
    assert counts == {
        ("clingate.client.llm_calls", "avoided", "answer", "CERTIFIED", "specialty"): 2,
        ("clingate.client.llm_calls", "made", "llm", "LOW_CONFIDENCE", "specialty"): 1,
        ("clingate.client.llm_calls", "made", "llm", "GATE_UNAVAILABLE", ""): 1,
        ("clingate.client.fallbacks", "GATE_UNAVAILABLE"): 1,
    }


def test_patient_text_reaches_no_span_metric_or_log(rig, caplog):
    def quoting(text):
        raise RuntimeError(text)

    ask = {"canary key": Ask("inclusion", "canary subject")}
    doctor = rig.gate.wrap(quoting, ask=ask, fast=quoting)
    for reply in (
        act("canary"),
        fail(message="canary"),
        fail(grpc.StatusCode.INVALID_ARGUMENT, "canary"),
    ):
        rig.fake.script(reply)
        with pytest.raises((RuntimeError, InvalidRequestError), match="canary"):
            doctor("canary state")
    exported = "".join(span.to_json() for span in rig.spans()) + rig.metrics().to_json()
    assert "RuntimeError" in exported
    assert "canary" not in exported + caplog.text


def test_a_question_that_is_not_served_counts_as_a_fallback(rig):
    rig.fake.script(fail(grpc.StatusCode.INVALID_ARGUMENT, "asks[0].question is not served."))
    assert rig.gate.wrap(str, ask="desk")("x") == "x"
    assert counted(rig, "clingate.client.fallbacks") == {("GATE_UNAVAILABLE",): 1}


def test_a_flags_reasons_reach_no_span_metric_or_log(rig, caplog):
    rig.fake.script(flag("canary", self_harm=True))
    assert rig.gate.wrap(str, ask="intent", on_emergency=str.upper)("canary") == "CANARY"
    assert [span.name for span in rig.spans()] == [RPC, "clingate.emergency", "clingate.wrap"]
    assert rig.spans()[-1].attributes["clingate.action"] == "emergency"
    exported = "".join(span.to_json() for span in rig.spans()) + rig.metrics().to_json()
    assert "canary" not in exported + caplog.text
    assert "harm" not in exported


def counted(rig, name):
    rig.gate.close()
    [scope] = rig.metrics().resource_metrics[0].scope_metrics
    points = (p for each in scope.metrics if each.name == name for p in each.data.data_points)
    return {tuple(point.attributes.values()): point.value for point in points}


def test_audits_count_agreement_on_certified_acts_alone(rig):
    route = rig.gate.wrap(str, ask=Noul("Well?"), audit=1, max_error=0.05)
    rig.fake.script(act("no"), act("no"), act("no"), act("no"), escalate())
    replies = ["No.", "no", "yes", "unclear", "yes"]
    assert [route(reply) for reply in replies] == replies
    assert counted(rig, "clingate.client.audits") == {
        ("fake", "0.05", "agree"): 2,
        ("fake", "0.05", "disagree"): 2,
    }
    allowance = counted(rig, "clingate.client.audit_allowance")
    assert allowance == {("fake", "0.05"): pytest.approx(0.2)}


@pytest.mark.parametrize("path", ["fast", "draft"])
def test_an_audit_compares_the_cheaper_reply_with_the_llms(rig, path):
    doctor = rig.gate.wrap(str, ask=Noul("Easy?"), audit=1, **{path: lambda _: "Gout"})
    for verdict, reply in ((act(), "gout"), (act(), "Flu"), (act("no"), "Flu")):
        rig.fake.script(verdict)
        assert doctor(reply) == reply
    assert counted(rig, "clingate.client.audits") == {
        ("fake", "0.1", "agree"): 1,
        ("fake", "0.1", "disagree"): 1,
    }


def test_records_are_counted_and_nothing_private_is_exported(rig, tmp_path, caplog):
    ask = Choice("canary?", {"canary a": "canary", "canary b": None})
    label = {"a": "canary a", "none": None, "other": ["canary c"], "new": "canary c"}.__getitem__
    route = rig.gate.wrap(str, ask=ask, record=tmp_path / "calls.jsonl", label=label, audit=1)
    rig.fake.script(act("canary a"))
    for state in ("a", "new", "none", "other", "canary", [{"role": "canary"}]):
        route(state)
    assert counted(rig, "clingate.client.records") == {
        ("written",): 2,
        ("no_label",): 1,
        ("not_an_option",): 1,
        ("failed",): 1,
        ("unreadable",): 1,
    }
    exported = "".join(span.to_json() for span in rig.spans()) + rig.metrics().to_json()
    assert "canary" not in exported + caplog.text
