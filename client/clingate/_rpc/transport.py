"""The calls to the gate, traced and guarded by the breaker. Failures leave as GateErrors."""

import asyncio
import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from opentelemetry.trace import Span

from clingate._errors import GateError, GateUnavailableError, TooLargeError, from_status
from clingate._rpc.connection import Connection, Link
from clingate._rpc.telemetry import Telemetry, decision_attributes, mark_failed, trace_metadata
from clingate.v1 import gate_pb2 as pb

_CODES = {code.value[0]: code for code in grpc.StatusCode}
# A stopping server cancels the calls that it had received but not yet begun.
_CUT_OFF = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_RETRIES = 2
NO_RETRY: tuple[str, Any] = ("grpc-retry-pushback-ms", "-1")


def stand_in(error: GateError) -> pb.DecideResponse:
    """The decision that escalates in place of one that the gate did not give."""
    large = isinstance(error, TooLargeError)
    reason = pb.REASON_TOO_LARGE if large else pb.REASON_GATE_UNAVAILABLE
    return pb.DecideResponse(verdict=pb.VERDICT_ESCALATE, reason=reason)


class Transport(ABC):
    """gRPC, or the server's own for a gate in this process."""

    def __init__(self, address: str, telemetry: Telemetry) -> None:
        self.address, self.telemetry = address, telemetry

    @abstractmethod
    def decide(self, request: pb.DecideRequest, timeout: float) -> pb.DecideResponse: ...

    @abstractmethod
    async def adecide(self, request: pb.DecideRequest, timeout: float) -> pb.DecideResponse: ...

    @abstractmethod
    def info(
        self, timeout: float, asks: Sequence[pb.Ask] = (), *, wait: bool = False
    ) -> pb.InfoResponse: ...

    @abstractmethod
    def close(self) -> None: ...

    def decide_batch(
        self, requests: Sequence[pb.DecideRequest], timeout: float
    ) -> Generator[pb.DecideResponse | GateError]:
        """One outcome for each request, in order."""
        for request in requests:
            try:
                yield self.decide(request, timeout)
            except GateError as error:
                yield error

    def error(self, code: grpc.StatusCode, details: str | None) -> GateError:
        return from_status(code, details or "", self.address)

    def count_fallback(self, error: GateError) -> dict[str, str | float]:
        """Counts an error that is not the caller's mistake, and returns its attributes."""
        if not isinstance(error, GateUnavailableError | TooLargeError):
            return {}
        attributes = decision_attributes(stand_in(error))
        self.telemetry.fallbacks.add(1, {"clingate.reason": attributes["clingate.reason"]})
        return attributes

    def answered(self, span: Span, response: pb.DecideResponse) -> None:
        if span.is_recording():
            span.set_attributes(decision_attributes(response) | {"rpc.status_code": "OK"})

    def failed(self, span: Span, code: grpc.StatusCode, details: str | None) -> GateError:
        error = self.error(code, details)
        span.set_attributes(self.count_fallback(error) | {"rpc.status_code": code.name})
        mark_failed(span, code.name)
        return error


