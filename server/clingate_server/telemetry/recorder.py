"""The sidecar's metrics, and each call's span. No label comes from the caller."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from opentelemetry import metrics, trace
from opentelemetry.metrics import CallbackOptions, Observation

from clingate._decision import reason_of
from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.live import Live
from clingate_server.telemetry.emergency import CLEARED, FLAGGED, SKIPPED, UNSURE
from clingate_server.telemetry.spans import CHECK, TRACER, Call, record_span, result_of

_METER = "clingate_server"
_BUCKETS = (0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_VERDICT = ("clingate.verdict", "clingate.reason")
_ANSWER = ("clingate.question", *_VERDICT)
_BUNDLE = ("clingate.bundle", "clingate.name", "clingate.created", "clingate.source")


class Recorder:
    def __init__(self, live: Live) -> None:
        self._tracer = trace.get_tracer(TRACER)
        meter = metrics.get_meter(_METER)
        self._duration = meter.create_histogram(
            "rpc.server.call.duration",
            "s",
            "From a request's arrival to its outcome.",
            explicit_bucket_boundaries_advisory=_BUCKETS,
        )
        self._live = live
        self._decisions = _Tally(meter, "decision", "By verdict and reason.", _VERDICT)
        self._answers = _Tally(meter, "answer", "By question, verdict and reason.", _ANSWER)
        self._checks = _Tally(meter, "emergency_check", "By result, and self-harm.", CHECK)
        # Flags are rare, and Prometheus would miss the first of a series that began at 1.
        for result in (FLAGGED, CLEARED, UNSURE, SKIPPED):
            self._checks.add(result, "false", count=0)
        self._checks.add(FLAGGED, "true", count=0)
        observe(live)

    def record(self, call: Call) -> None:
        self._duration.record((call.end_ns - call.start_ns) / 1e9, call.attributes)
        info = self._live.engine.info
        record_span(self._tracer, call, info)
        if decision := call.decision:
            self._decisions.add(*_verdict(decision))
            for answer in decision.answers:
                self._answers.add(answer.question, *_verdict(answer))
            self_harm = "true" if decision.self_harm else "false"
            self._checks.add(result_of(decision, info), self_harm)


def _verdict(judged: pb.DecideResponse | pb.Answer) -> tuple[str, str]:
    return "act" if judged.verdict == pb.VERDICT_ACT else "escalate", reason_of(judged).name


class _Tally:
    """A counter that is read at collection, since the SDK's own takes long over each addition."""

    def __init__(
        self, meter: metrics.Meter, thing: str, description: str, labels: Sequence[str]
    ) -> None:
        self._counts, self._labels = Counter[tuple[str, ...]](), labels
        self._lock = threading.Lock()
        name, unit = f"clingate.server.{thing}s", f"{{{thing}}}"
        meter.create_observable_counter(name, [self._observe], unit, description)

    def add(self, *values: str, count: int = 1) -> None:
        with self._lock:
            self._counts[values] += count

    def _observe(self, options: CallbackOptions) -> Iterator[Observation]:
        for values, count in self._counts.copy().items():
            yield Observation(count, dict(zip(self._labels, values, strict=True)))


def observe(live: Live) -> None:
    """Figures that are kept anyway, read when metrics are collected."""
    meter = metrics.get_meter(_METER)
    counter, gauge = meter.create_observable_counter, meter.create_observable_gauge
    for create, name, unit, description, field in (
        (counter, "cache.hits", "{fact}", "Facts found in the cache.", "hits"),
        (counter, "cache.misses", "{fact}", "Facts not found in it.", "misses"),
        (gauge, "cache.size", "By", "Memory held by the cache.", "cache_bytes"),
        (gauge, "queue.depth", "{request}", "Requests waiting to encode.", "depth"),
        (counter, "queue.jobs", "{job}", "Requests, or parts, encoded.", "jobs"),
        (counter, "queue.batches", "{batch}", "Calls to the encoder.", "batches"),
    ):
        create(f"clingate.server.{name}", [partial(_count, live, field)], unit, description)
    for name, unit, description, read in (
        ("model.loaded", "{model}", "0 while every call is refused.", _loaded),
        ("reload.refused", "{change}", "1 while the changed bundles are bad.", _refused),
        ("bundle", "{bundle}", "1 for each bundle being served.", _bundles),
    ):
        gauge(f"clingate.server.{name}", [partial(read, live)], unit, description)


def _count(live: Live, field: str, options: CallbackOptions) -> Iterator[Observation]:
    yield Observation(getattr(live.counts(), field))


def _loaded(live: Live, options: CallbackOptions) -> Iterator[Observation]:
    yield Observation(int(bool(live.engine.info.bundle_hash)))


def _refused(live: Live, options: CallbackOptions) -> Iterator[Observation]:
    yield Observation(int(live.refused))


def _bundles(live: Live, options: CallbackOptions) -> Iterator[Observation]:
    info = live.engine.info
    for each in info.bundles:
        values = info.bundle_hash, each.name, each.created, each.source
        yield Observation(1, dict(zip(_BUNDLE, values, strict=True)))
