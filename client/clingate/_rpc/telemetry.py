"""The client's spans and counters, through whichever OpenTelemetry SDK the application set up."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from clingate._decision import acts, reason_of
from clingate.v1 import gate_pb2 as pb

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider

# Not the global propagator, which would also send the application's baggage.
_W3C = TraceContextTextMapPropagator()


class Telemetry:
    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None,
        meter_provider: "MeterProvider | None",
    ) -> None:
        from opentelemetry import metrics  # here, to keep `import clingate` quick

        self.tracer = trace.get_tracer("clingate", tracer_provider=tracer_provider)
        meter = metrics.get_meter("clingate", meter_provider=meter_provider)
        self.llm_calls = meter.create_counter(
            "clingate.client.llm_calls", "{call}", "Wrapped LLM calls, made or avoided."
        )
        self.fallbacks = meter.create_counter(
            "clingate.client.fallbacks", "{request}", "Requests that the gate gave no decision on."
        )
        self.records = meter.create_counter(
            "clingate.client.records", "{call}", "Calls to be recorded: written, or why not."
        )
        self._audits = meter.create_counter(
            "clingate.client.audits", "{call}", "Certified acts checked against the LLM."
        )
        self._allowance = meter.create_counter(
            "clingate.client.audit_allowance", "{call}", "The sum of max_error over those acts."
        )
        self._broken = meter.create_counter(
            "clingate.client.broken_bounds", "{bound}", "Bounds that audits showed to be broken."
        )

    def count_audit(self, question: str, max_error: float, agreed: bool) -> None:
        labels = {"clingate.question": question, "clingate.max_error": f"{max_error:g}"}
        # Both series exist from the first audit, or Prometheus would miss the first of each.
        self._audits.add(int(agreed), labels | {"clingate.result": "agree"})
        self._audits.add(int(not agreed), labels | {"clingate.result": "disagree"})
        self._allowance.add(max_error, labels)

    def count_broken(self, question: str, result: str = "") -> None:
        """With no result, it only makes the series exist."""
        for each in ("stopped", "alert"):
            labels = {"clingate.question": question, "clingate.result": each}
            self._broken.add(int(each == result), labels)

    def rpc(self, method: str, system: str = "grpc") -> trace.Span:
        name = f"clingate.v1.GateService/{method}"
        attributes = {"rpc.system.name": system, "rpc.method": name}
        return self.tracer.start_span(name, kind=trace.SpanKind.CLIENT, attributes=attributes)

    @contextmanager
    def span(self, name: str) -> Iterator[trace.Span]:
        """The current span for the length of the block."""
        span = self.tracer.start_span(name)
        token = context.attach(trace.set_span_in_context(span))
        try:
            yield span
        except Exception as error:
            mark_failed(span, type(error).__name__)
            raise
        finally:
            context.detach(token)
            span.end()


def mark_failed(span: trace.Span, error_type: str) -> None:
    """Records the type alone: an error's message can quote the patient."""
    span.set_attribute("error.type", error_type)
    span.set_status(trace.StatusCode.ERROR)


def trace_metadata(span: trace.Span) -> tuple[tuple[str, str], ...]:
    if not span.get_span_context().is_valid:
        return ()
    carrier: dict[str, str] = {}
    _W3C.inject(carrier, trace.set_span_in_context(span))
    return tuple(carrier.items())


def decision_attributes(response: pb.DecideResponse) -> dict[str, str | float]:
    """Keys, subjects, options and facts are left out: any of them can be patient text."""
    attributes: dict[str, str | float] = {
        "clingate.verdict": "act" if acts(response) else "escalate",
        "clingate.reason": reason_of(response).name,
    }
    if not response.answers:
        return attributes
    # Of several answers, describe the one that gave the decision its reason.
    deciding = (answer for answer in response.answers if answer.reason == response.reason)
    answer = next(deciding, response.answers[0])
    attributes["clingate.question"] = answer.question
    attributes["clingate.p_act"] = answer.p_act
    if answer.HasField("threshold"):
        attributes["clingate.threshold"] = answer.threshold
    attributes["clingate.max_error"] = response.max_error
    attributes["clingate.bundle"] = response.bundle_hash
    attributes["clingate.decision.id"] = response.id
    return attributes
