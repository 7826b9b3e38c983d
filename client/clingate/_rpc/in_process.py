"""Finds the server's package for a gate in this process. Nothing else here needs it."""

import importlib
import os
from collections.abc import Sequence
from typing import TypedDict

from opentelemetry.trace import TracerProvider

from clingate._rpc.telemetry import Telemetry
from clingate._rpc.transport import Transport

ADDRESS = "in-process"


class ModelSettings(TypedDict, total=False):
    """The flags of `clingate serve` with these names. Each defaults to its CLINGATE_* variable."""

    model: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
    encoder: str | os.PathLike[str]
    device: str
    accept_uncertified: str | Sequence[str]
    escalate_on_bad_model: bool
    watch: bool
    threads: int
    cache_mb: int
    max_request_bytes: int
    max_facts: int
    max_fact_tokens: int
    max_tokens: int
    max_questions: int


def load(
    settings: ModelSettings, telemetry: Telemetry, tracer_provider: TracerProvider | None
) -> Transport:
    try:
        server = importlib.import_module("clingate_server.transports.in_process")
        transport: Transport = server.InProcess(settings, telemetry, tracer_provider)
    except ModuleNotFoundError as error:
        extra = "torch" if error.name in ("torch", "transformers") else "server"
        raise ModuleNotFoundError(
            f"A gate in this process needs the `{extra}` extra ({error.name} is not installed). "
            f"Install clingate[{extra}], or connect to a sidecar with Gate(address).",
            name=error.name,
        ) from None
    return transport
