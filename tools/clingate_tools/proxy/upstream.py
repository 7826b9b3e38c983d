"""Passes a request to the one upstream and its reply back, as they are and as they arrive."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, MultiMapping
from yarl import URL

TOKEN_HEADER = "X-Clingate-Token"
CONVERSATION_HEADER = "X-Clingate-Conversation"

_log = logging.getLogger("clingate")
# These describe one connection (RFC 9110, 7.6.1), or are meant for this proxy.
_NOT_PASSED = frozenset(
    "connection keep-alive proxy-connection proxy-authorization te trailer transfer-encoding "
    f"upgrade host expect {TOKEN_HEADER} {CONVERSATION_HEADER}".lower().split()
)
_CONNECT_SECONDS = 30
_LONGEST_COPY = 8 << 20
LONGEST_HEADER = 1 << 16

Body = bytes | AsyncIterator[bytes]


@dataclass(slots=True, repr=False)
class Relayed:
    """A reply that has gone to the caller. `chunks` copies it, if that was asked for."""

    response: web.StreamResponse
    chunks: list[bytes] = field(default_factory=list)


def refusal(status: int, message: str) -> web.Response:
    """An error of the proxy's own, in a form that OpenAI's and Anthropic's SDKs both show."""
    error = {"type": "clingate_proxy_error", "message": message}
    return web.json_response({"type": "error", "error": error}, status=status)


def base_url(text: str) -> URL:
    url = None
    with suppress(ValueError):
        url = URL(text)
    # The URL is not quoted, since it may hold a key.
    if not (url and url.scheme in ("http", "https") and url.host):
        raise ValueError("--upstream must be a URL, such as https://api.openai.com.")
    if url.user or url.password or url.query or url.fragment:
        raise ValueError("--upstream takes no credentials or query. Callers send their own.")
    return url


class Upstream:
    def __init__(self, url: URL) -> None:
        self._url = url
        self._prefix = url.raw_path.rstrip("/")

    async def __aenter__(self) -> Self:
        # Everything that a client does unasked is off: cookies, decoding, headers and deadlines.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            max_field_size=LONGEST_HEADER,
            middlewares=[self._only_upstream],
        )
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._session.close()

    def path_of(self, request: web.BaseRequest) -> str:
        """A /v1 that both the upstream's URL and the caller's have is written once."""
        path = "/" + request.rel_url.raw_path.removeprefix("/")
        return (self._prefix.removesuffix("/v1") if path[:4] == "/v1/" else self._prefix) + path

    async def relay(self, request: web.BaseRequest, body: Body, *, copy: bool = False) -> Relayed:
        try:
            theirs = await self._session.request(
                request.method,
                self._url_of(request),
                headers=_passed(request.headers),
                data=body or None,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError) as error:
            return Relayed(self._unreachable(error))
        ours = web.StreamResponse(
            status=theirs.status, reason=theirs.reason, headers=_passed(theirs.headers)
        )
        relayed, size = Relayed(ours), 0
        try:
            await ours.prepare(request)
            async for chunk in theirs.content.iter_any():
                if copy and (size := size + len(chunk)) <= _LONGEST_COPY:
                    relayed.chunks.append(chunk)
                await ours.write(chunk)
            await ours.write_eof()
        # The SDKs hang up on a stream's last event, so a cancelled reply may still be whole.
        except (aiohttp.ClientError, OSError, asyncio.CancelledError):
            if request.transport:
                request.transport.close()  # a clean end would pass half a reply off as whole
        finally:
            theirs.release()
        return relayed

    async def tunnel(self, request: web.BaseRequest) -> web.StreamResponse:
        """A WebSocket, message by message."""
        headers = _passed(request.headers)
        offered = ",".join(headers.getall("Sec-WebSocket-Protocol", ())).replace(",", " ").split()
        for name in [name for name in headers if name.lower().startswith("sec-websocket-")]:
            headers.popall(name, None)
        try:
            theirs = await self._session.ws_connect(
                self._url_of(request), headers=headers, protocols=offered, max_msg_size=0
            )
        except aiohttp.WSServerHandshakeError as error:
            return refusal(max(error.status, 400), "The upstream refused the WebSocket.")
        except (aiohttp.ClientError, OSError) as error:
            return self._unreachable(error)
        ours = web.WebSocketResponse(protocols=[theirs.protocol or ""], max_msg_size=0)
        async with theirs:
            await ours.prepare(request)
            await asyncio.gather(_pump(ours, theirs), _pump(theirs, ours))
        return ours

    def _url_of(self, request: web.BaseRequest) -> URL:
        return URL.build(
            scheme=self._url.scheme,
            authority=self._url.raw_authority,
            path=self.path_of(request),
            query_string=request.rel_url.raw_query_string,
            encoded=True,
        )

    async def _only_upstream(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """aiohttp follows the redirect of a WebSocket, and has no option not to."""
        if request.url.origin() != self._url.origin():
            raise aiohttp.ClientError
        return await send(request)

    def _unreachable(self, error: Exception) -> web.Response:
        # Only the type: aiohttp's messages quote the URL, whose query may hold a key.
        message = f"clingate proxy got no reply from {self._url.host}: {type(error).__name__}."
        _log.warning(message)
        return refusal(502, message)


def _passed(headers: MultiMapping[str]) -> CIMultiDict[str]:
    own = _NOT_PASSED.union(headers.get("Connection", "").lower().replace(",", " ").split())
    return CIMultiDict([pair for pair in headers.items() if pair[0].lower() not in own])


_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


async def _pump(source: _Socket, target: _Socket) -> None:
    with suppress(ConnectionError):
        while (message := await source.receive()).type in (
            web.WSMsgType.TEXT,
            web.WSMsgType.BINARY,
        ):
            send = target.send_str if isinstance(message.data, str) else target.send_bytes
            await send(message.data)
        if message.type is web.WSMsgType.CLOSE and message.data:
            await target.close(code=message.data, message=(message.extra or "").encode())
    await target.close(code=aiohttp.WSCloseCode.GOING_AWAY)
