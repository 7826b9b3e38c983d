"""A plain HTTP port for Prometheus and for probes. It serves counts, and no patient text."""

import socket
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from prometheus_client import REGISTRY, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from clingate_server.transports.listener import ListenError, resolve

# Two scrapes at once would take each other's samples from the reader.
_SCRAPE = threading.Lock()


class MetricsServer(ThreadingTCPServer):
    """Takes its port on creation, and refuses connections until `start`."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, address: str) -> None:
        host, port = resolve(address, "--metrics as HOST:PORT")
        self.address_family = socket.AF_INET6 if host.version == 6 else socket.AF_INET
        super().__init__((str(host), port), _Handler, bind_and_activate=False)
        try:
            self.server_bind()
        except OSError as error:
            self.server_close()
            raise ListenError(
                f"Cannot listen on {address}: {error.strerror}. Change --metrics."
            ) from None
        self.address = f"{address.rpartition(':')[0]}:{self.server_address[1]}"
        self.reader = PrometheusMetricReader()

    def start(self) -> None:
        self.server_activate()
        threading.Thread(target=self.serve_forever, name="clingate-metrics", daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # a probe that gave up
            super().handle()

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/healthz":
                body = b"ok\n"
            case "/metrics":
                with _SCRAPE:
                    body = generate_latest(REGISTRY)
            case _:
                self.send_error(HTTPStatus.NOT_FOUND, "Try /metrics or /healthz")
                return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Says nothing: a request line is the caller's text."""
