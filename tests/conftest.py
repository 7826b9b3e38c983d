"""A real sidecar for every suite. This file needs only pytest and the client's dependencies."""

import os
import sys

import pytest

# No test reports to a library's makers, or follows the developer's own settings.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
_KEPT = ("CLINGATE_DATA", "CLINGATE_ENCODER", "CLINGATE_TEST_")
for _name in list(os.environ):
    if _name.startswith(("OTEL_", "CLINGATE_")) and not _name.startswith(_KEPT):
        del os.environ[_name]


@pytest.fixture(scope="session")
def address():
    """`clingate serve` on loopback. CLINGATE_TEST_PYTHON names another environment to run it in."""
    from clingate_server.embedded import sidecar

    with sidecar(python=os.environ.get("CLINGATE_TEST_PYTHON", sys.executable)) as started:
        yield started.address


@pytest.fixture
def gate(address):
    from clingate import Gate

    with Gate(address, timeout=30) as client:
        yield client
