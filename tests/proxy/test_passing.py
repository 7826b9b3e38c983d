"""What the proxy passes on, seen as bytes on both of its sides."""

import asyncio
import gzip
import json
import random
import signal
import socket
import ssl
import threading
from contextlib import ExitStack
from http.client import HTTPConnection, IncompleteRead

import aiohttp
import brotli
import httpx
import pytest
import trustme
from aiohttp import web

from clingate.testing import FakeGate, act
from mock_llm import MockLLM

ROUTE = '[[route]]\nsystem_contains = "Route"\nask = "specialty"\n'
KEY = "sk-canary"
ROUTED = {"model": "m", "messages": [{"role": r, "content": "Route"} for r in ("system", "user")]}
CHUNKED = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)


class Wire:
    """An upstream that the test itself plays, one connection at a time."""

    def __init__(self, listener, stack):
        self.listener, self.stack = listener, stack

    def send(self, port, method, path, body=None, headers=()):
        caller = HTTPConnection("127.0.0.1", port, timeout=20)
        self.stack.callback(caller.close)
        sender = threading.Thread(target=caller.request, args=(method, path, body, dict(headers)))
        sender.start()
        upstream = self.stack.enter_context(self.listener.accept()[0])
        upstream.settimeout(20)
        with upstream.makefile("rb") as stream:
            line, *head = iter(lambda: stream.readline().decode().rstrip("\r\n"), "")
            got = dict(each.split(": ", 1) for each in head)
            content = stream.read(int(got.get("Content-Length", 0)))
        sender.join()
        return caller, upstream, (line, got, content)


