"""Gates that die, hang and come back; forks, threads and loops. Needs only the client."""

import asyncio
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clingate import AsyncGate, Gate, GateUnavailableError, Reason
from clingate.testing import FakeGate, act


def eventually(condition, seconds=4):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_dead_gate_escalates_and_a_restarted_one_is_found():
    with FakeGate(act()) as first, Gate(first.address) as gate:
        assert gate.decide("x").act
        first.close()
        for _ in range(30):  # long enough for an uncapped backoff to grow
            assert gate.decide("x").reason is Reason.GATE_UNAVAILABLE
            time.sleep(0.05)
        with pytest.raises(GateUnavailableError, match=first.address):
            gate.wait_ready(0.1)
        with FakeGate(act(), address=first.address):
            time.sleep(1.5)  # with no calls meanwhile, as in a quiet service
            assert gate.decide("x").act


def test_callers_stop_waiting_for_a_hung_gate_and_return_when_it_does():
    with FakeGate(act()) as fake, Gate(fake.address, timeout=0.3) as gate:
        fake.delay = 60
        assert {gate.decide("x").reason for _ in range(50)} == {Reason.GATE_UNAVAILABLE}
        assert len(fake.requests) <= 3
        fake.delay = 0
        time.sleep(1)
        assert gate.decide("x", timeout=5).act


def test_a_hung_gate_does_not_hang_decide_many():
    with FakeGate(act()) as fake, Gate(fake.address, timeout=0.3) as gate:
        fake.delay = 60
        reasons = [each.reason for each in gate.decide_many(["x"] * 300)]
        assert reasons == [Reason.GATE_UNAVAILABLE] * 300
        assert len(fake.requests) <= 4


def test_slow_large_requests_do_not_make_a_healthy_gate_look_down():
    def reply(request):
        time.sleep(0.6 if request.state.text == "large" else 0)
        return act()

    with FakeGate(reply) as fake, Gate(fake.address) as gate:
        for pause in (0, 0.4):
            for _ in range(4):
                assert not gate.decide("large", timeout=0.05).act
            time.sleep(pause)
            assert gate.decide("small").act


def test_calls_spread_over_replicas_and_survive_losing_one():
    with FakeGate(act()) as one, FakeGate(act()) as two:  # noqa: SIM117
        with Gate(f"ipv4:{one.address},{two.address}") as gate:
            eventually(lambda: gate.decide("x").act and one.requests and two.requests)
            before = len(one.requests)
            assert all(gate.decide("x").act for _ in range(20))
            assert len(one.requests) - before == 10
            with ThreadPoolExecutor(4) as pool:
                calls = [pool.submit(gate.decide, "x") for _ in range(200)]
                one.close(grace=0.3)
            assert all(call.result().act for call in calls)


def test_a_unix_socket(tmp_path):
    with FakeGate(act(), address=f"unix:{tmp_path}/s") as fake, Gate(fake.address) as gate:
        assert gate.decide("x").act


def test_one_gate_serves_many_threads_and_loops():
    async def burst(gate, name):
        states = [f"{name}-{number}" for number in range(10)]
        decisions = await asyncio.gather(*(gate.decide(s, include_facts=True) for s in states))
        return [decision.facts[0] for decision in decisions] == states

    with FakeGate(act()) as fake, ThreadPoolExecutor(4) as pool:
        gate = AsyncGate(fake.address, timeout=10)
        assert all(pool.map(lambda name: asyncio.run(burst(gate, name)), range(8)))
        asyncio.run(gate.close())


def test_a_cancelled_call_is_cancelled_and_not_escalated():
    async def impatient(address):
        async with AsyncGate(address, timeout=60) as gate:
            await asyncio.wait_for(gate.decide("x"), 0.1)

    with FakeGate(act()) as fake:
        fake.delay = 60
        with pytest.raises(TimeoutError):
            asyncio.run(impatient(fake.address))


def run(script, **env):
    with FakeGate(act()) as fake:
        env = os.environ | env | {"CLINGATE_ADDRESS": fake.address}
        return subprocess.check_output([sys.executable, "-c", script], env=env, timeout=60).split()


def test_a_proxy_in_the_environment_is_not_used():
    with FakeGate() as not_a_proxy:
        proxies = dict.fromkeys(["http_proxy", "grpc_proxy"], f"http://{not_a_proxy.address}")
        script = "from clingate import Gate; print(Gate().decide('x').act)"
        assert run(script, **proxies, no_proxy="", no_grpc_proxy="") == [b"True"]


FORKS = """
import asyncio, os, signal
from clingate import Gate

async def llm(text): return "llm"
gate = Gate(timeout=10)
route = gate.wrap(llm, ask="specialty")
def works(): return gate.decide("x").act and asyncio.run(route("x")) == "yes"
for _ in range(3):
    print(works(), flush=True)
    if not (child := os.fork()):
        signal.alarm(15)
        print(works(), flush=True)
        os._exit(0)
    os.waitpid(child, 0)
"""


def test_a_gate_in_use_survives_a_fork():
    assert run(FORKS) == [b"True"] * 6
