"""The example chart's containers, run as processes."""

import shutil
import signal

import psutil
import pytest

from clingate import Gate, Reason
from clingate_server.bundles import folder as bundle
from clingate_tools.bench.collector import collector


@pytest.fixture
def example(render, free_port):
    def example(**values):
        ports = {"bindAddress": "127.0.0.1", "port": free_port(), "metricsPort": free_port()}
        return render("example-agent", metricsPort=free_port(), clingate=ports | values)

    return example


def test_a_job_of_another_user_gets_a_decision_over_the_socket(example, pod, get, until, stack):
    exports = []
    otlp = {"endpoint": stack.enter_context(collector(lambda *export: exports.append(export)))}
    job = pod(example(sidecar={"socket": True}, otlp=otlp)["Job"])
    job.container("agent")["securityContext"]["runAsUser"] = 1000
    assert not get(job.probe("startupProbe"))
    sidecar = job.run("clingate")
    until(lambda: get(job.probe("startupProbe")))
    [server] = psutil.Process(sidecar.pid).children()
    assert server.uids().effective != 0

    assert job.run("agent").wait() == 0, job.log("agent")
    assert "specialty" in job.log("agent")
    sidecar.terminate()
    assert sidecar.wait() == 0
    assert not server.is_running()
    assert {signal for signal, data in exports if b"k8s.pod.name" in data} == {"traces", "metrics"}


def test_a_killed_gate_comes_back_with_its_own_bundle_in_the_same_container(
    example, pod, get, until
):
    agent = pod(example(model={"volume": {"emptyDir": {}}, "paths": ["ours"]})["Deployment"])
    shipped = bundle.read(bundle.SHIPPED)
    ours = shipped._replace(manifest=shipped.manifest.model_copy(update={"name": "ours"}))
    bundle.write(ours, "", agent.folder / "clingate-models/ours")
    sidecar = agent.run("clingate")
    until(lambda: get(agent.probe("startupProbe")))
    with Gate(agent.container("agent")["env"][0]["value"], timeout=30) as gate:
        assert {question.bundle for question in gate.info().questions} == {"ours", "criteria"}
        [server] = psutil.Process(sidecar.pid).children()
        sidecar.send_signal(signal.SIGHUP)
        until(lambda: "now serves" in agent.log("clingate"))
        assert psutil.Process(sidecar.pid).children() == [server]
        server.kill()
        until(lambda: gate.decide("A cough.").reason is Reason.GATE_UNAVAILABLE)
        until(lambda: gate.decide("A cough.").answers)
    assert sidecar.poll() is None


def test_with_a_bad_bundle_the_agent_runs_and_escalates(example, pod, get, until):
    agent = pod(example(model={"volume": {"emptyDir": {}}})["Deployment"])
    volume = agent.folder / "clingate-models"
    shutil.copy(bundle.SHIPPED / bundle.MANIFEST, volume)
    (volume / bundle.WEIGHTS).write_bytes(b"cut short")
    agent.run("clingate")
    until(lambda: get(agent.probe("startupProbe")))
    agent.run("agent")
    until(lambda: "the LLM's answer GATE_UNAVAILABLE" in agent.log("agent"))
    assert "is not the file that was certified" in agent.log("clingate")
    shutil.copytree(bundle.SHIPPED, volume, dirs_exist_ok=True)
    with Gate(agent.container("agent")["env"][0]["value"], timeout=30) as gate:
        until(lambda: gate.decide("A cough.").answers)
