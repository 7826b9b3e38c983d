"""Sets up the sidecars, the collector and the baselines, and takes every measurement."""

import gc
import os
import platform
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from statistics import median_low

import grpc
from loky import cpu_count
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.trace import NoOpTracerProvider

from clingate import Gate
from clingate_server.telemetry.export import exporting
from clingate_server.transports import tuning
from clingate_text import split
from clingate_tools.bench import cores, latency, load
from clingate_tools.bench.baselines import Mpnet, Published, Stock, minilm, quieten
from clingate_tools.bench.cases import Kind
from clingate_tools.bench.collector import collector
from clingate_tools.bench.latency import Contenders, Gates
from clingate_tools.bench.measure import connect, interleave, median, milliseconds
from clingate_tools.bench.report import Figure, Report
from clingate_tools.embedded import sidecar


def run(
    kinds: Sequence[Kind],
    *,
    rounds: int,
    seconds: float,
    soak: float,
    with_a: bool,
    with_c: bool,
    progress: Callable[[str], object],
) -> Report:
    report, cases = Report(_setup(kinds)), kinds[0].texts
    spans: list[int] = []
    with ExitStack() as stack:
        _export_only_to(stack.enter_context(collector(partial(_count_spans, spans))))
        stack.enter_context(exporting("clingate-bench"))
        bare = stack.enter_context(sidecar("--cache-mb=0"))
        usual = stack.enter_context(sidecar())
        there = Gates(*(stack.enter_context(connect(each.address)) for each in (bare, usual)))
        local = partial(
            Gate.in_process, timeout=30, on_error="raise", tracer_provider=NoOpTracerProvider()
        )
        here = Gates(local(cache_mb=0), local())
        channel = grpc.insecure_channel(bare.address, [("grpc.enable_http_proxy", 0)])
        stack.enter_context(channel)
        empty_rpc = partial(channel.unary_unary("/grpc.health.v1.Health/Check", bytes, bytes), b"")
        # This connects and warms the gates, as the pilot does B.
        warm = [each.uncached.decide(case) for each in (here, there) for case in cases[:20]].pop()
        report.setup["bundle"] = warm.bundle_hash[:12]

        progress("Loading the baselines")
        count = cpu_count()
        stock = {threads: minilm(threads) for threads in sorted({1, min(4, count), count})}
        options = [list(answer.probabilities) for answer in warm.answers.values()]
        a, c = _slow_baselines(options, cases[0], with_a, with_c, report)
        # A full collection of what the baselines imported would pause the callers, and set the p99.
        gc.freeze()

        def timed(step: str, figures: Iterable[Figure]) -> None:
            progress(step)
            report.figures += figures

        for kind in kinds:
            report.setup[f"threads of B on {kind.name.lower()}"] = best = _quickest(stock, kind)
            contenders = Contenders(
                here, there, empty_rpc, a if kind is kinds[0] else None, stock[best], c
            )
            timed(f"{kind.name}: one caller", latency.against_baselines(contenders, kind))
            if kind.binds:
                many = load.against_stock(there.uncached, stock, kind, rounds, seconds)
                timed(f"{kind.name}: many callers", many)
        timed("The wrapper", latency.wrapper(there.cached, cases))
        timed("Larger requests", latency.scaling(there.uncached, cases))
        if cores.can_compare():
            timed("One core against two", cores.one_against_two(cases, rounds, seconds))
        else:
            report.notes.append("One core against two was skipped. It needs Linux and two cores.")
        timed("Soaking", load.soak(there.cached, usual.process.pid, cases, soak))
        progress("The start")
        starts = median([_seconds_to_ready(cases[0]) for _ in range(rounds)])
        report.figures.append(Figure("The sidecar", "start to a decision", "s", starts, at_most=2))
    report.setup["spans received"] = sum(spans)
    return report


def _quickest(stock: Mapping[int, Stock], kind: Kind) -> int:
    pilot = interleave(
        {str(n): partial(milliseconds, b) for n, b in stock.items()}, kind.texts[:40]
    )
    return int(min(pilot, key=lambda threads: median_low(pilot[threads])))


def _slow_baselines(
    options: Sequence[Sequence[str]], case: str, with_a: bool, with_c: bool, report: Report
) -> tuple[Published | None, Mpnet | None]:
    if not (with_a or with_c):
        return None, None
    if not (find_spec("torch") and find_spec("transformers")):
        report.notes.append("Baselines A and C were skipped. They need: pip install '.[torch]'")
        return None, None
    quieten()
    a = Published(options, cpu_count()) if with_a else None
    c = Mpnet(sum(map(len, options)), cpu_count()) if with_c else None
    if a:
        a(case)
    if c:
        c(case)
    return a, c


def _setup(kinds: Sequence[Kind]) -> dict[str, str | int]:
    def described(kind: Kind) -> str:
        words = median_low(len(text.split()) for text in kind.texts)
        facts = median_low(len(split(text)) for text in kind.texts)
        return f"{len(kind.texts)}, {kind.source}, median words {words}, facts {facts}"

    return {
        **{kind.name.lower(): described(kind) for kind in kinds},
        "cores": cpu_count(),
        "machine": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{package: version(package) for package in ("clingate", "grpcio", "onnxruntime")},
    }


def _export_only_to(endpoint: str) -> None:
    """For this process and its sidecars: every span sampled, and none sent to the user's own."""
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        del os.environ[name]
    os.environ.update(OTEL_EXPORTER_OTLP_ENDPOINT=endpoint, no_grpc_proxy="127.0.0.1")
    tuning.export_in_small_batches()


def _count_spans(counts: list[int], signal: str, export: bytes) -> None:
    if signal == "traces":
        for resource in ExportTraceServiceRequest.FromString(export).resource_spans:
            counts.extend(len(scope.spans) for scope in resource.scope_spans)


def _seconds_to_ready(case: str) -> float:
    start = time.perf_counter()
    with sidecar() as started, connect(started.address) as gate:
        gate.decide(case)
        return time.perf_counter() - start
