"""The proxy's container, run as a process in both modes."""

import base64
import ssl

import httpx
import pytest
import trustme

from clingate.testing import FakeGate, act
from mock_llm import MockLLM

FILES = {
    "routes": '[[route]]\nmodel = "router"\nask = "specialty"\n',
    "redact": 'def redact(text):\n    return text.replace("Ann", "<name>")\n',
}
LOGS = {"volume": {"emptyDir": {}}}


@pytest.fixture
def values(stack, free_port):
    llm = stack.enter_context(MockLLM())
    ports = {"port": free_port(), "metricsPort": free_port()}
    proxy = {"upstream": llm.openai_url, **ports, **FILES}
    return {"bindAddress": "127.0.0.1", "proxy": proxy, "logs": LOGS}


@pytest.fixture
def run(get, until):
    def run(pod, resources, **env):
        for name, text in resources["proxy ConfigMap"]["data"].items():
            (pod.folder / "clingate-proxy" / name).write_text(text)
        process = pod.run("clingate-proxy", **env)
        probe = pod.container("clingate-proxy")["startupProbe"]["httpGet"]
        until(lambda: process.poll() or get("http://127.0.0.1:{port}{path}".format(**probe)))
        assert process.poll() is None, pod.log("clingate-proxy")
        return process

    return run


def ask(url, model, **options):
    body = {"model": model, "messages": [{"role": "user", "content": "Ann has a rash."}]}
    return httpx.post(f"{url}/chat/completions", json=body, trust_env=False, **options)


def test_a_sidecar_gates_the_agents_calls_and_logs_them_redacted(render, values, pod, run):
    with FakeGate(act("Dermatology")) as fake:
        values["port"] = int(fake.address.rpartition(":")[2])
        resources = render("example-agent", clingate=values)
        agent = pod(resources["Deployment"])
        proxy = run(agent, resources)
        env = {each["name"]: each["value"] for each in agent.container("agent")["env"]}
        assert ask(env["OPENAI_BASE_URL"], "router").json()["model"] == "clingate"
        assert ask(env["OPENAI_BASE_URL"], "writer").json()["model"] == "writer"
    proxy.terminate()
    assert proxy.wait() == 0
    [log] = (agent.folder / "clingate-logs/proxy").iterdir()
    assert "<name> has a rash." in log.read_text()
    assert agent.container("agent")["volumeMounts"][0]["name"] == "clingate-logs"
    assert "clingate-logs" not in str(agent.container("clingate"))


@pytest.mark.parametrize("mutual", [False, True])
def test_a_service_needs_the_gates_credentials_and_works_without_the_gate(
    render, values, pod, run, tmp_path, mutual
):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    issued = authority.issue_cert("127.0.0.1")
    pems = {"tls.crt": issued.cert_chain_pems[0], "tls.key": issued.private_key_pem}
    pems["ca.crt"] = authority.cert_pem
    secrets = {"tls": {name: base64.b64encode(pem.bytes()) for name, pem in pems.items()}}
    secrets["token"] = {"token": base64.b64encode(b"sesame")}
    service = {"tokenSecret": "token", "tls": {"secret": "tls", "mutual": mutual}}
    resources = render("clingate", service=service, **values)
    replica = pod(resources["proxy Deployment"], secrets)
    run(replica, resources, CLINGATE_ADDRESS=f"unix:{tmp_path}/no-gate")

    url = f"https://127.0.0.1:{resources['proxy Service']['spec']['ports'][0]['port']}"
    if mutual:
        with pytest.raises(httpx.TransportError):
            ask(url, "router", verify=trust)
        issued.configure_cert(trust)
    else:
        assert ask(url, "router", verify=trust).status_code == 401
    headers = {} if mutual else {"X-Clingate-Token": "sesame"}
    assert ask(url, "router", verify=trust, headers=headers).json()["model"] == "router"


def test_the_proxy_and_the_gate_each_select_their_own_pods(render, values):
    monitoring = {"podMonitor": {"enabled": True}, "labels": {"team": "ward"}}
    resources = render("clingate", monitoring=monitoring, **values)
    labels = {
        who: resources[f"{who}Deployment"]["spec"]["template"]["metadata"]["labels"].items()
        for who in ("", "proxy ")
    }
    for who in labels:
        for selector in (
            resources[f"{who}Service"]["spec"]["selector"],
            resources[f"{who}PodDisruptionBudget"]["spec"]["selector"]["matchLabels"],
            resources[f"{who}NetworkPolicy"]["spec"]["podSelector"]["matchLabels"],
            resources[f"{who}PodMonitor"]["spec"]["selector"]["matchLabels"],
        ):
            assert [each for each in labels if selector.items() <= labels[each]] == [who]
    assert resources["proxy PodMonitor"]["metadata"]["labels"]["team"] == "ward"
    allowed = resources["NetworkPolicy"]["spec"]["ingress"][0]["from"]
    assert {"podSelector": resources["proxy Deployment"]["spec"]["selector"]} in allowed


def test_new_routes_replace_the_proxys_pods(render, values):
    before = render("clingate", **values)
    values["proxy"]["routes"] += "shadow = true"
    after = render("clingate", **values)
    assert before["proxy Deployment"] != after["proxy Deployment"]
    assert before["Deployment"] == after["Deployment"]