@pytest.fixture(scope="module")
def behind(start, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener, FakeGate() as fake:
        listener.settimeout(20)
        upstream = f"http://127.0.0.1:{listener.getsockname()[1]}/base/v1"
        folder = tmp_path_factory.mktemp("records")
        with start(upstream, "--address", fake.address, "--record", folder, routes=ROUTE) as proxy:
            yield listener, proxy, folder


@pytest.fixture
def wire(behind):
    with ExitStack() as stack:
        wire = Wire(behind[0], stack)
        _, wire.proxy, wire.folder = behind
        yield wire


BODIES = {
    "escalated": json.dumps(ROUTED, indent=3).encode(),
    "no route": b'{ "model":"m",\t"temperature": 1.0e0, "messages": [], "x": "\\u00e9\xc3\xa9" }',
    "not JSON": b"\xff{",
    "not an object": b"[1]",
    "deep": b"[" * 100_000,
    "wrong types": json.dumps(
        ROUTED | {"input": [{"role": []}], "tool_choice": 3, "n": {}}
    ).encode(),
    "wrong turns": json.dumps({"messages": [*ROUTED["messages"], {"role": {"a": 1}}, 3]}).encode(),
    "large": random.Random(0).randbytes(9 << 20),
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
@pytest.mark.parametrize("status", [200, 307, 429])
def test_both_directions_are_untouched(wire, body, status):
    sent = {"Authorization": f"Bearer {KEY}", "Accept-Encoding": "gzip", "x-odd-CASE": "a,  b"}
    ours = {"X-Clingate-Conversation": "p1", "Connection": "X-Hop", "X-Hop": "1"}
    path = f"/v1/chat/completions?key={KEY}&a=%2f%7E+b"
    caller, upstream, (line, headers, content) = wire.send(
        wire.proxy.port, "POST", path, body, sent | ours
    )
    assert (line, content) == (f"POST /base{path} HTTP/1.1", body)
    assert headers.pop("Host") == f"127.0.0.1:{wire.listener.getsockname()[1]}"
    assert headers == sent | {"Content-Length": str(len(body))}

    reply = gzip.compress(b'{"error" :  "slow down"}')
    theirs = [("Retry-After", "7"), ("x-ratelimit-remaining-tokens", "0"), ("Location", "/v1/x")]
    theirs += [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Content-Encoding", "gzip")]
    theirs += [("Content-Type", "application/json"), ("Server", "llm"), ("Date", "today")]
    theirs += [("Content-Length", str(len(reply)))]
    head = "".join(f"{name}: {value}\r\n" for name, value in theirs)
    upstream.sendall(
        f"HTTP/1.1 {status} Because\r\n{head}Connection: close\r\n\r\n".encode() + reply
    )
    got = caller.getresponse()
    assert (got.status, got.reason, got.getheaders(), got.read()) == (
        status,
        "Because",
        theirs,
        reply,
    )
    assert KEY not in wire.proxy.log()


@pytest.mark.parametrize(
    ("path", "passed"),
    [
        ("/models", "/base/v1/models"),
        ("/v1/files/a%2Fb", "/base/v1/files/a%2Fb"),
        ("http://127.0.0.1:{port}/v1/models", "/base/v1/models"),
    ],
)
def test_every_path_goes_to_the_one_upstream(wire, path, passed):
    path = path.format(port=wire.listener.getsockname()[1])
    caller, upstream, (line, headers, _) = wire.send(wire.proxy.port, "GET", path)
    assert (line, "Content-Length" in headers) == (f"GET {passed} HTTP/1.1", False)
    upstream.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
    assert caller.getresponse().status == 204


def test_a_header_in_utf8_is_untouched(wire):
    with socket.create_connection(("127.0.0.1", wire.proxy.port), 20) as caller:
        title = b"\r\nX-Title: Cl\xc3\xadnica\r\n"
        caller.sendall(b"GET /models HTTP/1.1\r\nHost: localhost" + title + b"\r\n")
        with wire.listener.accept()[0] as upstream:
            assert title in upstream.recv(1000)
            upstream.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close" + title + b"\r\n")
        assert title in caller.recv(1000)


def open_stream(wire):
    body = json.dumps(ROUTED | {"stream": True})
    caller, upstream, _ = wire.send(wire.proxy.port, "POST", "/v1/chat/completions", body)
    upstream.sendall(CHUNKED + b"5\r\nfirst\r\n")
    reply = caller.getresponse()
    assert reply.read(5) == b"first"
    return caller, upstream, reply


def test_a_stream_that_breaks_is_seen_to_break(wire):
    _, upstream, reply = open_stream(wire)
    upstream.close()
    with pytest.raises(IncompleteRead):
        reply.read()


def test_a_caller_who_leaves_ends_the_upstreams_work(wire):
    caller, upstream, reply = open_stream(wire)
    reply.close()
    caller.close()
    assert upstream.recv(1) == b""
    caller, upstream, _ = wire.send(wire.proxy.port, "POST", "/v1/chat/completions", b"{}")
    caller.close()
    assert upstream.recv(1) == b""


def recorded(wire, text):
    lines = (line for log in wire.folder.iterdir() for line in log.read_text().splitlines())
    return [json.loads(line) for line in lines if text in line]


@pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("br", brotli.compress)])
def test_a_compressed_reply_is_recorded(wire, until, coding, compress):
    asked = {"messages": [{"role": "user", "content": f"in {coding}"}]}
    _, upstream, _ = wire.send(wire.proxy.port, "POST", "/v1/chat/completions", json.dumps(asked))
    reply = compress(b'{"choices": [{"message": {"content": "Skin"}, "finish_reason": "stop"}]}')
    head = f"Content-Encoding: {coding}\r\nContent-Length: {len(reply)}\r\nConnection: close"
    upstream.sendall(f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n".encode() + reply)
    assert until(lambda: recorded(wire, f"in {coding}"))[0]["label"] == "Skin"


def test_a_stream_is_recorded_only_if_the_caller_stayed_for_its_last_event(wire, until):
    event = b'data: {"choices": [{"delta": {"content": "Skin"}, "finish_reason": "stop"}]}\r\n\r\n'
    for text, events in (("left early", event), ("left late", event + b"data: [DONE]\r\n\r\n")):
        asked = json.dumps({"messages": [{"role": "user", "content": text}], "stream": True})
        caller, upstream, _ = wire.send(wire.proxy.port, "POST", "/v1/chat/completions", asked)
        upstream.sendall(CHUNKED + b"%x\r\n%s\r\n" % (len(events), events))
        with caller.getresponse() as reply:
            assert reply.read(len(events)) == events
        caller.close()
        assert upstream.recv(1) == b""
    assert until(lambda: recorded(wire, "left late"))[0]["label"] == "Skin"
    assert not recorded(wire, "left early")


def test_a_malformed_request_leaves_no_key_in_the_log(wire):
    with socket.create_connection(("127.0.0.1", wire.proxy.port)) as caller:
        caller.sendall(f"GET / HTTP/1.1\r\nAuthorization : {KEY}\0\r\n\r\n".encode())
        assert b" 400 " in caller.recv(100)
    assert KEY not in wire.proxy.log()


def serving(handle, start, test):
    """Runs `test(session, proxy)` with `handle` as the upstream."""

    async def main():
        runner = web.ServerRunner(web.Server(handle))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        try:
            with start(f"http://127.0.0.1:{runner.addresses[0][1]}") as proxy:
                async with aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(limit=0)
                ) as session:
                    await asyncio.wait_for(test(session, proxy), 60)
        finally:
            await runner.cleanup()

    asyncio.run(main())


def test_five_hundred_streams_are_open_at_once_and_outlast_a_sigterm(start):
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    finish = asyncio.Event()

    async def handle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"first\n")
        await finish.wait()
        await response.write(request.path.encode())
        return response

    async def test(session, proxy):
        streams = await asyncio.gather(*(session.post(f"{proxy.url}/{n}") for n in range(500)))
        assert {await stream.content.readline() for stream in streams} == {b"first\n"}
        proxy.process.terminate()
        await asyncio.sleep(0.2)
        finish.set()
        assert [await stream.text() for stream in streams] == [f"/{n}" for n in range(500)]
        assert await asyncio.to_thread(proxy.process.wait) == 0

    serving(handle, start, test)


