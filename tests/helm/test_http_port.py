import base64

import httpx
import pytest

ASK = {"state": "A dry cough.", "questions": {"route": {"x_question": "specialty"}}}


def gate_of(resources):
    return resources["Deployment"]["spec"]["template"]["spec"]


def test_the_port_is_closed_unless_asked_for(render):
    resources = render("clingate")
    assert "--http" not in str(gate_of(resources))
    assert len(resources["Service"]["spec"]["ports"]) == 1
    with pytest.raises(ValueError, match="httpPort"):
        render("clingate", httpPort=80)


def test_a_sidecar_keeps_it_on_loopback(render):
    (gate,) = gate_of(render("example-agent", clingate={"httpPort": 8080}))["initContainers"]
    assert "--http=127.0.0.1:8080" in gate["args"]
    assert 8080 not in [port["containerPort"] for port in gate["ports"]]


def test_a_pool_guards_it_as_it_does_grpc(render, pod, free_port, until, get):
    ports = {name: free_port() for name in ("port", "httpPort", "metricsPort")}
    resources = render("clingate", bindAddress="127.0.0.1", service={"drainDelay": 0}, **ports)
    callers, scrapers = resources["NetworkPolicy"]["spec"]["ingress"]
    assert callers["ports"] == [{"port": ports["port"]}, {"port": ports["httpPort"]}]
    assert scrapers["ports"] == [{"port": ports["metricsPort"]}]
    exposed = resources["Service"]["spec"]["ports"][1]
    (container,) = gate_of(resources)["containers"]
    assert {"name": exposed["targetPort"], "containerPort": exposed["port"]} in container["ports"]

    secret = resources["Secret"]
    gate = pod(resources["Deployment"], {secret["metadata"]["name"]: secret["data"]})
    gate.run("clingate")
    until(lambda: get(gate.probe("readinessProbe")))
    token = base64.b64decode(secret["data"]["token"]).decode()
    with httpx.Client(base_url=f"http://127.0.0.1:{exposed['port']}", trust_env=False) as client:
        assert client.post("/v1/systemone", json=ASK).status_code == 401
        client.headers["authorization"] = f"Bearer {token}"
        assert client.post("/v1/systemone", json=ASK).json()["answers"]["route"]["choice"]
