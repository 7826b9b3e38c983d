import os
import queue

import pytest
from grpc import StatusCode

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.engine import Engine
from clingate_server.engine.errors import Overloaded
from clingate_server.engine.limits import Limits
from clingate_server.engine.model import Model

HUGE = 10_000


@pytest.mark.slow
def test_a_full_queue_refuses_at_once_but_serves_what_is_cached(serve, otlp, unseen, until):
    stub = serve("--threads=1", "--max-queue=1", **otlp.env).stub
    cached = unseen()
    stub.Decide(cached)
    holders = [stub.Decide.future(unseen(HUGE)) for _ in range(2)]
    until(lambda: otlp.total("queue.depth") == 1)

    refused = [stub.Decide.future(unseen()) for _ in range(10)]
    assert {call.code() for call in refused} == {StatusCode.RESOURCE_EXHAUSTED}
    assert "--max-queue" in refused[0].details()
    assert stub.Decide(cached).answers
    [bulk] = stub.DecideStream(iter([pb.DecideStreamRequest(request=unseen())]))
    assert bulk.decision.answers, "bulk work waits its turn"
    assert not any(holder.done() for holder in holders)

    assert [holder.result().fact_count for holder in holders] == [HUGE, HUGE]
    assert stub.Decide(unseen()).answers


def test_waiting_requests_share_a_batch_and_get_their_own_results(
    serve, otlp, unseen, until, substance
):
    stub = serve("--threads=1", "--cache-mb=0", **otlp.env).stub
    cases = [unseen(1 + n % 5) for n in range(48)]
    alone = [substance(stub.Decide(case)) for case in cases]
    until(lambda: otlp.total("queue.jobs") == otlp.total("queue.batches") == 48)

    holder = stub.Decide.future(unseen(HUGE))
    until(lambda: otlp.total("queue.batches") > 48)
    calls = [stub.Decide.future(case) for case in cases]
    assert [substance(call.result()) for call in calls] == alone
    holder.cancel()
    until(lambda: otlp.total("queue.jobs") > otlp.total("queue.batches"))


@pytest.mark.slow
def test_a_huge_request_takes_turns_with_small_ones(serve, otlp, unseen, until):
    stub = serve("--threads=1", **otlp.env).stub
    huge = stub.Decide.future(unseen(HUGE))
    until(lambda: otlp.total("queue.batches"))
    for _ in range(10):
        stub.Decide(unseen())
    assert not huge.done()
    assert huge.result().fact_count == HUGE


@pytest.mark.parametrize("ending", ["CANCELLED", "DEADLINE_EXCEEDED"])
def test_work_that_nobody_awaits_is_dropped(serve, otlp, unseen, until, ending):
    stub = serve(**otlp.env).stub
    stub.Info(pb.InfoRequest())
    huge = unseen(HUGE)
    call = stub.Decide.future(huge, timeout=60 if ending == "CANCELLED" else 0.3)
    until(lambda: otlp.total("cache.misses"))
    call.cancel() if ending == "CANCELLED" else call.code()
    [span] = until(otlp.spans)
    # A client's own deadline can reach the server as a cancellation.
    assert span["rpc.status_code"] in (ending, "CANCELLED")
    last = pb.DecideRequest(state={"facts": huge.state.facts[-1:]})
    assert stub.Decide(last).timings.encode_ms > 0


def test_streams_cannot_take_every_worker(serve, unseen, until):
    stub = serve("--max-streams=2").stub
    item = pb.DecideStreamRequest(request=unseen())
    feeds = [queue.Queue() for _ in range(2)]
    held = [stub.DecideStream(iter(feed.get, None)) for feed in feeds]
    for feed, stream in zip(feeds, held, strict=True):
        feed.put(item)
        next(stream)

    assert stub.DecideStream(iter([])).code() is StatusCode.RESOURCE_EXHAUSTED
    assert stub.Decide(unseen()).answers
    held[0].cancel()
    until(lambda: stub.DecideStream(iter([])).code() is StatusCode.OK)
    for feed in feeds:
        feed.put(None)


def test_the_cache_keeps_what_is_recent_within_its_budget(serve, otlp, unseen, until):
    stub = serve("--cache-mb=1", **otlp.env).stub
    stale, used = unseen(), unseen()
    stub.Decide(stale)
    for _ in range(20):
        stub.Decide(used)
        stub.Decide(unseen(50))
    assert stub.Decide(used).timings.encode_ms == 0
    assert stub.Decide(stale).timings.encode_ms > 0
    until(lambda: otlp.total("cache.hits") == 20 * 3)
    assert 0.9 * 2**20 < otlp.total("cache.size") <= 2**20


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_the_affinity(cli):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        result = cli("serve", "--listen=127.0.0.1:0", "--stop-with-stdin")
    finally:
        os.sched_setaffinity(0, allowed)
    assert "threads 1)" in result.stdout


def test_a_slow_reading_needs_a_place_in_the_queue_though_it_is_all_cached(unseen):
    engine = Engine(Model.load(), limits=Limits(), lanes=1, max_queue=0, cache_mb=16)
    few, many = unseen(200), unseen(200)
    for request, count in ((few, 2), (many, 200)):
        options = [pb.Option(name=f"ward {n}") for n in range(count)]
        request.asks.add(ad_hoc=pb.AdHoc(type=pb.QUESTION_TYPE_CHOICE, options=options))
        engine.decide(request)
    with engine.queue.admit(wait=False):
        assert engine.decide(few).answers
        with pytest.raises(Overloaded):
            engine.decide(many)