def test_a_websocket_passes_through(start):
    async def handle(request):
        theirs = web.WebSocketResponse(protocols=["realtime"])
        await theirs.prepare(request)
        await theirs.send_str(f"{request.headers['Authorization']} {request.path_qs}")
        await theirs.send_bytes((await theirs.receive_bytes())[::-1])
        await theirs.close(code=4000)
        return theirs

    async def test(session, proxy):
        url, headers = f"{proxy.url}/v1/realtime?model=m", {"Authorization": KEY}
        async with session.ws_connect(url, headers=headers, protocols=["a", "realtime"]) as ours:
            assert await ours.receive_str() == f"{KEY} /v1/realtime?model=m"
            await ours.send_bytes(b"abc")
            assert (await ours.receive_bytes(), ours.protocol) == (b"cba", "realtime")
            assert (await ours.receive()).data == 4000

    serving(handle, start, test)


def post(proxy, **options):
    return httpx.post(
        f"{proxy.url}/v1/chat/completions?key={KEY}", json=ROUTED, trust_env=False, **options
    )


def test_an_upstream_that_is_down_is_a_502_that_quotes_no_key(start, closed):
    with start(f"http://{closed}") as proxy:
        reply = post(proxy)
        assert reply.status_code == 502
        assert "no reply from 127.0.0.1" in reply.json()["error"]["message"]
        assert KEY not in reply.text + proxy.log()


def test_callers_need_the_token_which_goes_no_further(start, tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    pem = tmp_path / "proxy.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    flags, env = ("--tls-cert", pem, "--tls-key", pem), {"CLINGATE_PROXY_TOKEN": "secret"}
    with MockLLM() as llm, start(llm.openai_url, *flags, env=env) as proxy:
        for wrong in ({}, {"X-Clingate-Token": b"\xe9"}, {"Authorization": "Bearer secret"}):
            assert post(proxy, headers=wrong, verify=trust).status_code == 401
        assert not llm.requests
        assert post(proxy, headers={"X-Clingate-Token": "secret"}, verify=trust).status_code == 200
        assert "secret" not in str(llm.headers)


def test_without_a_token_another_host_name_is_refused(rig):
    assert post(rig.proxy, headers={"Host": "rebound.example"}).status_code == 403
    assert not rig.llm.requests


def test_sighup_reads_the_routes_again_and_keeps_them_if_they_are_bad(start, until):
    with (
        MockLLM() as llm,
        FakeGate(act("Cardiology")) as fake,
        start(llm.openai_url, "--address", fake.address, routes=f"{ROUTE}shadow = true") as proxy,
    ):
        assert post(proxy).json()["model"] == "m"
        proxy.routes.write_text(ROUTE)
        proxy.process.send_signal(signal.SIGHUP)
        until(lambda: post(proxy).json()["model"] == "clingate")
        proxy.routes.write_text("[[route")
        proxy.process.send_signal(signal.SIGHUP)
        until(lambda: "routes are as they were" in proxy.log())
        assert post(proxy).json()["model"] == "clingate"
