"""A real OTLP receiver on loopback, so that tracing costs what it costs in service."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

_SERVICES = {"traces": "trace.v1.TraceService", "metrics": "metrics.v1.MetricsService"}


@contextmanager
def collector(receive: Callable[[str, bytes], object]) -> Iterator[str]:
    """Yield an endpoint. `receive` gets "traces" or "metrics", and each serialized export."""

    def handler(signal: str) -> grpc.GenericRpcHandler:
        def export(request: bytes, context: grpc.ServicerContext) -> bytes:
            receive(signal, request)
            return b""

        return grpc.method_handlers_generic_handler(
            f"opentelemetry.proto.collector.{_SERVICES[signal]}",
            {"Export": grpc.unary_unary_rpc_method_handler(export)},
        )

    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [handler(signal) for signal in _SERVICES])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.stop(None).wait()
