import itertools
import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import grpc
import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from clingate.v1 import gate_pb2 as pb
from clingate.v1.gate_pb2_grpc import GateServiceStub
from clingate_tools.bench.collector import collector
from clingate_tools.embedded import sidecar

SERIALS = itertools.count()


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def connect(stack):
    def connect(address):
        options = [("grpc.enable_http_proxy", 0)]
        return stack.enter_context(grpc.insecure_channel(address, options))

    return connect


@pytest.fixture
def stub(address, connect):
    return GateServiceStub(connect(address))


@pytest.fixture
def serve(stack, connect, tmp_path):
    """Starts a sidecar of the test's own."""

    def serve(*flags, **env):
        log = tmp_path / f"sidecar-{next(SERIALS)}.log"
        started = sidecar(*map(str, flags), env=env, log=stack.enter_context(log.open("w")))
        address, process = stack.enter_context(started)
        stub = GateServiceStub(connect(address))
        return SimpleNamespace(address=address, process=process, stub=stub, log=log)

    return serve


@contextmanager
def _serving(log, *flags, **env):
    command = [sys.executable, "-m", "clingate_tools", "serve", "--stop-with-stdin"]
    command += ["--listen=127.0.0.1:0", "--http=127.0.0.1:0", *map(str, flags)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        log.open("w") as errors,
        subprocess.Popen(command, env=os.environ | env, stderr=errors, **pipes) as process,
    ):
        address, url = re.search(r"on (\S+) .* on (http\S+\d)", process.stdout.readline()).groups()
        yield SimpleNamespace(address=address, url=url, process=process, log=log)


@pytest.fixture(scope="session")
def serving():
    """Starts a sidecar that also speaks HTTP."""
    return _serving


@pytest.fixture
def cli():
    def cli(*arguments, stdin="", **env):
        return subprocess.run(
            [sys.executable, "-m", "clingate_tools", *map(str, arguments)],
            input=stdin,
            env={**os.environ, "COLUMNS": "100", **env},
            capture_output=True,
            text=True,
            timeout=200,
        )

    return cli


@pytest.fixture
def unseen():
    """Makes a request whose facts, of about 20 tokens each, no sidecar has seen."""

    def unseen(count=3):
        facts = [
            f"At visit {next(SERIALS)} the patient had a dry cough, and the chest was clear."
            for _ in range(count)
        ]
        return pb.DecideRequest(state=pb.State(facts=facts))

    return unseen


class Received:
    def __init__(self):
        self.exports = []

    def spans(self):
        return [
            {"span": span, **self.labels(group.resource), **self.labels(span)}
            for group in self._parsed("traces", ExportTraceServiceRequest, "resource_spans")
            for scope in group.scope_spans
            for span in scope.spans
        ]

    def points(self, name):
        """A metric's points in the latest export that has it."""
        points = []
        for group in self._parsed("metrics", ExportMetricsServiceRequest, "resource_metrics"):
            for metric in (metric for scope in group.scope_metrics for metric in scope.metrics):
                if metric.name == name:
                    points = getattr(metric, metric.WhichOneof("data")).data_points
        return points

    def total(self, name):
        return sum(point.as_int for point in self.points(f"clingate.server.{name}"))

    def labels(self, holder):
        return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}

    def _parsed(self, signal, kind, field):
        exports = [kind.FromString(data) for sent, data in self.exports if sent == signal]
        return [group for export in exports for group in getattr(export, field)]


@pytest.fixture
def otlp(stack):
    """An OTLP receiver. `otlp.env` sends a sidecar's telemetry to it promptly."""
    received = Received()
    endpoint = stack.enter_context(collector(lambda *export: received.exports.append(export)))
    received.env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
        "OTEL_BSP_SCHEDULE_DELAY": "50",
        "OTEL_METRIC_EXPORT_INTERVAL": "50",
        "no_grpc_proxy": "127.0.0.1",
    }
    return received


@pytest.fixture
def substance():
    """A decision without what may differ from one call to the next."""

    def substance(decision):
        return list(decision.answers), decision.verdict, decision.reason, decision.emergency

    return substance
