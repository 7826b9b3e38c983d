"""The gRPC server: GateService with health, reflection, authentication and a graceful stop."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from clingate_server.engine.live import Live
from clingate_server.telemetry.recorder import Recorder
from clingate_server.transports.grpc_service import SERVICE, GateService
from clingate_server.transports.listener import Listener, Security
from clingate_server.transports.outcome import SPARE_WORKERS

# Up to this many times the limit, the engine refuses a request by name. Past it, gRPC does, unread.
_OVERSIZE = 8


class GrpcServer:
    """Serves from creation. It is threaded, which costs less for each call than grpc.aio."""

    def __init__(
        self,
        live: Live,
        listener: Listener,
        recorder: Recorder | None,
        max_streams: int,
        *,
        max_connection_age: float = 0,
        grace: float = 20,
    ) -> None:
        engine = live.engine
        workers = engine.capacity + max_streams + SPARE_WORKERS
        # Clients look their address up again only when a connection ends.
        ageing = [
            ("grpc.max_connection_age_ms", int(max_connection_age * 1e3)),
            ("grpc.max_connection_age_grace_ms", int(grace * 1e3)),
        ]
        self._server = grpc.server(
            ThreadPoolExecutor(workers, thread_name_prefix="clingate"),
            interceptors=[_TokenCheck(listener.security)] if listener.security.token else None,
            # With a worker for every call, none waits in the executor's unbounded queue.
            maximum_concurrent_rpcs=workers,
            options=[
                ("grpc.so_reuseport", 0),
                (
                    "grpc.max_receive_message_length",
                    min(_OVERSIZE * engine.limits.max_request_bytes, 2**31 - 1),
                ),
                # Frees the workers held by a peer that vanished in the middle of a call.
                ("grpc.keepalive_time_ms", 30_000),
                ("grpc.keepalive_timeout_ms", 10_000),
                *(ageing if max_connection_age else ()),
            ],
        )
        GateService(live, recorder, max_streams).add_to(self._server)
        self._health = health.HealthServicer()
        self._health.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        services = [SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(services, self._server)
        self.address = listener.bind(self._server)
        self._server.start()

    def drain(self, delay: float, grace: float) -> None:
        """Fail health checks, serve on for `delay`, then give calls in hand `grace` to finish."""
        self._health.enter_graceful_shutdown()
        time.sleep(delay)
        self._server.stop(grace).wait()


class _TokenCheck(grpc.ServerInterceptor):
    def __init__(self, security: Security) -> None:
        self._security = security

    def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Any], call: grpc.HandlerCallDetails
    ) -> Any:
        header = str(dict(call.invocation_metadata).get("authorization", ""))
        # Probes send no credentials.
        if self._security.accepts(header) or call.method.startswith(f"/{health.SERVICE_NAME}/"):
            return continuation(call)
        # A streaming handler answers any kind of call without reading its request.
        return grpc.stream_stream_rpc_method_handler(_deny)


def _deny(requests: object, context: grpc.ServicerContext) -> NoReturn:
    context.abort(
        grpc.StatusCode.UNAUTHENTICATED,
        "The token is missing or wrong. Send the sidecar's as `authorization: Bearer TOKEN`.",
    )
