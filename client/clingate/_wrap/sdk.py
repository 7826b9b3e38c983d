"""Gates an OpenAI or Anthropic client.

Every HTTP method of these SDKs ends in `client.request`, so overriding it covers `create`,
`parse`, `stream`, raw responses and tool runners at once. A reply of ours is handed to the SDK
as an HTTP response, and the SDK builds its own types from it.
"""

import copy
import functools
import inspect
import logging
import math
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, Self

from clingate._decision import Decision
from clingate._errors import UnreadableError
from clingate._rpc.request import Shown, State
from clingate._wrap.apis import DIALECTS, chat, messages, responses
from clingate._wrap.apis.form import Dialect, Json, answer, encoded
from clingate._wrap.call import Call, UnsupportedError, cloned, drain
from clingate._wrap.policy import Policy
from clingate._wrap.twin import recast, sdk_of, twin_of

# Any other POST might generate, so it is counted and traced as an escalation.
_NEVER_GENERATES = re.compile(
    r"(/v1)?/(embeddings|moderations|files|uploads|vector_stores|fine_tuning|conversations"
    r"|organizations?|projects|skills)\b|.*/(count_tokens|input_tokens|cancel)$"
)
_RAW_RESPONSE = "X-Stainless-Raw-Response"
# These choose the type of the reply, which for a cheaper client is ours to choose.
_REPLY_HEADERS = (_RAW_RESPONSE.lower(), "____stainless_override_cast_to")
_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie", re.I)


def gated(client: Any, policy: Policy) -> Any:
    """A copy of the client, of a subclass of its class, that shares its connections."""
    base = type(client)

    def prepare(self: Any, cast_to: Any, options: Any, how: Json) -> _ProviderCall | None:
        path = options.url.partition("?")[0]
        if options.method.lower() != "post" or _NEVER_GENERATES.match(path):
            return None
        send = functools.partial(base.request, self, cast_to, options, **how)
        return _ProviderCall(send, self, DIALECTS.get(path), cast_to, options, how)

    def request(self: Any, cast_to: Any, options: Any, **how: Any) -> Any:
        call = prepare(self, cast_to, options, how)
        return policy.call(call) if call else base.request(self, cast_to, options, **how)

    async def arequest(self: Any, cast_to: Any, options: Any, **how: Any) -> Any:
        call = prepare(self, cast_to, options, how)
        return await (policy.acall(call) if call else base.request(self, cast_to, options, **how))

    def with_options(self: Any, **changes: Any) -> Any:
        return gated(recast(self, base).copy(**changes), policy)

    def explain(self: Any, **body: Any) -> list[str]:
        """The facts that the gate would read in a `create` call with these arguments."""
        openais: Dialect = responses if "input" in body else chat
        dialect = messages if sdk_of(self) == "anthropic" else openais
        pick = policy.settings.state
        return policy.explain(pick(**body) if pick else dialect.shown(body))

    def websocket_base_url(self: Any) -> Any:
        # The one thing that every WebSocket method reads on its way out.
        logging.getLogger("clingate").warning("WebSocket connections do not pass through the gate.")
        return vars(self)["websocket_base_url"]

    def set_websocket_base_url(self: Any, url: Any) -> None:
        vars(self)["websocket_base_url"] = url

    members: dict[str, Any] = {
        "request": arequest if inspect.iscoroutinefunction(base.request) else request,
        "copy": with_options,
        "with_options": with_options,
        "explain": explain,
        "_gated": True,
        "__module__": base.__module__,
    }
    if "websocket_base_url" in vars(client):
        members["websocket_base_url"] = property(websocket_base_url, set_websocket_base_url)
    return twin_of(client, type(base.__name__, (base,), members))


