"""`clingate serve --workers`."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import psutil
import pytest
from grpc import StatusCode

from clingate import Ask, Gate, NotServedError, TooLargeError
from clingate_server.engine.settings import Settings
from clingate_server.transports.workers.pool import how_many

STATES = [f"For {days} days I have had a cough. It is worse at night." for days in range(40)]


def workers_of(process):
    return [worker for head in psutil.Process(process.pid).children() for worker in head.children()]


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def pooled(serving, tmp_path_factory):
    log = tmp_path_factory.mktemp("workers") / "log"
    with serving(log, "--workers=2", "--threads=2", "--max-facts=5000") as sidecar:
        sidecar.gate = Gate(sidecar.address, timeout=30, on_error="raise")
        with sidecar.gate:
            yield sidecar


def substance(decision):
    return replace(decision, id="", timings=None)


def test_one_connection_reaches_every_worker_and_gets_the_same_answers(pooled, gate):
    with ThreadPoolExecutor(4) as pool:
        found = [*map(substance, pool.map(pooled.gate.decide, STATES))]
    assert found == [substance(gate.decide(state)) for state in STATES]
    # A worker has a thread for each connection that it has been given.
    assert [worker.num_threads() > 1 for worker in workers_of(pooled.process)] == [True, True]
    assert pooled.gate.info().questions == gate.info().questions


def test_a_conversation_keeps_to_the_worker_that_has_it_cached(pooled):
    for state in STATES[:10]:
        turns = [f"A rash. {state}", "It itches.", "No fever."]
        pooled.gate.decide(turns)
        assert pooled.gate.decide(turns[:2]).timings.encode_ms == 0


def test_a_later_turn_keeps_to_its_worker_while_that_has_another_call(pooled, until):
    turns = ["A sore knee since the marathon.", "It is swollen.", "No fever."]
    pooled.gate.decide(turns)
    record = [turns[0], *(f"On day {n} the knee was stiff in the morning." for n in range(2000))]
    idle = {worker: sum(worker.cpu_times()[:2]) for worker in workers_of(pooled.process)}
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(pooled.gate.decide, record)
        until(lambda: any(sum(each.cpu_times()[:2]) > then + 0.02 for each, then in idle.items()))
        assert pooled.gate.decide(turns[:2]).timings.encode_ms == 0
    assert long.result().fact_count == len(record)


def test_a_lone_request_uses_more_than_its_workers_share_of_the_cores(serve):
    sidecar = serve("--workers=2", "--threads=2")
    with Gate(sidecar.address, timeout=30, on_error="raise") as gate:
        gate.decide(["A cough."])
        before = sum(worker.num_threads() for worker in workers_of(sidecar.process))
        gate.decide(["A cough.", *STATES])
        assert sum(worker.num_threads() for worker in workers_of(sidecar.process)) == before + 1


def test_refusals_streams_and_http_pass_through(pooled):
    with pytest.raises(NotServedError):
        pooled.gate.decide("A cough.", "nonesuch")
    with pytest.raises(TooLargeError, match="--max-facts"):
        pooled.gate.decide([f"Day {n}." for n in range(5001)])
    assert all(decision.answers for decision in pooled.gate.decide_many(STATES[:3]))
    asks = pooled.gate._build("", Ask("inclusion", "Age 18 or over"), None, False).asks
    assert pooled.gate._transport.info(30, asks).retrospective
    body = {"state": {"cough": True}, "questions": {"a": {"type": "noul", "instructions": "Ill?"}}}
    reply = httpx.post(f"{pooled.url}/v1/systemone", json=body, trust_env=False, timeout=30)
    assert reply.json()["answers"]["a"]


def test_a_killed_worker_loses_no_call_and_is_replaced(pooled, until):
    victim, other = workers_of(pooled.process)
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(pooled.gate.decide, f"A fall. {state}") for state in STATES * 3]
        calls[10].result()
        victim.kill()
        assert all(call.result().answers for call in calls)
    until(lambda: len({*workers_of(pooled.process)} - {victim}) == 2)
    assert other in workers_of(pooled.process)


@pytest.mark.slow
def test_they_are_counted_drained_and_replaced_as_one(serve, otlp, unseen, until):
    sidecar = serve("--workers=2", "--threads=2", **otlp.env)
    first = until(lambda: len(found := workers_of(sidecar.process)) == 2 and found)
    late = sidecar.stub.Decide.future(unseen(10_000), timeout=0.1)
    assert late.code() is StatusCode.DEADLINE_EXCEEDED
    until(lambda: otlp.spans())

    first[0].parent().kill()
    until(lambda: all(map(ended, first)))
    second = until(lambda: len(found := workers_of(sidecar.process)) == 2 and found)
    for _ in range(10):
        sidecar.stub.Decide(unseen())
    until(lambda: otlp.total("cache.misses") == 30 and otlp.total("decisions") == 10)

    calls = [sidecar.stub.Decide.future(unseen(1000)) for _ in range(8)]
    until(lambda: otlp.total("queue.depth"))
    for process in (sidecar.process, *second):  # as systemd signals a whole group
        os.kill(process.pid, signal.SIGTERM)
    assert [call.result().fact_count for call in calls] == [1000] * 8
    assert sidecar.process.wait() == 0
    until(lambda: all(map(ended, second)))


@pytest.mark.slow
def test_a_bad_bundle_stops_the_start_by_name(cli, tmp_path):
    result = cli("serve", "--listen=127.0.0.1:0", "--workers=2", f"--model={tmp_path}")
    assert (result.returncode, "holds neither" in result.stderr) == (1, True)
    assert "Traceback" not in result.stderr


def test_their_number_follows_the_cores():
    assert [how_many(0, Settings(threads=n)) for n in (1, 2, 3, 4, 8, 64)] == [1, 1, 1, 4, 8, 8]
    assert how_many(0, Settings(threads=8, device="cuda")) == 1
    with pytest.raises(ValueError, match="--workers"):
        how_many(2, Settings(model=("owner/checkpoint:tier",)))
