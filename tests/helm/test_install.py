"""Both modes against a real API server. It has no nodes, so pods are admitted but never run."""

import base64
import json
import os
import re
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import trustme
import yaml

MONITORING = {part: {"enabled": True} for part in ("podMonitor", "dashboard", "alerts")}
EXTRAS = {
    "monitoring": MONITORING,
    "model": {"volume": {"persistentVolumeClaim": {"claimName": "bundles"}}},
    "otlp": {"endpoint": "http://127.0.0.1:4317", "headersSecret": "otlp"},
}
KINDS = "deploy,svc,hpa,pdb,netpol,cm,podmonitors,prometheusrules"


@pytest.fixture(scope="module")
def cluster(tool, free_port, until, tmp_path_factory):
    """Runs helm or kubectl in a namespace that enforces the `restricted` level."""
    etcd, apiserver, _ = map(tool, ("etcd", "kube-apiserver", "kubectl"))
    folder, token = tmp_path_factory.mktemp("cluster"), secrets.token_hex()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, authority = free_port(), trustme.CA(key_type=trustme.KeyType.RSA)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    served = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
    served.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "ca.pem"}
    context = {"cluster": "test", "user": "test", "namespace": "clinic"}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": context}],
        "current-context": "test",
    }
    (folder / "config").write_text(json.dumps(config))
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(folder / "config")}

    def run(*command, stdin=None, check=True):
        result = subprocess.run(
            command, input=json.dumps(stdin), env=env, capture_output=True, text=True
        )
        assert not (check and result.returncode), result.stderr
        return result

    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for program, flags in {
            etcd: f"--listen-client-urls={store} --advertise-client-urls={store} "
            f"--listen-peer-urls={peer} --unsafe-no-fsync",
            apiserver: f"--etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port} "
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none "
            "--tls-cert-file=server.pem --tls-private-key-file=server.pem "
            "--token-auth-file=tokens.csv --service-account-issuer=test "
            "--service-account-key-file=server.pem --service-account-signing-key-file=server.pem "
            "--disable-admission-plugins=ServiceAccount",
        }.items():
            process = subprocess.Popen([program, *flags.split()], cwd=folder, env=env, stderr=log)
            stack.callback(stack.enter_context(process).kill)
        until(lambda: not run("kubectl", "get", "--raw=/readyz", check=False).returncode)
        run("kubectl", "create", "namespace", "clinic")
        run("kubectl", "label", "ns/clinic", "pod-security.kubernetes.io/enforce=restricted")
        for kind in ("PodMonitor", "PrometheusRule"):
            run("kubectl", "create", "-f-", stdin=schemaless(kind))
        run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        yield run


def schemaless(kind):
    """Stands in for one of the Prometheus Operator's definitions."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def admit(cluster, spec):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec}
    return cluster("kubectl", "create", "--dry-run=server", "-f-", stdin=pod, check=False)


def installed(cluster):
    items = json.loads(cluster("kubectl", "get", KINDS, "-o=json").stdout)["items"]
    return {item["kind"]: item for item in items}


def deploy(cluster, chart, values):
    """Install or upgrade, and check that the namespace admits every pod, the test's too."""
    cluster("helm", "upgrade", "--install", "ward", chart, "-f", "-", stdin=values)
    resources = installed(cluster)
    [test] = filter(None, yaml.safe_load_all(cluster("helm", "get", "hooks", "ward").stdout))
    for resource in (resources["Deployment"], test):
        result = admit(cluster, resource["spec"].get("template", resource)["spec"])
        assert result.returncode == 0, result.stderr
    return resources


def test_the_namespace_refuses_a_pod_that_is_not_restricted(cluster, render):
    resources = render("example-agent", clingate={"securityContext": {"runAsNonRoot": False}})
    result = admit(cluster, resources["Deployment"]["spec"]["template"]["spec"])
    assert "violates PodSecurity" in result.stderr


def test_service_mode(cluster, charts):
    def token():
        return cluster("kubectl", "get", "secret/ward-clingate", "-o=jsonpath={.data.token}").stdout

    first = deploy(cluster, charts / "clingate", {})
    assert first["Service"]["spec"]["clusterIP"] == "None"
    made = token()
    service = {"autoscaling": {"enabled": True}, "tls": {"secret": "tls"}}
    values = EXTRAS | {"service": service, "gpu": {"enabled": True}}
    second = deploy(cluster, charts / "clingate", values)
    added = {"HorizontalPodAutoscaler", "PodMonitor", "PrometheusRule", "ConfigMap"}
    assert second.keys() - first.keys() == added
    assert token() == made != ""
    cluster("helm", "uninstall", "ward")
    assert not installed(cluster)


def test_the_manuals_update_and_rollback(cluster, charts, tmp_path):
    root = Path(__file__).parents[2]
    page = (root / "docs/how-to/kubernetes.md").read_text()
    [commands] = re.findall(r"```sh\n(publish\(.*?)```", page, re.S)
    (tmp_path / "helm").symlink_to(charts)
    for version in ("desk-v1", "desk-v2"):
        shutil.copytree(root / "tests/tools/fitting/desk", tmp_path / version)
    (tmp_path / "desk-v2/weights.safetensors").write_bytes(b"\xff other weights")
    cluster("helm", "install", "clingate", charts / "clingate")
    cluster("sh", "-ec", f"cd {tmp_path}\n{commands}")

    resources = installed(cluster)
    pod = resources["Deployment"]["spec"]["template"]["spec"]
    assert "--model=/models" in pod["containers"][0]["args"]
    assert [each["configMap"]["name"] for each in pod["volumes"] if "configMap" in each] == ["desk"]
    # The kubelet never updates a volume that is mounted by subPath.
    assert not any("subPath" in mount for mount in pod["containers"][0]["volumeMounts"])
    stored = base64.b64decode(resources["ConfigMap"]["binaryData"]["weights.safetensors"])
    assert stored == (tmp_path / "desk-v1/weights.safetensors").read_bytes()
    cluster("helm", "uninstall", "clingate")
    cluster("kubectl", "delete", "configmap", "desk")


@pytest.mark.parametrize(("chart", "pods"), [("clingate", 2), ("example-agent", 1)])
def test_the_proxy_is_admitted(cluster, charts, chart, pods):
    values = {"proxy": {"upstream": "http://127.0.0.1:8000/v1"}, "monitoring": MONITORING}
    values["logs"] = {"volume": {"persistentVolumeClaim": {"claimName": "logs"}}}
    values = values if chart == "clingate" else {"clingate": values}
    cluster("helm", "install", "ward", charts / chart, "-f", "-", stdin=values)
    deployments = json.loads(cluster("kubectl", "get", "deploy", "-o=json").stdout)["items"]
    specs = [each["spec"]["template"]["spec"] for each in deployments]
    assert [admit(cluster, spec).stderr for spec in specs] == [""] * pods
    cluster("helm", "uninstall", "ward")


def test_sidecar_mode(cluster, charts):
    assert deploy(cluster, charts / "example-agent", {}).keys() == {"Deployment"}
    values = {"clingate": EXTRAS | {"sidecar": {"socket": True}}}
    second = deploy(cluster, charts / "example-agent", values)
    assert second.keys() == {"Deployment", "PodMonitor", "PrometheusRule", "ConfigMap"}
    assert second["Deployment"]["metadata"]["generation"] == 2
    cluster("helm", "uninstall", "ward")
    assert not installed(cluster)
