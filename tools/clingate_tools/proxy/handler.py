"""Sends each request to the first route that takes it, and otherwise straight to the upstream."""

import json
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial

from aiohttp import web
from opentelemetry import context, propagate

from clingate._wrap.apis import DIALECTS
from clingate._wrap.policy import Policy
from clingate_tools.proxy.call import ProxiedCall, UpstreamError
from clingate_tools.proxy.routes import Route
from clingate_tools.proxy.site_log import SiteLog
from clingate_tools.proxy.upstream import Body, Upstream

# A longer request is not held or read. It flows to the upstream as it arrives.
_LONGEST_READ = 4 << 20


class Handler:
    def __init__(self, upstream: Upstream, routes: Sequence[Route], log: SiteLog | None) -> None:
        self.upstream, self.routes, self._log = upstream, routes, log

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await self.upstream.tunnel(request)
        body = await _body_of(request)
        if call := self._call_in(request, body):
            if route := next((route for route in self.routes if route.takes(call)), None):
                call.extent = route.read
                return await _gated(call, route.policy)
            if self._log:
                return await _logged(call, self._log)
        return (await self.upstream.relay(request, body)).response

    def _call_in(self, request: web.BaseRequest, body: Body) -> ProxiedCall | None:
        if not (
            (self.routes or self._log) and request.method == "POST" and isinstance(body, bytes)
        ):
            return None
        if api := next(filter(self.upstream.path_of(request).endswith, DIALECTS), None):
            with suppress(ValueError, RecursionError):
                if isinstance(fields := json.loads(body), dict):
                    relay = partial(self.upstream.relay, request, body, copy=True)
                    return ProxiedCall(relay, api, fields, request.headers)
        return None


async def _gated(call: ProxiedCall, policy: Policy) -> web.StreamResponse:
    token = context.attach(propagate.extract(call.headers))
    try:
        reply = await policy.acall(call)
        if isinstance(reply, web.Response):
            return reply
    except UpstreamError:
        pass
    # What `wrap` would raise to its programmer, such as a wrong token, must not fail a caller.
    except Exception as error:
        policy.warn(f"The route that asks {policy.key} raised {type(error).__name__}.")
    finally:
        context.detach(token)
    return (call.relayed or await call.llm()).response


async def _logged(call: ProxiedCall, log: SiteLog) -> web.StreamResponse:
    start = time.time()
    with suppress(UpstreamError):
        log.add(call, await call.escalate(), start)
    assert call.relayed
    return call.relayed.response


async def _body_of(request: web.BaseRequest) -> Body:
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    head = bytearray()
    while len(head) <= _LONGEST_READ:
        if not (chunk := await request.content.readany()):
            return bytes(head)
        head += chunk

    async def flowing() -> AsyncIterator[bytes]:
        yield bytes(head)
        async for chunk in request.content.iter_any():
            yield chunk

    return flowing()
