"""GateService over the engine."""

import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError

from clingate._rpc.transport import NO_RETRY
from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.errors import Invalid
from clingate_server.engine.live import Live
from clingate_server.telemetry.recorder import Recorder
from clingate_server.telemetry.spans import Call
from clingate_server.transports.outcome import Failure, attempt

SERVICE = pb.DESCRIPTOR.services_by_name["GateService"].full_name

_Request = TypeVar("_Request", pb.DecideRequest, pb.DecideStreamRequest)


class GateService:
    def __init__(self, live: Live, recorder: Recorder | None, max_streams: int) -> None:
        self._live = live
        self._recorder = recorder
        self._streams = threading.Semaphore(max_streams)

    def add_to(self, server: grpc.Server) -> None:
        # Requests arrive as bytes: gRPC's own parsing would end a stream at a malformed item.
        handlers: dict[str, grpc.RpcMethodHandler[Any, bytes]] = {
            "Decide": grpc.unary_unary_rpc_method_handler(self._decide),
            "DecideStream": grpc.stream_stream_rpc_method_handler(self._decide_stream),
            "Info": grpc.unary_unary_rpc_method_handler(self._info, pb.InfoRequest.FromString),
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])

    def _info(self, request: pb.InfoRequest, context: grpc.ServicerContext) -> bytes:
        return self._live.describe(request.asks).SerializeToString()

    def _decide(self, data: bytes, context: grpc.ServicerContext) -> bytes:
        start = time.time_ns()
        with self._live.held() as engine:
            outcome = attempt(
                lambda: engine.decide(_parse(pb.DecideRequest, data), context.is_active)
            )
        if self._recorder:
            # Recorded once the reply has gone, so that the caller does not wait for telemetry.
            record = partial(self._recorder.record, _call("Decide", start, outcome, context))
            if not context.add_callback(record):
                record()
        if isinstance(outcome, Failure):
            # Unlike a restart's UNAVAILABLE, a refusal would only be repeated.
            context.set_trailing_metadata((NO_RETRY,))
            context.abort(grpc.StatusCode[outcome.status], outcome.message)
        return outcome.SerializeToString()

    def _decide_stream(
        self, items: Iterator[bytes], context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        # A stream holds a worker for as long as it is open, so streams get only some of them.
        if not self._streams.acquire(blocking=False):
            message = "Too many streams are open. Close one, or raise --max-streams."
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, message)
        if not context.add_callback(self._streams.release):
            self._streams.release()
        for data in items:
            start = time.time_ns()
            outcome = attempt(partial(self._decide_item, data, context))
            if self._recorder:
                self._recorder.record(_call("DecideStream", start, outcome, context))
            if isinstance(outcome, Failure):
                code = grpc.StatusCode[outcome.status].value[0]
                error = pb.ItemError(code=code, message=outcome.message)
                yield pb.DecideStreamResponse(error=error).SerializeToString()
            else:
                yield pb.DecideStreamResponse(decision=outcome).SerializeToString()

    def _decide_item(self, data: bytes, context: grpc.ServicerContext) -> pb.DecideResponse:
        request = _parse(pb.DecideStreamRequest, data).request
        with self._live.held() as engine:
            return engine.decide(request, context.is_active, wait=True)


def _parse(kind: type[_Request], data: bytes) -> _Request:
    try:
        request = kind.FromString(data)
    except DecodeError:
        raise Invalid(f"The request is not a {kind.__name__} with its text in UTF-8.") from None
    # A newer client's field may hold evidence or a constraint. To ignore it could end in act.
    size = request.ByteSize()
    request.DiscardUnknownFields()
    if request.ByteSize() != size:
        raise Invalid("The request sets a field that this server does not know. Upgrade it.")
    return request


def _call(
    method: str, start: int, outcome: pb.DecideResponse | Failure, context: grpc.ServicerContext
) -> Call:
    status, decision = (outcome.status, None) if isinstance(outcome, Failure) else ("OK", outcome)
    if status == "CANCELLED" and context.time_remaining() <= 0:
        status = "DEADLINE_EXCEEDED"
    headers = context.invocation_metadata()
    return Call(f"{SERVICE}/{method}", headers, start, time.time_ns(), status, decision)
