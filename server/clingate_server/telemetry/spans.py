"""The span of one call. Every attribute comes from the server, none from the caller."""

from collections.abc import Iterable
from typing import NamedTuple

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from clingate._rpc.telemetry import decision_attributes
from clingate.v1 import gate_pb2 as pb
from clingate_server.telemetry.emergency import emergency_result

TRACER = "clingate_server"
CHECK = ("clingate.emergency", "clingate.self_harm")
_W3C = TraceContextTextMapPropagator()
# By OpenTelemetry's convention, other statuses are the caller's errors and not the server's.
_SERVER_ERRORS = frozenset({"INTERNAL", "DEADLINE_EXCEEDED", "UNAVAILABLE"})


class Call(NamedTuple):
    """A finished call, or a finished item of a stream."""

    method: str
    headers: Iterable[tuple[str, str | bytes]]
    start_ns: int
    end_ns: int
    status: str
    decision: pb.DecideResponse | None
    system: str = "grpc"

    @property
    def attributes(self) -> dict[str, str]:
        rpc = {
            "rpc.system.name": self.system,
            "rpc.method": self.method,
            "rpc.status_code": self.status,
        }
        return rpc | {"error.type": self.status} if self.status in _SERVER_ERRORS else rpc


def result_of(decision: pb.DecideResponse, info: pb.InfoResponse) -> str:
    emergency = decision.emergency if decision.HasField("emergency") else None
    return emergency_result(emergency, (answer.question for answer in decision.answers), info)


def record_span(tracer: trace.Tracer, call: Call, info: pb.InfoResponse) -> None:
    parent = _W3C.extract(dict(call.headers))
    span = tracer.start_span(
        call.method, parent, trace.SpanKind.SERVER, call.attributes, start_time=call.start_ns
    )
    if call.status in _SERVER_ERRORS:
        span.set_status(trace.StatusCode.ERROR)
    if (decision := call.decision) and span.is_recording():
        span.set_attributes(decision_attributes(decision))
        check = result_of(decision, info), decision.self_harm
        span.set_attributes(dict(zip(CHECK, check, strict=True)))
        span.set_attribute("clingate.queue_ms", decision.timings.queue_ms)
        span.set_attribute("clingate.encode_ms", decision.timings.encode_ms)
    span.end(call.end_ns)
