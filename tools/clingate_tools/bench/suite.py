"""Sets up the sidecars, the collector and the baselines, and takes every measurement."""

import gc
import os
import platform
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from statistics import median_low

import grpc
from loky import cpu_count
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from clingate import Gate
from clingate_server.telemetry.export import exporting
from clingate_text import split
from clingate_tools.bench import latency, load
from clingate_tools.bench.baselines import Published, Stock
from clingate_tools.bench.collector import collector
from clingate_tools.bench.measure import interleave, median, milliseconds
from clingate_tools.bench.report import Figure, Report
from clingate_tools.embedded import sidecar


def run(
    cases: Sequence[str],
    messages: Sequence[str],
    *,
    rounds: int,
    seconds: float,
    soak: float,
    with_a: bool,
    progress: Callable[[str], object],
) -> Report:
    cores = cpu_count()
    report = Report(_setup(cases, messages, cores))
    spans: list[int] = []
    with ExitStack() as stack:
        _export_only_to(stack.enter_context(collector(partial(_count_spans, spans))))
        stack.enter_context(exporting("clingate-bench"))
        # With no cache at all, an unseen case cannot hit even on a stock sentence.
        bare = stack.enter_context(sidecar("--cache-mb=0"))
        usual = stack.enter_context(sidecar())
        uncached = stack.enter_context(_connect(bare.address))
        cached = stack.enter_context(_connect(usual.address))
        channel = grpc.insecure_channel(bare.address, [("grpc.enable_http_proxy", 0)])
        stack.enter_context(channel)
        empty_rpc = partial(channel.unary_unary("/grpc.health.v1.Health/Check", bytes, bytes), b"")

        progress("Loading the baselines")
        stock = {threads: Stock(threads) for threads in sorted({1, min(4, cores), cores})}
        pilot = interleave({str(n): partial(milliseconds, b) for n, b in stock.items()}, cases[:40])
        best = int(min(pilot, key=lambda threads: median_low(pilot[threads])))
        report.setup["threads of B"] = best
        # This connects and warms the sidecar too, as the pilot did B.
        warm = [uncached.decide(case) for case in cases[:20]].pop()
        report.setup["bundle"] = warm.bundle_hash[:12]
        published = None
        if with_a and find_spec("torch") and find_spec("transformers"):
            published = Published([list(a.probabilities) for a in warm.answers.values()], cores)
            published(cases[0])
        elif with_a:
            report.notes.append("Baseline A was skipped. It needs: pip install '.[torch]'")
        # A full collection of what the baselines imported would pause the callers, and set the p99.
        gc.freeze()

        for step, figures in {
            "Timing one caller": latency.against_baselines(
                uncached, cached, empty_rpc, published, stock[best], cases
            ),
            "Timing messages": latency.on_messages(uncached, stock[best], messages),
            "Timing the wrapper": latency.wrapper(cached, cases),
            "Timing larger requests": latency.scaling(uncached, cases),
            "Timing many callers": load.against_stock(uncached, stock, cases, rounds, seconds),
            "Soaking": load.soak(cached, usual.process.pid, cases, soak),
        }.items():
            progress(step)
            report.figures += figures
        progress("Timing the start")
        starts = median([_seconds_to_ready(cases[0]) for _ in range(rounds)])
        report.figures.append(Figure("The sidecar", "start to a decision", "s", starts, at_most=3))
    report.setup["spans received"] = sum(spans)
    return report


def _connect(address: str) -> Gate:
    # A fallback is quick too, and must never be timed as a decision.
    return Gate(address, timeout=30, on_error="raise", tls=False)


def _setup(cases: Sequence[str], messages: Sequence[str], cores: int) -> dict[str, str | int]:
    return {
        "cases": len(cases),
        "median characters": median_low(map(len, cases)),
        "median facts": median_low(len(split(case)) for case in cases),
        "median characters of a message": median_low(map(len, messages)),
        "cores": cores,
        "machine": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{package: version(package) for package in ("clingate", "grpcio", "onnxruntime")},
    }


def _export_only_to(endpoint: str) -> None:
    """For this process and its sidecars: every span sampled, and none sent to the user's own."""
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        del os.environ[name]
    os.environ.update(OTEL_EXPORTER_OTLP_ENDPOINT=endpoint, no_grpc_proxy="127.0.0.1")


def _count_spans(counts: list[int], signal: str, export: bytes) -> None:
    if signal == "traces":
        for resource in ExportTraceServiceRequest.FromString(export).resource_spans:
            counts.extend(len(scope.spans) for scope in resource.scope_spans)


def _seconds_to_ready(case: str) -> float:
    start = time.perf_counter()
    with sidecar() as started, _connect(started.address) as gate:
        gate.decide(case)
        return time.perf_counter() - start