class _ProviderCall(Call):
    def __init__(
        self,
        send: Callable[[], Any],
        client: Any,
        dialect: Dialect | None,
        cast_to: Any,
        options: Any,
        how: Json,
    ) -> None:
        given = options.json_data if dialect and isinstance(options.json_data, dict) else {}
        arguments = {name: value for name, value in given.items() if _is_given(value)}
        self.body = arguments | dict(options.extra_json or {})
        if options.extra_json:
            arguments["extra_body"] = options.extra_json
        super().__init__(send, (), arguments)
        self.client = client
        self._dialect = dialect
        self.cast_to = cast_to
        self.options = options
        self.how = {"stream": False, "stream_cls": None, **how}

    @property
    def dialect(self) -> Dialect:
        if self._dialect is None:
            raise UnreadableError("The gate reads only chat completions, responses and messages.")
        return self._dialect

    def state(self, pick: Callable[..., State] | None) -> State | Shown:
        dialect = self.dialect
        return pick(**self.kwargs) if pick else dialect.shown(self.body)

    def named(self) -> Json:
        return self.body

    def escalate(self) -> Any:
        return self.llm()

    def run(self, function: Any) -> Any:
        if sdk_of(function):
            return function.request(self.cast_to, self._options_for(function), **self.how)
        return function(**self.kwargs)

    def _options_for(self, other: Any) -> Any:
        """The call's own request, for another client to send."""
        options = copy.copy(self.options)
        options.json_data, options.extra_json, options.idempotency_key = self.body, None, None
        options.post_parser = type(options).construct(method="post", url="").post_parser  # unset
        headers, params = (options.headers or {}).items(), options.params.items()
        # A credential that was meant for one server must not reach another.
        elsewhere = _origin(other) != _origin(self.client)
        options.headers, options.params = (
            {
                name: value
                for name, value in given
                if name.lower() not in _REPLY_HEADERS
                and not (elsewhere and _CREDENTIAL.search(name))
            }
            for given in (headers, params)
        )
        # Anthropic's SDK sets a long timeout by itself, which must not replace the client's own.
        if _is_given(options.timeout):
            options.timeout = min(options.timeout, other.timeout, key=_seconds)
        return options

    def reply(self, value: Any, decision: Decision) -> Any:
        reply = self.dialect.form(self.body).fill(value, decision, self.filling)
        return self._respond(answer(self.dialect, self.body, reply, stream=self.how["stream"]))

    async def adopt(self, result: Any, decision: Decision) -> Any:
        if self._is_native(result) and self._is_stream(result) == self.how["stream"]:
            raw = _RAW_RESPONSE in (self.options.headers or ())
            if not (raw or self.options.post_parser):
                return result
            result = await self._payloads(result)
        elif not isinstance(result, str | _Payloads):
            _, result = await self.read(result)
            return await self.adopt(result, decision)
        if isinstance(result, str):
            return await self.settle(self.reply(result, decision))
        return await self.settle(self._respond(result))

    async def read(self, draft: Any) -> tuple[str, Any]:
        if not self._is_native(draft):
            text, _ = await super().read(draft)
            return text, text
        payloads = await self._payloads(draft)
        text = self.dialect.text(payloads)
        if self._is_stream(draft) != self.how["stream"]:
            return text, text
        return text, payloads if self.how["stream"] else draft

    def aside(self) -> Self:
        twin = super().aside()
        twin.body = cloned(self.body)
        return twin

    def text(self, parts: Sequence[Any]) -> str:
        if raw := getattr(parts[0], "http_response", None):
            if not raw.is_closed:  # reading it would take it from the caller
                raise UnsupportedError
            parts = [raw.json()]
        return self.dialect.said(parts)

    def _is_native(self, result: Any) -> bool:
        return type(result).__module__.partition(".")[0] == sdk_of(self.client)

    @staticmethod
    def _is_stream(result: Any) -> bool:
        return not hasattr(result, "to_dict")

    async def _payloads(self, result: Any) -> "_Payloads":
        if hasattr(result, "__aiter__") and not self.is_async:
            raise UnsupportedError
        parts = await drain(result) if self._is_stream(result) else [result]
        return _Payloads(part.to_dict(mode="json", warnings=False) for part in parts)

    def _respond(self, payloads: Sequence[Json]) -> Any:
        client, options = self.client, self.options
        raw = (options.headers or {}).get(_RAW_RESPONSE)
        plain = not (self.how["stream"] or raw or options.post_parser)
        if plain and self.dialect is not messages and hasattr(self.cast_to, "model_construct"):
            # OpenAI's usual call, built as its SDK would, without the cost of an HTTP response.
            [payload] = payloads
            response = self.cast_to.model_construct(**payload)
            response._request_id = None
            return response
        if self.how["stream"] and type(client._make_sse_decoder()).__name__ != "SSEDecoder":
            raise UnsupportedError  # Bedrock's own framing
        kind, content = encoded(self.dialect, payloads, stream=self.how["stream"])
        # httpx or httpx2, whichever this release of the SDK is built on.
        http = sys.modules[type(client.base_url).__module__.partition(".")[0]]
        cast_to = client._maybe_override_cast_to(self.cast_to, options)
        request = _unsent(http, client.base_url, raw)
        response = http.Response(200, headers={"content-type": kind}, text=content, request=request)
        return client._process_response(
            cast_to=cast_to, options=options, response=response, **self.how
        )


class _Payloads(list[Json]):
    """A response, or all of a stream's events, already read."""


@functools.lru_cache(maxsize=16)
def _unsent(http: Any, url: Any, raw: str | None) -> Any:
    """The SDK reads from a response's request whether a raw response was asked for."""
    return http.Request("POST", url, headers={_RAW_RESPONSE: raw} if raw else {})


def _origin(client: Any) -> tuple[str, bytes]:
    return client.base_url.scheme, client.base_url.netloc


def _seconds(timeout: Any) -> float:
    return getattr(timeout, "read", timeout) or math.inf


def _is_given(value: Any) -> bool:
    return type(value).__name__ not in ("Omit", "NotGiven")
