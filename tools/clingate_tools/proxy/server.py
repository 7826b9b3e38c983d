"""Where the proxy listens, whom it lets in, and how it stops."""

import asyncio
import logging
import resource
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from aiohttp import web

from clingate_server.transports.listener import ListenError, Security, resolve
from clingate_tools.proxy.handler import Handler
from clingate_tools.proxy.routes import Route
from clingate_tools.proxy.upstream import LONGEST_HEADER, TOKEN_HEADER, refusal

_log = logging.getLogger("clingate")
# aiohttp quotes a malformed request in its log, headers and all.
_SILENT = logging.Logger("aiohttp", logging.CRITICAL + 1)
_OPEN_FILES = 1 << 16
_BACKLOG = 2048


class Server:
    """Checks its address on creation, before a gate is started."""

    def __init__(self, address: str, security: Security) -> None:
        self._host, self._port = resolve(address, "--listen as HOST:PORT")
        self.local = self._host.is_loopback
        if not (self.local or security.authenticates):
            raise ListenError(
                f"{address} is open to other machines, and nothing authenticates callers. Set "
                "CLINGATE_PROXY_TOKEN or --tls-client-ca, or listen on 127.0.0.1."
            )
        self._name = address.rpartition(":")[0].lower()
        self._names = {self._name, "localhost", "127.0.0.1", "[::1]"}
        self._security, self._tls = security, security.ssl_context()

    async def run(
        self,
        handler: Handler,
        ready: Callable[[str], None],
        reload: Callable[[], Sequence[Route]],
        grace: float,
    ) -> None:
        """Serves until SIGTERM or SIGINT. `ready` is told the URL.

        SIGHUP calls `reload` in a thread, since it may load a model.
        """

        async def handle(request: web.BaseRequest) -> web.StreamResponse:
            try:
                refused = self._refusal_of(request)
                return await handler.handle(request) if refused is None else refused
            except Exception as error:
                _log.warning("A request failed with %s.", type(error).__name__)
                raise

        def hung_up() -> None:
            try:
                handler.routes = reload()
            except (ValueError, OSError) as error:
                _log.error("The routes are as they were. %s", error)
            except Exception as error:  # in a module that a route names
                _log.error("The routes are as they were, after %s.", type(error).__name__)

        _raise_file_limit()
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, ThreadPoolExecutor(1).submit, hung_up)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        server = web.Server(
            handle,
            # A caller who leaves stops the LLM's work, as it would without a proxy.
            handler_cancellation=True,
            auto_decompress=False,
            max_field_size=LONGEST_HEADER,
            access_log=None,
            logger=_SILENT,
        )
        runner = web.ServerRunner(server, shutdown_timeout=grace)
        async with handler.upstream:
            await runner.setup()
            try:
                ready(await self._listen(runner))
                await stop.wait()
            finally:
                await runner.cleanup()

    async def _listen(self, runner: web.ServerRunner) -> str:
        host, port = str(self._host), self._port
        try:
            await web.TCPSite(runner, host, port, ssl_context=self._tls, backlog=_BACKLOG).start()
        except OSError:
            raise ListenError(
                f"Cannot listen on {self._name}:{port}. It is in use, or not this process's to "
                "use. Change --listen."
            ) from None
        return f"{'https' if self._tls else 'http'}://{self._name}:{runner.addresses[0][1]}"

    def _refusal_of(self, request: web.BaseRequest) -> web.Response | None:
        if self._security.authenticates:
            # Not Authorization, which holds the caller's key for the upstream.
            token = request.headers.get(TOKEN_HEADER, "")
            if token.isascii() and self._security.accepts(f"Bearer {token}"):
                return None
            return refusal(401, f"clingate proxy needs its token in the header {TOKEN_HEADER}.")
        # A web page can point its own name at loopback, but its requests still carry that name.
        host = request.host.lower()
        if host in self._names or host.rpartition(":")[0] in self._names:
            return None
        return refusal(403, "Without a token, Host must be localhost. Set CLINGATE_PROXY_TOKEN.")


def _raise_file_limit() -> None:
    """An open stream holds two sockets, and the usual limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
