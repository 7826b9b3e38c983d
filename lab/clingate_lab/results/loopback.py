"""Times what stands in front of an LLM, with servers on loopback ports."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

import numpy as np
import psutil

from clingate_lab.results import instant_llm
from clingate_tools.bench.measure import interleave, milliseconds

# Without these, the frameworks download lists or upload traces.
OFFLINE = {
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
    "LITELLM_MASTER_KEY": "sk-local",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}
_START_SECONDS = 90


class Server:
    """A process on a loopback port, which `command` is given."""

    def __init__(self, stack: ExitStack, command: Callable[[int], list[str]]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port: int = free.getsockname()[1]
        env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        child = subprocess.Popen(command(self.port), env=env | OFFLINE, stdout=subprocess.DEVNULL)
        stack.callback(stack.enter_context(child).kill)
        self.process, deadline = psutil.Process(child.pid), time.monotonic() + _START_SECONDS
        while not self.process.net_connections():
            if child.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command(self.port)[0]} did not start.")
            time.sleep(0.1)


def llm_command(port: int) -> list[str]:
    return [sys.executable, "-m", instant_llm.__name__, str(port)]


def by_turns(steps: Mapping[str, Callable[[], object]], calls: int) -> dict[str, list[float]]:
    """Each step's milliseconds, once it is warm."""
    timers = {name: partial(_timed, step) for name, step in steps.items()}
    interleave(timers, range(10))
    return interleave(timers, range(calls))


def _timed(step: Callable[[], object], _: int) -> float:
    return milliseconds(step)


def beyond(sample: list[float], *others: list[float]) -> float:
    return float(np.median(sample) - sum(map(np.median, others)))
