import http.server
import threading
from collections import Counter

import grpc
import psutil
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from clingate import Ask, Gate, GateError, last_decision
from clingate.v1 import gate_pb2 as pb
from clingate.v1.gate_pb2_grpc import GateServiceStub
from clingate_server.engine.engine import Engine
from clingate_server.engine.limits import Limits
from clingate_server.engine.live import Live
from clingate_server.engine.model import Model
from clingate_server.transports.grpc_server import GrpcServer
from clingate_server.transports.listener import Listener, Security

CANARY = "quarrington"


@pytest.fixture
def provider(otlp):
    provider = TracerProvider()
    exporter = OTLPSpanExporter(
        otlp.env["OTEL_EXPORTER_OTLP_ENDPOINT"], channel_options=(("grpc.enable_http_proxy", 0),)
    )
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    yield provider
    provider.shutdown()


def stop(sidecar):
    sidecar.process.terminate()
    assert sidecar.process.wait() == 0


def test_one_decision_is_one_connected_trace(serve, otlp, provider):
    sidecar = serve(OTEL_SERVICE_NAME="ward-gate", **otlp.env)
    tracer = provider.get_tracer("test")
    llm = tracer.start_as_current_span("llm")(lambda text: "reply")
    with Gate(sidecar.address, tracer_provider=provider) as gate:
        tracer.start_as_current_span("caller")(gate.wrap(llm, ask="specialty"))("Book a table.")
    stop(sidecar)

    spans = {found["span"].span_id: found for found in otlp.spans()}

    def root(span):
        return root(spans[span.parent_span_id]["span"]) if span.parent_span_id else span.name

    assert {root(found["span"]) for found in spans.values()} == {"caller"}
    assert "llm" in [found["span"].name for found in spans.values()]
    [server] = [found for found in spans.values() if found["service.name"] == "ward-gate"]
    client = spans[server["span"].parent_span_id]["span"]
    assert client.name == server["span"].name == "clingate.v1.GateService/Decide"
    assert client.start_time_unix_nano < server["span"].start_time_unix_nano
    assert server["span"].end_time_unix_nano < client.end_time_unix_nano
    decision = last_decision()
    assert server.items() >= {
        ("rpc.status_code", "OK"),
        ("clingate.verdict", "escalate"),
        ("clingate.reason", decision.reason.name),
        ("clingate.question", "specialty"),
        ("clingate.p_act", decision.answers["specialty"].p_act),
        ("clingate.bundle", decision.bundle_hash),
        ("clingate.decision.id", decision.id),
    }


def test_metrics_count_every_decision_though_no_trace_is_sampled(serve, otlp):
    sidecar = serve(OTEL_TRACES_SAMPLER="always_off", **otlp.env)
    with Gate(sidecar.address) as gate:
        decisions = [gate.decide("I have crushing chest pain."), *gate.decide_many(["", "Hi", ""])]
        with pytest.raises(GateError):
            gate.decide("", "nonesuch")
    stop(sidecar)

    def counts(name, *labels):
        return {
            tuple(otlp.labels(point)[label] for label in labels): getattr(point, "as_int", None)
            or point.count
            for point in otlp.points(name)
        }

    assert not otlp.spans()
    assert counts("clingate.server.decisions", "clingate.verdict", "clingate.reason") == Counter(
        ("escalate", decision.reason.name) for decision in decisions
    )
    assert counts("clingate.server.answers", "clingate.question", "clingate.reason") == Counter(
        (a.question, a.reason.name) for decision in decisions for a in decision.answers.values()
    )
    assert counts("rpc.server.call.duration", "rpc.method", "rpc.status_code") == {
        ("clingate.v1.GateService/Decide", "OK"): 1,
        ("clingate.v1.GateService/Decide", "INVALID_ARGUMENT"): 1,
        ("clingate.v1.GateService/DecideStream", "OK"): 3,
    }


