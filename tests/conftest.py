"""A real sidecar for every suite. This file needs only pytest and the client's dependencies."""

import json
import os
import re
import subprocess
import sys
import time

import pytest

# No test reports to a library's makers, or follows the developer's own settings.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
_KEPT = ("CLINGATE_DATA", "CLINGATE_ENCODER", "CLINGATE_TEST_")
for _name in list(os.environ):
    if _name.startswith(("OTEL_", "CLINGATE_")) and not _name.startswith(_KEPT):
        del os.environ[_name]
# However many cores there are, a test's sidecar is one process unless it asks for more.
os.environ["CLINGATE_SERVE_WORKERS"] = "1"


@pytest.fixture(scope="session")
def address():
    """`clingate serve` on loopback. CLINGATE_TEST_PYTHON names another environment to run it in."""
    python = os.environ.get("CLINGATE_TEST_PYTHON", sys.executable)
    serve = [python, "-m", "clingate_tools", "serve", "--listen=127.0.0.1:0", "--stop-with-stdin"]
    # Leaving the block closes the sidecar's stdin, which stops it.
    with subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        ready = re.search(rb"127\.0\.0\.1:\d+", process.stdout.readline())
        assert ready, "the sidecar did not start"
        yield ready[0].decode()


@pytest.fixture
def gate(address):
    from clingate import Gate

    with Gate(address, timeout=30) as client:
        yield client


@pytest.fixture
def cli():
    def cli(*arguments, stdin="", **env):
        command = [sys.executable, "-m", "clingate_tools", *map(str, arguments)]
        env = os.environ | {"COLUMNS": "200"} | env
        return subprocess.run(command, input=stdin, env=env, capture_output=True, text=True)

    return cli


@pytest.fixture
def jsonl(tmp_path):
    def jsonl(*records):
        path = tmp_path / "cases.jsonl"
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return path

    return jsonl


@pytest.fixture(scope="session")
def until():
    """Waits for what another process does in its own time."""

    def until(condition):
        deadline = time.monotonic() + 90
        while not (result := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.02)
        return result

    return until
