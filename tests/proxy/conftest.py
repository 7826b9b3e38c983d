"""`clingate proxy` as a real process, between real clients and servers on loopback."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from clingate.testing import FakeGate, act
from mock_llm import MockLLM

ROUTES = """
[[route]]
system_contains = "Name the specialty"
ask = "specialty"
on_emergency = "Call 911."

[[route]]
model = "router"
header = { x-team = "triage" }
ask = "specialty"
labels = { Cardiology = "heart" }
fields = { reasoning = "By the gate." }

[[route]]
system_contains = "Pick a desk"
ask = { instructions = "Which desk?", options = ["skin", "gut"] }
shadow = true

[[route]]
system_contains = "Audit me"
ask = "specialty"
audit = 1

[[route]]
system_contains = "Emergency: chest pain"
ask = "specialty"
read = "chat"
"""


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    """Runs a proxy for the length of a block. Its `log` is all that it wrote to stderr."""

    @contextmanager
    def start(upstream, *flags, routes=None, env=None):
        folder = tmp_path_factory.mktemp("proxy")
        command = [sys.executable, "-m", "clingate_tools", "proxy", "--listen=127.0.0.1:0"]
        command += ["--upstream", upstream, *map(str, flags)]
        if routes:
            (folder / "routes.toml").write_text(routes)
            command += ["--routes", folder / "routes.toml"]
        log = folder / "stderr"
        with (
            log.open("w") as stderr,
            subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                env=os.environ | (env or {}),
            ) as process,
        ):
            try:
                line = process.stdout.readline()
                url = re.search(r"https?://\S+", line)
                assert url, log.read_text()
                yield SimpleNamespace(
                    url=url[0],
                    port=int(url[0].rpartition(":")[2]),
                    line=line,
                    process=process,
                    log=log.read_text,
                    routes=Path(folder, "routes.toml"),
                )
            finally:
                process.terminate()

    return start


@pytest.fixture(scope="session")
def _shared(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    with FakeGate() as fake, MockLLM() as llm:
        flags = ["--address", fake.address, "--record", folder, "--metrics=127.0.0.1:0"]
        with start(llm.anthropic_url, *flags, routes=ROUTES) as proxy:
            yield SimpleNamespace(proxy=proxy, url=proxy.url, fake=fake, llm=llm, folder=folder)


@pytest.fixture
def rig(_shared):
    """A proxy with ROUTES, whose gate answers Cardiology and whose LLM says "from the LLM"."""
    llm, fake = _shared.llm, _shared.fake
    fake.script(act("Cardiology"))
    llm.reply, llm.status = "from the LLM", 200
    for seen in (llm.requests, llm.headers, llm.paths, fake.requests):
        seen.clear()
    return _shared


@pytest.fixture
def closed():
    """HOST:PORT of a socket of ours that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
