import json
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest

from clingate import Ask, Gate, GateError, GateUnavailableError, Reason
from clingate_tools.embedded import sidecar
from clingate_tools.scrape import Scrape

CANARY = "quarrington"
CLINGATE = [sys.executable, "-m", "clingate_tools"]
STATES = [
    "I have crushing chest pain.",
    "Book a table for two.",
    "A 34-year-old man has red plaques with silvery scale on both elbows. His nails are pitted.",
]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def monitored(*flags, metrics=None):
    metrics = metrics or free_address()
    env = {"OTEL_TRACES_EXPORTER": "console", "OTEL_TRACES_SAMPLER": "always_off"}
    with (
        sidecar(f"--metrics={metrics}", *flags, env=env) as started,
        Gate(started.address, timeout=30) as gate,
    ):
        yield gate, metrics


@pytest.fixture(scope="module")
def running():
    with monitored() as running:
        yield running


def cli(*arguments):
    return subprocess.run([*CLINGATE, *arguments], capture_output=True, text=True, timeout=60)


def page(metrics):
    with build_opener(ProxyHandler({})).open(f"http://{metrics}/metrics") as response:
        return response.read().decode()


def settled(metrics, calls):
    """A call is counted just after its reply."""
    for _ in range(300):
        scrape = Scrape.of(metrics)
        if scrape.summary().decisions.count + scrape.failures.total() >= calls:
            return
        time.sleep(0.1)
    pytest.fail("the calls were not counted")


def test_stats_agree_with_what_callers_were_told_though_no_trace_is_sampled():
    with monitored() as (gate, metrics):
        assert "whole decisions" in cli("stats", f"--metrics={metrics}").stdout
        decisions = [*(gate.decide(s, max_error=0.3) for s in STATES), *gate.decide_many(STATES)]
        with pytest.raises(GateError):
            gate.decide("A cough.", "nonesuch")
        settled(metrics, 7)
        figures = json.loads(cli("stats", f"--metrics={metrics}", "--json").stdout)
        table = cli("stats", f"--metrics=http://{metrics}/metrics").stdout

    def rates(outcomes):
        reasons = Counter(each.reason.name for each in outcomes if not each.act)
        return {"count": 6, "escalation_rate": reasons.total() / 6, "escalations": reasons}

    assert figures["decisions"] == rates(decisions)
    assert figures["questions"] == {
        name: rates(decision.answers[name] for decision in decisions)
        for name in ("specialty", "sufficient")
    }
    results = Counter(decision.emergency for decision in decisions)
    checks = {"flagged": 2, "cleared": results[False], "unsure": results[None], "self_harm": 0}
    assert figures["emergency"] == checks
    assert "2 flagged (0 for self-harm)" in table
    assert figures["failures"] == {"INVALID_ARGUMENT": 1}
    assert figures["cache_hit_rate"] == 0.5
    assert figures["latency_ms"]["p99"] >= max(decision.timings.total_ms for decision in decisions)
    assert all(text in table for text in ("specialty", "EMERGENCY", "p95 <=", "1 INVALID_ARGUMENT"))


def test_callers_cannot_add_series_or_text(running):
    gate, metrics = running
    for number in range(40):
        text = f"{CANARY} {number}"
        gate.decide(text, {text: Ask("answer_ok", text)}, max_error=number / 100)
        with pytest.raises(GateError):
            gate.decide(text, text)
    settled(metrics, 80)
    exposed = page(metrics)
    assert CANARY not in exposed
    assert 0 < exposed.count("\nclingate_server_answers_total{") <= len(Reason)
    assert exposed.count("\nrpc_server_call_duration_seconds_count{") == 2


def test_scrapes_at_once_are_each_whole(running):
    with ThreadPoolExecutor(4) as pool:
        pages = list(pool.map(page, [running[1]] * 100))
    assert {each.count("\nclingate_server_model_loaded{") for each in pages} == {1}


def test_watch_shows_the_recent_calls_and_outlives_the_gate():
    metrics = free_address()
    command = [*CLINGATE, "stats", f"--metrics={metrics}", "--watch", "--window=1", "--json"]
    with monitored(metrics=metrics) as (gate, _):
        gate.decide(STATES[0], "specialty")
        settled(metrics, 1)
        watch = subprocess.Popen(command, stdout=subprocess.PIPE)
        frames = map(json.loads, watch.stdout)
        assert next(frames)["questions"].keys() == {"specialty"}
        gate.decide(STATES[0], "sufficient")
        assert next(each for each in frames if each["questions"])["questions"].keys() == {
            "sufficient"
        }
        assert any(each["decisions"]["count"] == 0 for each in frames)
    with watch:
        assert any("No gate serves" in each.get("error", "") for each in frames)
        watch.terminate()


def test_with_a_bad_model_every_call_escalates_and_says_so(tmp_path):
    with monitored(f"--model={tmp_path}", "--escalate-on-bad-model") as (gate, metrics):
        gate.wait_ready(5)
        decisions = [gate.decide(STATES[2]), *gate.decide_many(STATES)]
        assert {(each.act, each.reason) for each in decisions} == {(False, Reason.GATE_UNAVAILABLE)}
        gate.on_error = "raise"
        with pytest.raises(GateUnavailableError, match="could not load its model"):
            gate.decide(STATES[2])
        settled(metrics, 5)
        report = cli("stats", f"--metrics={metrics}").stdout
    assert "5 UNAVAILABLE" in report, "each call is counted once: none is retried"
    assert "No model is loaded" in report


def test_a_wrong_address_is_named(running):
    gate, metrics = running
    for arguments, named in [
        (["stats", f"--metrics={free_address()}"], "serve --metrics"),
        (["stats", f"--metrics={gate.address}"], "not the one that callers use"),
        (["serve", "--listen=127.0.0.1:0", "--metrics=9465"], "--metrics as HOST:PORT"),
        (["serve", "--listen=127.0.0.1:0", f"--metrics={metrics}"], "Change --metrics"),
    ]:
        result = cli(*arguments)
        assert (result.returncode, named in result.stderr) == (1, True), result.stderr