class GrpcTransport(Transport):
    def __init__(self, connection: Connection, telemetry: Telemetry) -> None:
        super().__init__(connection.address, telemetry)
        self.connection = connection

    def decide(self, request: pb.DecideRequest, timeout: float) -> pb.DecideResponse:
        with _Rpc(self, timeout) as rpc:
            while True:
                try:
                    return rpc.answered(rpc.link.stub.Decide(request, rpc.timeout, rpc.metadata))
                except grpc.RpcError as error:
                    rpc.retry_or_raise(error)

    async def adecide(self, request: pb.DecideRequest, timeout: float) -> pb.DecideResponse:
        # A grpc.aio channel belongs to one event loop. A future on the shared channel suits any.
        with _Rpc(self, timeout) as rpc:
            while True:
                call = rpc.link.stub.Decide.future(request, rpc.timeout, rpc.metadata)
                await _finished(call)
                try:
                    return rpc.answered(call.result())
                except grpc.RpcError as error:
                    rpc.retry_or_raise(error)

    def decide_batch(
        self, requests: Sequence[pb.DecideRequest], timeout: float
    ) -> Generator[pb.DecideResponse | GateError]:
        """One outcome for each request, in order, whatever happens to the stream."""
        done = 0
        if requests and not self.connection.link.breaker.open:
            with contextlib.suppress(grpc.RpcError, TimeoutError):
                for outcome in self._stream(requests, timeout):
                    done += 1
                    yield outcome
        # One oversized message ends a stream. Sent singly, the rest each get their own status.
        yield from super().decide_batch(requests[done:], timeout)

    def info(
        self, timeout: float, asks: Sequence[pb.Ask] = (), *, wait: bool = False
    ) -> pb.InfoResponse:
        link, metadata = self.connection.link, self.connection.metadata
        try:
            info = link.stub.Info(pb.InfoRequest(asks=asks), timeout, metadata, wait_for_ready=wait)
        except grpc.RpcError as error:
            raise self.error(error.code(), error.details()) from None
        if wait:
            link.breaker.answered()
        return info

    def close(self) -> None:
        self.connection.close()

    def _stream(
        self, requests: Sequence[pb.DecideRequest], timeout: float
    ) -> Generator[pb.DecideResponse | GateError]:
        span = self.telemetry.rpc("DecideStream")
        items = (pb.DecideStreamRequest(request=request) for request in requests)
        metadata = self.connection.metadata + trace_metadata(span)
        call = self.connection.link.stub.DecideStream(items, metadata=metadata)
        # gRPC has no deadline for a single reply, so another thread does the waiting.
        reader = ThreadPoolExecutor(1, "clingate-stream")
        try:
            while reply := reader.submit(next, call, None).result(timeout):
                if reply.HasField("decision"):
                    yield reply.decision
                else:
                    code = _CODES.get(reply.error.code, grpc.StatusCode.UNKNOWN)
                    error = self.error(code, reply.error.message)
                    self.count_fallback(error)
                    yield error
        except (grpc.RpcError, TimeoutError) as failure:
            mark_failed(span, type(failure).__name__)
            raise
        finally:
            call.cancel()
            reader.shutdown(wait=False)
            span.end()


class _Rpc:
    """Everything around one Decide call that does not depend on how it is awaited."""

    __slots__ = ("_deadline", "_retries", "_span", "_transport", "link", "metadata", "timeout")

    def __init__(self, transport: GrpcTransport, timeout: float) -> None:
        self.timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._retries = _RETRIES
        self._transport = transport
        self._span: Span = transport.telemetry.rpc("Decide")
        self.link: Link = transport.connection.link
        self.metadata = transport.connection.metadata + trace_metadata(self._span)

    def __enter__(self) -> "_Rpc":
        if self.link.breaker.open:
            raise self._failed(grpc.StatusCode.UNAVAILABLE, "it has stopped answering")
        return self

    def answered(self, response: pb.DecideResponse) -> pb.DecideResponse:
        self.link.breaker.answered()
        self._transport.answered(self._span, response)
        return response

    def retry_or_raise(self, error: grpc.RpcError) -> None:
        """Deciding changes nothing, so a call cut off by a restart may go to another replica."""
        self.timeout = self._deadline - time.monotonic()
        declined = any(
            (each.key, each.value) == NO_RETRY for each in error.trailing_metadata() or ()
        )
        if error.code() not in _CUT_OFF or declined or not self._retries or self.timeout <= 0:
            raise error
        self._retries -= 1

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, grpc.RpcError):
            if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
                self.link.breaker.timed_out()
            raise self._failed(error.code(), error.details()) from None
        self._span.end()

    def _failed(self, code: grpc.StatusCode, details: str | None) -> GateError:
        error = self._transport.failed(self._span, code, details)
        self._span.end()
        return error


async def _finished(call: "grpc.Future[Any]") -> None:
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(done.set)

    call.add_done_callback(wake)
    try:
        await done.wait()
    finally:
        call.cancel()
