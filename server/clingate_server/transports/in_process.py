"""The client's transport for `Gate.in_process()`: it calls the engine on the caller's thread."""

import asyncio
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import partial
from typing import Any

import grpc
from opentelemetry import trace
from pydantic import PositiveInt, TypeAdapter, ValidationError

from clingate import GateError, GateUnavailableError, InvalidRequestError
from clingate._rpc.in_process import ADDRESS, ModelSettings
from clingate._rpc.telemetry import Telemetry, trace_metadata
from clingate._rpc.transport import Transport
from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.limits import Limits
from clingate_server.engine.live import CHECK_SECONDS
from clingate_server.engine.settings import Settings
from clingate_server.telemetry.spans import TRACER, Call, record_span
from clingate_server.transports.outcome import Failure, attempt

_SYSTEM = "in_process"
_METHOD = f"{pb.DESCRIPTOR.services_by_name['GateService'].full_name}/Decide"
_LATE = Failure("DEADLINE_EXCEEDED", "It ran out of time. Raise timeout=.")
_LISTS = ("model", "accept_uncertified")
_LIMITS = [field.name for field in fields(Limits)]


class InProcess(Transport):
    def __init__(
        self, given: ModelSettings, telemetry: Telemetry, provider: trace.TracerProvider | None
    ) -> None:
        super().__init__(ADDRESS, telemetry)
        settings, limits = _checked(_with_variables(given))
        try:
            self.live = settings.live(partial(settings.engine, limits, 0, forks=True), limits, 0)
        except (ValueError, OSError) as error:
            raise InvalidRequestError(str(error)) from None
        self._tracer = trace.get_tracer(TRACER, tracer_provider=provider)
        self._next_check = 0.0 if settings.watch else math.inf

    def decide(self, request: pb.DecideRequest, timeout: float) -> pb.DecideResponse:
        with self._pending(timeout) as pending:
            return self._delivered(pending.span, self._serve(request, pending))

    async def adecide(self, request: pb.DecideRequest, timeout: float) -> pb.DecideResponse:
        with self._pending(timeout) as pending:
            outcome: pb.DecideResponse | Failure = _LATE
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    outcome = await asyncio.to_thread(self._serve, request, pending)
            return self._delivered(pending.span, outcome)

    def info(
        self, timeout: float, asks: Sequence[pb.Ask] = (), *, wait: bool = False
    ) -> pb.InfoResponse:
        self._watch()
        with _BETWEEN_FORKS:
            return self.live.describe(asks)

    def close(self) -> None:
        """There is no connection. The model goes when the gate and its wrappers do."""

    def error(self, code: grpc.StatusCode, details: str | None) -> GateError:
        error = super().error(code, details)
        if isinstance(error, GateUnavailableError):
            return GateUnavailableError(f"The gate in this process gave no decision. {details}")
        return error

    def _watch(self) -> None:
        """Calls set off the checks, since a thread that stood watch would not survive a fork."""
        if (now := time.monotonic()) >= self._next_check:
            self._next_check = now + CHECK_SECONDS
            threading.Thread(target=self._check, name="clingate-reload", daemon=True).start()

    def _check(self) -> None:
        with _BETWEEN_FORKS:
            self.live.reload(if_stale=True)

    @contextmanager
    def _pending(self, timeout: float) -> Iterator["_Pending"]:
        self._watch()
        pending = _Pending(self.telemetry.rpc("Decide", _SYSTEM), time.monotonic() + timeout)
        try:
            yield pending
        finally:
            pending.deadline = 0  # after Ctrl-C or a cancellation, the queue must pass it over
            pending.span.end()

    def _serve(self, request: pb.DecideRequest, pending: "_Pending") -> pb.DecideResponse | Failure:
        with _BETWEEN_FORKS, self.live.held() as engine:
            start = time.time_ns()
            # The application's own threads bound the queue, so it is never full.
            outcome = attempt(lambda: engine.decide(request, pending.alive, wait=True))
            if isinstance(outcome, Failure) and outcome.status == "CANCELLED":
                outcome = _LATE if pending.deadline and not pending.alive() else outcome
            if pending.span.is_recording():
                status, decision = (
                    (outcome.status, None) if isinstance(outcome, Failure) else ("OK", outcome)
                )
                parent = trace_metadata(pending.span)
                call = Call(_METHOD, parent, start, time.time_ns(), status, decision, _SYSTEM)
                record_span(self._tracer, call, engine.info)
        return outcome

    def _delivered(
        self, span: trace.Span, outcome: pb.DecideResponse | Failure
    ) -> pb.DecideResponse:
        if isinstance(outcome, Failure):
            raise self.failed(span, grpc.StatusCode[outcome.status], outcome.message)
        self.answered(span, outcome)
        return outcome


class _Pending:
    def __init__(self, span: trace.Span, deadline: float) -> None:
        self.span, self.deadline = span, deadline

    def alive(self) -> bool:
        return time.monotonic() < self.deadline


class _BetweenForks:
    """A fork waits for the calls in hand, so that the child inherits no lock or lane in use."""

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._hold, after_in_parent=self._resume, after_in_child=self._reset
            )

    def __enter__(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            self._calls += 1

    def __exit__(self, *exc_info: object) -> None:
        with self._changed:
            self._calls -= 1
            self._changed.notify_all()

    def _hold(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._calls)

    def _resume(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()

    def _reset(self) -> None:
        self._changed, self._calls, self._forks = threading.Condition(), 0, 0


_BETWEEN_FORKS = _BetweenForks()


def _with_variables(given: Mapping[str, Any]) -> dict[str, Any]:
    """As the command line reads them: a list is split at spaces, and an empty one is not set."""
    found: dict[str, Any] = {}
    for name in ModelSettings.__annotations__:
        if value := os.environ.get(f"CLINGATE_{name.upper()}"):
            found[name] = value.split() if name in _LISTS else value
    for name, value in given.items():
        if value is not None:
            single = name in _LISTS and isinstance(value, str | os.PathLike)
            found[name] = [value] if single else value
    return found


def _checked(values: dict[str, Any]) -> tuple[Settings, Limits]:
    sizes = {name: values.pop(name) for name in _LIMITS if name in values}
    try:
        limits = Limits(**TypeAdapter(dict[str, PositiveInt]).validate_python(sizes))
        return Settings.model_validate(values), limits
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidRequestError(f"in_process: {first['loc'][0]}: {first['msg']}.") from None
