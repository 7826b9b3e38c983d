import socket
import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from clingate import Gate, Reason
from clingate.v1 import gate_pb2 as pb
from clingate_tools.scrape import Scrape


def test_sigterm_finishes_every_call_in_hand_and_flushes_its_span(serve, otlp, unseen, until):
    gate = serve("--threads=1", **otlp.env | {"OTEL_BSP_SCHEDULE_DELAY": "600000"})
    calls = [gate.stub.Decide.future(unseen(1000)) for _ in range(8)]
    until(lambda: otlp.total("cache.misses") == 8000)
    assert not all(call.done() for call in calls)
    gate.process.terminate()
    assert [call.result().fact_count for call in calls] == [1000] * 8
    assert gate.process.wait() == 0
    assert len(otlp.spans()) == 8


def test_the_drain_delay_fails_health_checks_and_still_decides(serve, connect, unseen, until):
    gate = serve("--drain-delay=60")
    check = health_pb2_grpc.HealthStub(connect(gate.address)).Check
    gate.process.terminate()
    not_serving = health_pb2.HealthCheckResponse.NOT_SERVING
    until(lambda: check(health_pb2.HealthCheckRequest()).status == not_serving)
    assert gate.stub.Decide(unseen()).answers
    gate.process.kill()


@pytest.mark.parametrize("transport", ["tcp", "unix"])
def test_kill_and_restart_under_load(serve, until, tmp_path_factory, transport):
    listen = "127.0.0.1:0" if transport == "tcp" else f"unix:{tmp_path_factory.mktemp('s')}/g"
    first = serve("--cache-mb=0", f"--listen={listen}")
    demo = tomllib.loads(files("clingate_tools.cli").joinpath("demo.toml").read_text())
    cases = [case for group in demo.values() for case in group.values()]
    seen, stop = [], threading.Event()

    def call(case):
        while not stop.wait(0.02):
            seen.append((case, gate.decide(case, "specialty", max_error=0.3)))

    with Gate(first.address, timeout=10) as gate, ThreadPoolExecutor(len(cases)) as pool:
        expected = {case: gate.decide(case, "specialty", max_error=0.3) for case in cases}
        assert any(decision.act for decision in expected.values())
        callers = [pool.submit(call, case) for case in cases]
        try:
            until(lambda: len(seen) > 50)
            first.process.kill()
            first.process.wait()
            until(lambda: not any(decision.answers for _, decision in seen[-20:]))
            serve(f"--listen={first.address}")
            until(lambda: all(decision.answers for _, decision in seen[-20:]))
        finally:
            stop.set()
    assert [caller.exception() for caller in callers] == [None] * len(cases)
    for case, decision in seen:
        if decision.answers:
            assert (decision.act, decision.answers) == (expected[case].act, expected[case].answers)
        else:
            assert (decision.act, decision.reason) == (False, Reason.GATE_UNAVAILABLE)


@pytest.mark.slow
def test_a_dead_collector_holds_up_neither_decisions_nor_the_stop(serve, unseen):
    # It accepts connections and never answers, and the exporters would wait ten minutes.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        gate = serve(
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_TIMEOUT="600",
            OTEL_BSP_MAX_QUEUE_SIZE="16",
            OTEL_BSP_MAX_EXPORT_BATCH_SIZE="4",
            no_grpc_proxy="127.0.0.1",
        )
        assert all(gate.stub.Decide(unseen(1), timeout=10).answers for _ in range(100))
        silent.settimeout(10)
        with silent.accept()[0]:
            gate.process.terminate()
            assert gate.process.wait(20) == 0


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_port_in_use_is_an_error(cli, address, host):
    result = cli("serve", f"--listen={host}:{address.rpartition(':')[2]}")
    assert result.returncode == 1
    assert f"Cannot listen on {address}" in result.stderr


def test_a_socket_in_use_is_not_taken_over(serve, cli, tmp_path_factory, connect):
    listen = f"--listen=unix:{tmp_path_factory.mktemp('s')}/g"
    gate = serve(listen)
    result = cli("serve", listen)
    assert (result.returncode, "is in use" in result.stderr) == (1, True)
    assert gate.stub.Info(pb.InfoRequest()).questions


@pytest.mark.parametrize(
    ("flags", "env", "named"),
    [
        (["--listen=50051"], {}, "HOST:PORT"),
        (["--listen=127.0.0.1:99999"], {}, "HOST:PORT"),
        (["--accept-uncertified=specialty"], {}, "uncertified threshold"),
        ([], {"CLINGATE_ACCEPT_UNCERTIFIED": "nonesuch"}, "--accept-uncertified nonesuch"),
        ([], {"OTEL_TRACES_EXPORTER": "nonesuch"}, "OTEL_TRACES_EXPORTER"),
    ],
)
def test_a_bad_setting_is_named(cli, flags, env, named):
    result = cli("serve", "--listen=127.0.0.1:0", *flags, **env)
    assert result.returncode == 1
    assert named in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    "env",
    [
        {"OTEL_TRACES_EXPORTER": "nonesuch"},
        {"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "many"},
        {"OTEL_TRACES_EXPORTER": "console", "OTEL_BSP_MAX_QUEUE_SIZE": "-1"},
        {"OTEL_TRACES_EXPORTER": "console", "OTEL_METRICS_EXEMPLAR_FILTER": "nonesuch"},
        {"OTEL_PYTHON_TRACER_PROVIDER": "nonesuch"},
    ],
    ids=lambda env: list(env)[-1],
)
def test_a_gate_that_must_start_does_so_despite_bad_telemetry(serve, unseen, until, env):
    with socket.create_server(("127.0.0.1", 0)) as free:
        metrics = f"127.0.0.1:{free.getsockname()[1]}"
    gate = serve("--escalate-on-bad-model", f"--metrics={metrics}", **env)
    assert gate.stub.Decide(unseen()).answers
    until(lambda: Scrape.of(metrics).summary().decisions.count == 1)
    assert "Every OTEL_* variable is ignored" in gate.log.read_text()


def test_serving_imports_nothing_heavy(serve, unseen):
    gate = serve(PYTHONPROFILEIMPORTTIME="1")
    gate.stub.Decide(unseen())
    imported = {line.rpartition("|")[2].strip() for line in gate.log.read_text().splitlines()}
    assert "onnxruntime" in imported
    ours = {f"clingate_tools.{part}" for part in ("datasets", "evaluation", "bench")}
    assert not imported & {"torch", "transformers", "scipy", "sklearn", *ours}


def test_a_child_sidecar_does_not_outlive_its_parent(until):
    program = (
        "from clingate_tools.embedded import sidecar\n"
        "with sidecar() as started: print(started.process.pid, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()

    def ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(ended)