def test_the_emergency_check_is_exported_without_its_facts(serve, otlp, provider):
    sidecar = serve(**otlp.env)
    cases = {
        ("cleared", False): ("I have had an itchy rash on my elbows for months.", "urgency"),
        ("unsure", False): ("Tengo un sarpullido en los codos desde hace meses.", "urgency"),
        ("flagged", False): (f"Mr {CANARY} is not breathing.", "intent"),
        ("flagged", True): (f"Tell Dr {CANARY} that I am going to kill myself tonight.", "intent"),
        ("skipped", False): (f"Mr {CANARY} is not breathing.", Ask("inclusion", "An adult")),
    }
    with Gate(sidecar.address, tracer_provider=provider, timeout=30) as gate:
        decisions = {result: gate.decide(*case) for result, case in cases.items()}
    stop(sidecar)

    assert all(CANARY in decisions["flagged", harm].emergency_facts[0] for harm in (False, True))
    assert {
        (span["clingate.emergency"], span["clingate.self_harm"]): span["clingate.decision.id"]
        for span in otlp.spans()
        if span["service.name"] == "clingate"
    } == {result: decision.id for result, decision in decisions.items()}
    assert {
        (labels["clingate.emergency"], labels["clingate.self_harm"] == "true"): point.as_int
        for point in otlp.points("clingate.server.emergency_checks")
        for labels in [otlp.labels(point)]
    } == dict.fromkeys(cases, 1)
    seen = b"".join(data for _, data in otlp.exports) + sidecar.log.read_bytes()
    assert not any(word.encode() in seen for word in (CANARY, "breathing", "myself"))


def test_no_patient_text_is_exported_or_logged(serve, otlp, provider):
    sidecar = serve(**otlp.env)
    note = f"Mr {CANARY} has a cough."
    with Gate(sidecar.address, tracer_provider=provider) as gate:
        ask = {CANARY: Ask("answer_ok", CANARY)}
        assert CANARY in gate.decide(note, ask, include_facts=True).facts[0]
        list(gate.decide_many([note, f"{CANARY} " * 90_000], ask))
        for state, bad in [(note, CANARY), (note, Ask("specialty", CANARY)), (note * 50_000, ask)]:
            with pytest.raises(GateError):
                gate.decide(state, bad)
    role = pb.DecideRequest(state={"messages": [{"role": CANARY}]})
    headers = [("baggage", f"name={CANARY}"), ("traceparent", CANARY)]
    assert sidecar.stub.Decide.future(role, metadata=headers).exception()
    stop(sidecar)

    assert sum(found["service.name"] == "clingate" for found in otlp.spans()) == 7
    assert otlp.total("decisions") == 2
    assert not any(CANARY.encode() in data for _, data in otlp.exports)
    assert CANARY not in sidecar.log.read_text()


def test_a_failure_in_the_model_is_an_error_that_quotes_nothing(connect, unseen, caplog):
    model = Model.load()
    encode, faults = model.encoder.encode, [RuntimeError(CANARY)]

    def fails_once(*batch):
        if faults:
            raise faults.pop()
        return encode(*batch)

    model.encoder.encode = fails_once
    engine = Engine(model, limits=Limits(), lanes=1, max_queue=0, cache_mb=1)
    server = GrpcServer(Live(lambda: engine), Listener("127.0.0.1:0", Security()), None, 1)
    try:
        decide = GateServiceStub(connect(server.address)).Decide
        failed = decide.future(unseen())
        assert failed.code() is grpc.StatusCode.INTERNAL
        assert decide(unseen(), timeout=10).answers, "the lane is free again"
    finally:
        server.drain(0, 0)
    assert "RuntimeError" in caplog.text
    assert CANARY not in failed.details() + caplog.text


def test_by_default_the_sidecar_connects_to_nothing(serve, unseen):
    sidecar = serve(PYTHONPROFILEIMPORTTIME="1")
    sidecar.stub.Decide(unseen())
    ports = {each.laddr.port for each in psutil.Process(sidecar.process.pid).net_connections()}
    assert ports == {int(sidecar.address.rpartition(":")[2])}
    assert "opentelemetry.exporter" not in sidecar.log.read_text()


def test_otlp_over_http(serve, unseen):
    paths = set()

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            paths.add(self.path)
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        sidecar = serve(
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{receiver.server_port}",
            OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf",
            no_proxy="127.0.0.1",
        )
        sidecar.stub.Decide(unseen())
        stop(sidecar)
        receiver.shutdown()
    assert paths == {"/v1/traces", "/v1/metrics"}
