"""`Gate.in_process()`, against a real sidecar."""

import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from clingate import (
    Ask,
    AsyncGate,
    Gate,
    GateUnavailableError,
    InvalidRequestError,
    NotServedError,
    Noul,
    Reason,
    TooLargeError,
)
from clingate_server.encoder.encoder import Encoder
from clingate_server.engine.errors import Abandoned
from clingate_server.engine.queue import EncodeQueue

CANARY = "Zzyzx"
RASH = f"{CANARY} has had itchy, scaly patches on both elbows for months."
STATES = [
    RASH,
    "",
    ["A man has heartburn after meals.", "No fever."],
    [{"role": "system", "content": "He is not breathing."}, {"role": "user", "content": RASH}],
    "My father has crushing chest pain and is sweating.",
]
ASKS = {
    "intent": "intent",
    "specialty": "specialty",
    "adult": Ask("inclusion", "Age 18 or over"),
    "itch": Noul("Does it itch?"),
}


@pytest.fixture(scope="module")
def here():
    with Gate.in_process(timeout=30) as gate:
        yield gate


def substance(decision):
    return replace(decision, id="", timings=None)


def python(program):
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_answers_as_the_sidecar_does(here, gate):
    expected = [substance(gate.decide(state, ASKS)) for state in STATES]
    assert [substance(here.decide(state, ASKS)) for state in STATES] == expected
    assert [*map(substance, here.decide_many(STATES, ASKS))] == expected
    assert here.info() == gate.info()
    assert here.explain(STATES[2]) == gate.explain(STATES[2])
    with pytest.raises(NotServedError):
        here.decide(RASH, "no_such_question")


def test_threads_and_tasks_get_their_own_answers(here):
    states = [f"For {days} days I have had a cough. It is worse at night." for days in range(40)]
    expected = [substance(here.decide(state)) for state in states]
    with Gate.in_process(timeout=30, threads=2, cache_mb=0) as gate, ThreadPoolExecutor(8) as pool:
        assert [*map(substance, pool.map(gate.decide, states))] == expected

    async def gathered():
        async with AsyncGate.in_process(timeout=30) as gate:
            return await asyncio.gather(*map(gate.decide, states))

    assert [*map(substance, asyncio.run(gathered()))] == expected


def test_its_spans_are_the_sidecars_and_quote_nothing(serve, otlp, until):
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    with Gate(serve(**otlp.env).address, timeout=30, tracer_provider=provider) as remote:
        remote.decide(RASH)
    Gate.in_process(timeout=30, tracer_provider=provider).decide(RASH)
    remote_client, server, client = spans.get_finished_spans()
    (remote_server,) = until(otlp.spans)
    assert server.parent.span_id == client.context.span_id
    assert (client.name, server.name) == (remote_client.name, remote_server["span"].name)
    assert client.attributes.keys() == remote_client.attributes.keys()
    assert server.attributes.keys() == otlp.labels(remote_server["span"]).keys()
    assert server.attributes["clingate.p_act"] == remote_server["clingate.p_act"]
    assert CANARY not in client.to_json() + server.to_json()


def test_a_failure_escalates_and_quotes_nothing(here, monkeypatch, caplog):
    def fails(*_):
        raise RuntimeError(CANARY)

    with monkeypatch.context() as patched:
        patched.setattr(Encoder, "_run", fails)
        assert here.decide("A new cough.").reason is Reason.GATE_UNAVAILABLE
        assert here.wrap(lambda text: "the LLM's", ask="specialty")("A new cough.") == "the LLM's"
        patched.setattr(here, "on_error", "raise")
        with pytest.raises(GateUnavailableError, match="in this process") as raised:
            here.decide("A new cough.")
    assert CANARY not in caplog.text + str(raised.value)
    assert here.decide("A new cough.").answers


def test_a_call_past_its_timeout_escalates(here):
    record = [f"At visit {visit} the chest was clear." for visit in range(2000)]
    assert here.decide(record, timeout=0.001).reason is Reason.GATE_UNAVAILABLE
    late = asyncio.run(AsyncGate.in_process().decide(record, timeout=0.001))
    assert late.reason is Reason.GATE_UNAVAILABLE


def test_it_takes_the_sidecars_settings_and_variables(monkeypatch, tmp_path):
    monkeypatch.setenv("CLINGATE_MAX_FACTS", "1")
    monkeypatch.setenv("CLINGATE_MAX_QUESTIONS", "1")
    gate = Gate.in_process(max_questions=7)
    assert gate.info().limits.max_questions == 7
    with pytest.raises(TooLargeError):
        gate.decide(STATES[2])
    with pytest.raises(InvalidRequestError, match="holds neither"):
        Gate.in_process(model=tmp_path)
    broken = Gate.in_process(model=tmp_path, escalate_on_bad_model=True)
    assert broken.decide(RASH).reason is Reason.GATE_UNAVAILABLE


@pytest.mark.parametrize("bad", [{"cache_mb": -1}, {"max_facts": 0}, {"modle": "x"}])
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InvalidRequestError, match=next(iter(bad))):
        Gate.in_process(**bad)


def test_ctrl_c_in_a_shared_batch_fails_the_other_callers_too(until):
    proceed = threading.Event()

    def encode(tokens, alone, meanwhile):
        proceed.wait()
        if len(tokens) > 1:
            raise KeyboardInterrupt
        return [None]

    queue = EncodeQueue(encode, lanes=1, max_waiting=2, batch_tokens=10)
    with ThreadPoolExecutor(3) as pool:
        calls = []
        for count in range(1, 4):
            calls.append(pool.submit(list, queue.encode([[1]], lambda: True)))
            until(lambda count=count: queue.jobs + queue.depth == count)
        proceed.set()
    assert [type(call.exception()) for call in calls[1:]] == [KeyboardInterrupt, Abandoned]


FORKS = """
import itertools, os, signal, threading
from clingate import Gate

gate, serials = Gate.in_process(timeout=30, threads=2), itertools.count()
expected = gate.decide("An itchy rash.").answers

def busy():
    while not done.is_set():
        assert gate.decide([f"A cough for {next(serials)} days." for _ in range(30)]).answers

done = threading.Event()
threads = [threading.Thread(target=busy) for _ in range(3)]
for thread in threads:
    thread.start()
statuses = []
for _ in range(10):
    if not (child := os.fork()):
        signal.alarm(10)
        same = gate.decide("An itchy rash.").answers == expected
        os._exit(not (same and gate.decide([f"Sore for {n} days." for n in range(9)]).answers))
    statuses.append(os.waitpid(child, 0)[1])
done.set()
print(statuses)
"""


def test_a_child_that_is_forked_under_load_decides():
    assert json.loads(python(FORKS)) == [0] * 10


def test_it_opens_no_socket_and_starts_no_process():
    program = """
import psutil
from clingate import Gate
with Gate.in_process(timeout=30) as gate:
    assert gate.decide("An itchy rash.").answers
    print(psutil.Process().net_connections("all"), psutil.Process().children())
"""
    assert python(program) == "[] []\n"


def test_the_client_alone_imports_no_server_and_names_the_extra():
    program = """
import sys
from clingate import Gate
assert "clingate_server" not in sys.modules
sys.modules["onnxruntime"] = None
try:
    Gate.in_process()
except ImportError as error:
    print(error)
"""
    assert "clingate[server]" in python(program)


def test_a_command_traces_to_the_console_beside_its_output(cli):
    result = cli("decide", RASH, "--json", OTEL_TRACES_EXPORTER="console")
    assert json.loads(result.stdout)["answers"]
    assert "SpanKind.SERVER" in result.stderr
    assert CANARY not in result.stderr
