"""The HTTP listener: uvicorn in a thread, with the gRPC server's security and graceful stop."""

import math
import socket
import threading

import uvicorn

from clingate_server.engine.live import Live
from clingate_server.telemetry.recorder import Recorder
from clingate_server.transports.http_app import HttpApp
from clingate_server.transports.listener import ListenError, Security, resolve

# Longer than clients keep a connection, so that none sends a request down one being closed.
_IDLE_SECONDS = 75


class HttpServer:
    """Takes its port on creation, before the model is loaded, and answers from `start`."""

    def __init__(self, address: str, security: Security) -> None:
        host, port = resolve(address, "--http as HOST:PORT")
        self.local = host.is_loopback
        security.check_reach(address, self.local)
        self._security, self._tls = security, security.ssl_context()
        name = address.rpartition(":")[0].lower()
        unguarded = self.local and not security.authenticates
        self._hosts = {name, "localhost", "127.0.0.1", "[::1]"} if unguarded else set()
        family = socket.AF_INET6 if host.version == 6 else socket.AF_INET
        try:
            self._socket = socket.create_server(
                (str(host), port),
                family=family,
                dualstack_ipv6=host.version == 6 and host.is_unspecified,
            )
        except OSError:
            raise ListenError(
                f"Cannot listen on {address}. It is in use, or not this process's to use. "
                "Change --http."
            ) from None
        # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"{'https' if self._tls else 'http'}://{name}:{self._socket.getsockname()[1]}"

    def start(self, live: Live, recorder: Recorder | None, max_connection_age: float) -> None:
        tls = self._tls
        config = uvicorn.Config(
            HttpApp(live, self._security, self._hosts, recorder).asgi,
            # Unlike httptools, which is quicker, h11 bounds the size of a request's headers.
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            # Below this level, any caller could fill the log by sending nonsense.
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            limit_connection_max_age=math.ceil(max_connection_age) or None,
            ssl_context_factory=(lambda config, default: tls) if tls else None,
        )
        config.load()
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([self._socket],), name="clingate-http", daemon=True
        )
        self._thread.start()

    def begin_drain(self, delay: float, grace: float) -> None:
        """Serve on for `delay` while ending connections, then give requests in hand `grace`."""
        self._server.config.timeout_lame_duck = math.ceil(delay)
        self._server.config.timeout_graceful_shutdown = math.ceil(grace)
        self._server.should_exit = True

    def join(self) -> None:
        self._thread.join()
