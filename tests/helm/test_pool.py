"""Service mode's replicas as processes on 127.0.0.x, behind a name server of the test's own."""

import base64
import socket
import socketserver
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from clingate import AccessDeniedError, Gate
from clingate_tools.scrape import Scrape

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs all of 127.0.0.0/8")
NAME = "ward-clingate.clinic.svc"


@pytest.fixture
def dns(stack):
    """Answers every A query with `dns.ready`, as a headless Service does with its ready pods."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            query, link = self.request
            question = query[12 : query.index(0, 12) + 5]
            hosts = list(server.ready) if question.endswith(b"\0\1\0\1") else []
            header = query[:2] + struct.pack("!5H", 0x8580, 1, len(hosts), 0, 0)
            record = struct.pack("!3HIH", 0xC00C, 1, 1, 0, 4)
            answers = b"".join(record + socket.inet_aton(host) for host in hosts)
            link.sendto(header + question + answers, self.client_address)

    server = stack.enter_context(socketserver.UDPServer(("127.0.0.1", 0), Handler))
    server.ready = []
    server.target = f"dns://127.0.0.1:{server.server_address[1]}/{NAME}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    stack.callback(server.shutdown)
    return server


def test_load_spreads_to_new_replicas_and_a_rolling_restart_loses_no_call(
    render, pod, dns, get, until, free_port
):
    ports = {"port": free_port(), "metricsPort": free_port()}
    service = {"tokenSecret": "token", "maxConnectionAge": 1, "drainDelay": 3}
    secrets = {"token": {"token": base64.b64encode(b"sesame")}}
    decisions, replicas, stop = [], {}, threading.Event()

    def start(*hosts):
        probes = []
        for host in hosts:
            resources = render("clingate", bindAddress=host, service=service, **ports)
            replica = pod(resources["Deployment"], secrets)
            replicas[host] = replica.run("clingate")
            probes += [
                replica.probe(f"{k}Probe", host) for k in ("startup", "readiness", "liveness")
            ]
        until(lambda: all(map(get, probes)))
        dns.ready += hosts

    def count(host):
        return Scrape.of(f"{host}:{ports['metricsPort']}").summary().decisions.count

    def call():
        while not stop.wait(0.02):
            decisions.append(gate.decide(f"A cough for {len(decisions)} days."))

    start("127.0.0.2")
    address = f"{dns.target}:{ports['port']}"
    with Gate(address) as stranger, pytest.raises(AccessDeniedError):
        stranger.decide("A cough.")
    with Gate(address, token="sesame", timeout=30) as gate, ThreadPoolExecutor() as pool:
        callers = [pool.submit(call) for _ in range(3)]
        try:
            start("127.0.0.3")
            until(lambda: count("127.0.0.3"))
            before = {host: count(host) for host in dns.ready}
            until(lambda: count("127.0.0.2") > before["127.0.0.2"] + 100)
            assert 50 < count("127.0.0.3") - before["127.0.0.3"] < 200

            # Both old replicas go at once, which is harder on callers than one at a time.
            start("127.0.0.4", "127.0.0.5")
            for host in before:
                dns.ready.remove(host)
                replicas[host].terminate()
            assert [replicas[host].wait() for host in before] == [0, 0]
            until(lambda: all(count(host) > 20 for host in dns.ready))
        finally:
            stop.set()
    for replica in replicas.values():
        replica.kill()
    assert [caller.exception() for caller in callers] == [None] * 3
    assert [decision.reason for decision in decisions if not decision.answers] == []


@pytest.mark.parametrize("mutual", [False, True])
def test_helm_test_gets_a_decision_over_tls(render, pod, dns, get, until, free_port, mutual):
    port, authority = free_port(), trustme.CA()
    issued = authority.issue_cert(NAME)
    pems = {
        "ca.crt": authority.cert_pem,
        "tls.crt": issued.cert_chain_pems[0],
        "tls.key": issued.private_key_pem,
    }
    service = {"tls": {"secret": "tls", "mutual": mutual}, "drainDelay": 0}
    resources = render(
        "clingate", bindAddress="127.0.0.1", port=port, metricsPort=free_port(), service=service
    )
    assert ("Secret" in resources) != mutual
    secrets = {
        "tls": {key: base64.b64encode(pem.bytes()) for key, pem in pems.items()},
        "ward-clingate": resources.get("Secret", {}).get("data"),
    }
    replica, test = pod(resources["Deployment"], secrets), pod(resources["Pod"], secrets)
    assert test.container("decide")["env"][0]["value"] == f"{NAME}:{port}"
    replica.run("clingate")
    until(lambda: get(replica.probe("startupProbe")))
    dns.ready.append("127.0.0.1")
    address = {"CLINGATE_ADDRESS": f"{dns.target}:{port}"}
    assert test.run("decide", **address).wait() == 0, test.log("decide")
    assert "specialty" in test.log("decide")
    anonymous = {
        "CLINGATE_TOKEN": "",
        "CLINGATE_TLS_CLIENT_CERT": "",
        "CLINGATE_TLS_CLIENT_KEY": "",
    }
    assert test.run("decide", **address, **anonymous).wait() == 1
