"""`clingate proxy` beside LiteLLM's proxy, in front of an LLM that answers at once."""

import asyncio
import json
import os
import re
import resource
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp

from clingate import Gate
from clingate_lab.markdown import markdown, shown
from clingate_lab.results import instant_llm
from clingate_lab.results.loopback import OFFLINE, Server, beyond, by_turns, llm_command
from clingate_lab.results.run import Parts, Run, hardware
from clingate_tools.bench.measure import paired
from clingate_tools.embedded import sidecar
from clingate_tools.evaluation.report import Cell, Table

_DIRECT, _DECISION, _ASKING, _LITELLM = "direct", "decision", "clingate, asking", "LiteLLM"
_CALLS, _STREAMS = 200, 500
_PATH = "/v1/chat/completions"
_HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer sk-local"}
_MESSAGE = "itchy red patches on both elbows for months now, kinda flaky"
_PROMPT = "Name the specialty that should see this patient. "
_KINDS = {
    "A short call": (_PROMPT, False),
    "A 20 kB prompt": (_PROMPT * 400, False),
    "A stream of 20 chunks": (_PROMPT, True),
}


class _Server(Server):
    def __init__(self, stack: ExitStack, command: Callable[[int], list[str]]) -> None:
        super().__init__(stack, command)
        self._connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", self.port)))

    def call(self, body: bytes) -> None:
        self._connection.request("POST", _PATH, body, _HEADERS)
        reply = self._connection.getresponse()
        if b"Dermatology" not in reply.read() or reply.status != HTTPStatus.OK:
            raise RuntimeError(f"A call ended with status {reply.status}.")

    def reconnect(self) -> None:
        self._connection.close()

    @property
    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    @property
    def megabytes(self) -> str:
        return f"{self.process.memory_info().rss / 1e6:,.0f}"


def measure(run: Run) -> Parts:
    if not (litellm := os.environ.get("LITELLM")):
        raise SystemExit("Install 'litellm[proxy]' on its own, and set LITELLM to its command.")
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limit[0], 8 * _STREAMS), limit[1]))
    with ExitStack() as stack:
        gate = stack.enter_context(Gate(stack.enter_context(sidecar()).address))
        servers = _servers(stack, gate.address, litellm)
        table: Table = {}
        for kind, (prompt, stream) in _KINDS.items():
            table[f"{kind}: ms added"] = _added(servers, gate, prompt, stream, run.sample or _CALLS)
        del servers[_DIRECT]
        for name, server in servers.items():
            for row, cell in _costs(server, run.sample or _CALLS).items():
                table.setdefault(row, {})[name] = cell
    told = subprocess.check_output([litellm, "--version"], env=OFFLINE, text=True)
    return {
        "figures": markdown("", table),
        "calls": str(run.sample or _CALLS),
        "version": re.findall(r"\d+\.\d+\.\d+", told)[-1],
        "machine": hardware(),
    }


def _servers(stack: ExitStack, gate: str, litellm: str) -> dict[str, _Server]:
    folder = Path(stack.enter_context(TemporaryDirectory()))
    llm = _Server(stack, llm_command)
    upstream = f"http://127.0.0.1:{llm.port}/v1"
    (other := folder / "other.toml").write_text(
        '[[route]]\nsystem_contains = "Bill"\nask = "intent"'
    )
    (ours := folder / "ours.toml").write_text(
        '[[route]]\nmodel = "m"\nask = "intent"\nshadow = true'
    )
    model = {"model": "openai/m", "api_base": upstream, "api_key": "sk-local"}
    settings = {"model_list": [{"model_name": "m", "litellm_params": model}]}
    (config := folder / "litellm.yaml").write_text(json.dumps(settings))

    def clingate(*flags: str) -> _Server:
        proxy = [sys.executable, "-m", "clingate_tools", "proxy", f"--upstream={upstream}"]
        proxy += [f"--address={gate}", *flags]
        return _Server(stack, lambda port: [*proxy, f"--listen=127.0.0.1:{port}"])

    theirs = [litellm, f"--config={config}", "--host=127.0.0.1"]
    return {
        _DIRECT: llm,
        "clingate": clingate(f"--routes={other}"),
        "clingate, recording": clingate(f"--routes={other}", f"--record={folder}/calls"),
        _ASKING: clingate(f"--routes={ours}"),
        _LITELLM: _Server(stack, lambda port: [*theirs, f"--port={port}"]),
    }


def _request(prompt: str, message: str, stream: bool) -> dict[str, Any]:
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": message}]
    return {"model": "m", "messages": messages, "stream": stream}


def _added(
    servers: dict[str, _Server], gate: Gate, prompt: str, stream: bool, calls: int
) -> dict[str, Cell]:
    request = _request(prompt, _MESSAGE, stream)
    body = json.dumps(request).encode()
    decide = partial(gate.decide, request["messages"], ask="intent")
    steps = {name: partial(server.call, body) for name, server in servers.items()}
    for server in servers.values():
        server.reconnect()
    times = by_turns(steps | {_DECISION: decide}, calls)
    direct, decision = times.pop(_DIRECT), times.pop(_DECISION)
    return {
        name: shown(paired(beyond, sample, direct, *[decision] * (name == _ASKING)), ".2f")
        for name, sample in times.items()
    }


def _costs(server: _Server, calls: int) -> dict[str, str]:
    body = json.dumps(_request(_PROMPT, _MESSAGE, False)).encode()
    server.reconnect()
    before = server.cpu_seconds
    for _ in range(2 * calls):
        server.call(body)
    return {
        "CPU for a short call, ms": f"{(server.cpu_seconds - before) * 1e3 / (2 * calls):.1f}",
        "Memory, MB": server.megabytes,
        **asyncio.run(_held(server)),
    }


async def _held(server: _Server) -> dict[str, str]:
    """A stream counts as open once its first chunk has come through."""
    url, request = f"http://127.0.0.1:{server.port}{_PATH}", _request("", instant_llm.HOLD, True)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(30)
    ) as session:

        async def opened() -> aiohttp.ClientResponse | None:
            reply = await session.post(url, json=request, headers=_HEADERS)
            return reply if b"Dermatology" in await reply.content.readline() else None

        replies = await asyncio.gather(*(opened() for _ in range(_STREAMS)), return_exceptions=True)
        count = sum(isinstance(reply, aiohttp.ClientResponse) for reply in replies)
        return {
            f"Streams held open, of {_STREAMS}": str(count),
            "Memory then, MB": server.megabytes,
        }
