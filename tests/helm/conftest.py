"""Renders the charts, and runs a rendered container as a process, as a kubelet would."""

import base64
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from clingate_server.bundles.download import fetch_encoder

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def tool():
    def tool(name):
        return shutil.which(name) or pytest.skip(
            f"{name} is not on PATH: see docs/how-to/kubernetes.md"
        )

    return tool


@pytest.fixture(scope="session")
def charts(tool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("charts") / "helm"
    shutil.copytree(ROOT / "helm", folder, ignore=shutil.ignore_patterns("charts", "Chart.lock"))
    build = [tool("helm"), "dependency", "build", "--skip-refresh", folder / "example-agent"]
    subprocess.run(build, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def render(charts):
    """A chart's resources by kind, as release `ward` in namespace `clinic`.

    The proxy's are "proxy KIND".
    """

    def render(chart, **values):
        command = ["helm", "template", "ward", charts / chart, "-n", "clinic", "-f", "-"]
        result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
        if result.returncode:
            raise ValueError(result.stderr)
        return {
            "proxy " * each["metadata"]["name"].endswith("-proxy") + each["kind"]: each
            for each in filter(None, yaml.safe_load_all(result.stdout))
        }

    return render


@pytest.fixture(scope="session")
def free_port():
    def free_port():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return free_port


@pytest.fixture(scope="session")
def get():
    """The body at a URL, or None."""

    def get(url):
        try:
            with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
                return response.read().decode()
        except OSError:
            return None

    return get


@pytest.fixture(scope="session")
def node():
    """A folder that every user can read, with the encoder in it as the image has it."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        fetch_encoder(Path(name, "encoder"))
        yield Path(name)


class Pod:
    serials = itertools.count()

    def __init__(self, spec, secrets, node, stack):
        self.spec, self._secrets, self._node, self._stack = spec, secrets, node, stack
        self.folder = node / str(next(self.serials))
        for volume in spec.get("volumes", ()):
            folder = self.folder / volume["name"]
            folder.mkdir(parents=True)
            if "emptyDir" in volume:
                folder.chmod(0o777)
            elif "secret" in volume:
                for key, data in secrets[volume["secret"]["secretName"]].items():
                    (folder / key).write_bytes(base64.b64decode(data))
        self.folder.mkdir(exist_ok=True)

    def container(self, name):
        containers = self.spec.get("initContainers", []) + self.spec["containers"]
        return next(each for each in containers if each["name"] == name)

    def run(self, name, **overrides):
        """Start a container. Its mount paths stand for this pod's folders."""
        container = self.container(name)
        mounts = {
            m["mountPath"]: self.folder / m["name"] for m in container.get("volumeMounts") or ()
        }
        env = {
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "CLINGATE_ENCODER": str(self._node / "encoder"),
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "HF_HUB_OFFLINE": "1",
            "ORT_DISABLE_TELEMETRY": "1",
            **dict.fromkeys(("HOME", "TMPDIR"), str(mounts.pop("/tmp", "/nonexistent"))),
        }

        def expand(text):
            for path, folder in mounts.items():
                text = text.replace(path, str(folder))
            return re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], text)

        for each in container["env"]:
            env[each["name"]] = expand(each["value"]) if "value" in each else self._value(each)
        command = [*container.get("command", ["clingate"]), *container.get("args", ())]
        log = self._stack.enter_context((self.folder / f"{name}.log").open("w"))
        process = subprocess.Popen(
            [*self._as_user(container), *map(expand, command)],
            env=env | overrides,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def probe(self, kind, host="127.0.0.1"):
        """The URL of one of the gate's probes."""
        return "http://{host}:{port}{path}".format(
            host=host, **self.container("clingate")[kind]["httpGet"]
        )

    def _value(self, variable):
        if key := variable["valueFrom"].get("secretKeyRef"):
            return base64.b64decode(self._secrets[key["name"]][key["key"]]).decode()
        return f"pod-{self.folder.name}"

    def _as_user(self, container):
        if os.geteuid():
            return []
        user = container["securityContext"]["runAsUser"]
        # It may read anything, as the interpreter can be in root's home, but writes as that user.
        reads = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *reads]


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def pod(node, stack):
    """Makes a `Pod` of a workload or a pod, given the data of its Secrets by name."""

    def pod(resource, secrets=None):
        spec = resource["spec"].get("template", resource)["spec"]
        return Pod(spec, secrets, node, stack)

    return pod
