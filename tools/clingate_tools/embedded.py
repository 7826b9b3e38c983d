"""Starts a real sidecar as a child process, for measuring or testing one."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, NamedTuple

from clingate import GateError

READY = "clingate is listening on"

# These describe some other deployment. This sidecar is plain and on loopback.
_NOT_INHERITED = (
    "CLINGATE_TLS_",
    "CLINGATE_TOKEN",
    "CLINGATE_DRAIN_",
    "CLINGATE_GRACE",
    "CLINGATE_HTTP",
    "CLINGATE_METRICS",
    "CLINGATE_ESCALATE_",
)


class Sidecar(NamedTuple):
    address: str
    process: "subprocess.Popen[str]"


@contextmanager
def sidecar(
    *flags: str, env: Mapping[str, str] | None = None, log: IO[str] | None = None
) -> Iterator[Sidecar]:
    """Run `clingate serve` with these flags on a free port, until the block or this process ends.

    `env` adds to this process's environment. The child's log goes to `log`, or to our stderr.
    """
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
    if "prometheus" in inherited.get("OTEL_METRICS_EXPORTER", ""):
        del inherited["OTEL_METRICS_EXPORTER"]  # its port is this process's
    # -P keeps the working directory, and any module of the user's in it, off the child's path.
    serve = [sys.executable, "-P", "-m", "clingate_tools", "serve"]
    with subprocess.Popen(
        [*serve, "--listen", "127.0.0.1:0", "--stop-with-stdin", *flags],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        env={**inherited, **(env or {})},
        text=True,
        # Ctrl-C is for this process, which then stops the child.
        start_new_session=True,
    ) as process:
        assert process.stdout
        try:
            ready = re.match(rf"{READY} (.+) \(", process.stdout.readline())
            if not ready:
                raise GateError("The sidecar did not start. Its own message gives the cause.")
            yield Sidecar(ready[1], process)
        finally:
            process.terminate()
