"""Sets up the OpenTelemetry SDK from the standard variables. Without them, nothing is exported."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points, version
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

_OTLP = {"grpc": "otlp_proto_grpc", "http/protobuf": "otlp_proto_http"}
# Left alone, the exporters would retry a dead collector for longer than a pod has to stop.
_FLUSH_SECONDS = 3


class TelemetryError(ValueError):
    """An OTEL_* variable asks for something that cannot be done."""


@contextmanager
def exporting(service: str, *readers: MetricReader, beside_output: bool = False) -> Iterator[bool]:
    """Install the global providers, say whether anything is exported, and flush on leaving.

    `beside_output` is for a command that prints results. It exports traces alone, with the
    console's on stderr, unless the command has set up tracing itself.
    """
    if beside_output and isinstance(trace.get_tracer_provider(), TracerProvider):
        yield True
        return
    span_exporters = _exporters("traces")
    metric_exporters = [] if beside_output else [*readers, *_exporters("metrics")]
    # Merged last, OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES override our defaults.
    resource = Resource.create({"service.name": service, "service.version": version("clingate")})
    resource = resource.merge(OTELResourceDetector().detect())
    shutdowns: list[Callable[[], object]] = []
    # A global provider can be set only once, so all that a bad variable can break comes first.
    if span_exporters:
        tracers = TracerProvider(resource=resource, shutdown_on_exit=False)
        for exporter in span_exporters:
            if beside_output and isinstance(exporter, ConsoleSpanExporter):
                exporter.out = sys.stderr
            tracers.add_span_processor(BatchSpanProcessor(exporter))
    elif metric_exporters:
        trace.get_tracer_provider()
    if metric_exporters:
        every = [
            each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each)
            for each in metric_exporters
        ]
        meters = MeterProvider(every, resource, shutdown_on_exit=False)
        metrics.set_meter_provider(meters)
        shutdowns.append(meters.shutdown)
    elif span_exporters:
        metrics.get_meter_provider()
    if span_exporters:
        trace.set_tracer_provider(tracers)
        shutdowns.append(tracers.shutdown)
    try:
        yield bool(shutdowns)
    finally:
        flushes = [threading.Thread(target=shutdown, daemon=True) for shutdown in shutdowns]
        for flush in flushes:
            flush.start()
        deadline = time.monotonic() + _FLUSH_SECONDS
        for flush in flushes:
            flush.join(deadline - time.monotonic())


def _exporters(signal: str) -> list[Any]:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    variable = f"OTEL_{signal.upper()}_EXPORTER"
    names = os.environ.get(variable) or ("otlp" if _otlp_setting(signal, "ENDPOINT") else "none")
    installed = entry_points(group=f"opentelemetry_{signal}_exporter")
    exporters = []
    for name in map(str.strip, names.lower().split(",")):
        if name == "otlp":
            protocol = _otlp_setting(signal, "PROTOCOL") or "grpc"
            if protocol not in _OTLP:
                raise TelemetryError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be {' or '.join(_OTLP)}.")
            name = _OTLP[protocol]
        if name in installed.names:
            exporters.append(installed[name].load()())
        elif name != "none":
            known = ", ".join(sorted(installed.names))
            raise TelemetryError(f"{variable}: {name} is not installed. These are: {known}.")
    return exporters


def _otlp_setting(signal: str, name: str) -> str | None:
    specific = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}")
    return specific or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")
