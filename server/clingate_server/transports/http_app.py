"""The routes of the HTTP listener, over the engine."""

import asyncio
import os
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.live import Live
from clingate_server.engine.queue import Alive
from clingate_server.reading import Posted
from clingate_server.telemetry.recorder import Recorder
from clingate_server.telemetry.spans import Call
from clingate_server.transports import http_body, systemone
from clingate_server.transports.json_state import has_unread_turn
from clingate_server.transports.listener import Security
from clingate_server.transports.outcome import SPARE_WORKERS, Failure, attempt

_METHOD = "clingate.systemone/Decide"
_CODES = {
    "INVALID_ARGUMENT": 422,
    "OUT_OF_RANGE": 400,
    "RESOURCE_EXHAUSTED": 429,
    "CANCELLED": 499,
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
}
# Clients look for "max_tokens_exceeded" to decide to send less.
_ERROR_TYPES = {
    "OUT_OF_RANGE": "max_tokens_exceeded",
    "RESOURCE_EXHAUSTED": "overloaded_error",
    "UNAUTHENTICATED": "authentication_error",
    "INTERNAL": "api_error",
    "UNAVAILABLE": "api_error",
}
_STATUSES = {401: "UNAUTHENTICATED", 413: "OUT_OF_RANGE"}
_WATCH_SECONDS = 0.05


class _Reply(NamedTuple):
    response: Response
    status: str
    decision: pb.DecideResponse | None = None


class HttpApp:
    """`hosts` are the only names that callers may use for this server. Empty allows any."""

    def __init__(
        self,
        live: Live,
        security: Security,
        hosts: Collection[str],
        recorder: Recorder | None,
    ) -> None:
        self._live, self._security, self._hosts = live, security, hosts
        self._recorder = recorder
        engine = live.engine
        self._limits, self._started = engine.limits, date.today().isoformat()
        self._name = f"clingate-{engine.info.version}"
        self._free = SPARE_WORKERS + engine.capacity
        self._workers = ThreadPoolExecutor(self._free, thread_name_prefix="clingate-http")
        self.asgi = Starlette(
            routes=[
                Route("/v1/systemone", self._systemone, methods=["POST"]),
                Route("/v1/models", self._models),
            ],
            exception_handlers={HTTPException: _on_refusal},
        )
        # The SDK follows no redirect.
        self.asgi.router.redirect_slashes = False

    def _admit(self, request: Request) -> None:
        if not self._security.accepts(request.headers.get("authorization", "")):
            message = "The token is missing or wrong. Give the sidecar's as the API key."
            raise HTTPException(401, message, {"www-authenticate": "Bearer"})
        # A web page can point its own name at loopback, but its requests still carry that name.
        host = request.headers.get("host", "").lower()
        if self._hosts and host not in self._hosts and host.rpartition(":")[0] not in self._hosts:
            message = "Without a token, Host must be localhost. Use that, or set CLINGATE_TOKEN."
            raise HTTPException(403, message)

    async def _models(self, request: Request) -> Response:
        self._admit(request)
        return _json(200, systemone.listing(self._name, self._started, self._live.engine.info))

    async def _systemone(self, request: Request) -> Response:
        self._admit(request)
        start = time.time_ns()
        try:
            coding = http_body.coding_of(request)
            body = await http_body.receive(request, self._limits.max_request_bytes)
            reply = await self._in_worker(request, body, coding)
        except HTTPException as refusal:
            reply = _refused(refusal)
        except ClientDisconnect:
            reply = _failed(Failure("CANCELLED", "The caller left."))
        if self._recorder:
            headers, end = request.headers.items(), time.time_ns()
            call = Call(_METHOD, headers, start, end, reply.status, reply.decision, "http")
            # Recorded once the reply has gone, so that the caller does not wait for telemetry.
            reply.response.background = BackgroundTask(_record, self._recorder, call)
        return reply.response

    async def _in_worker(self, request: Request, body: bytes, coding: str) -> _Reply:
        # With a worker for every request, none waits in the executor's unbounded queue.
        if not self._free:
            return _failed(Failure("RESOURCE_EXHAUSTED", "Too many requests are in hand. Retry."))
        self._free -= 1
        left = threading.Event()
        decide = partial(self._decide, body, coding, lambda: not left.is_set())
        try:
            work = asyncio.get_running_loop().run_in_executor(self._workers, attempt, decide)
            while not (await asyncio.wait([work], timeout=_WATCH_SECONDS))[0]:
                if await request.is_disconnected():
                    left.set()
        finally:
            left.set()
            self._free += 1
        outcome: _Reply | Failure = work.result()
        return _failed(outcome) if isinstance(outcome, Failure) else outcome

    def _decide(self, body: bytes, coding: str, alive: Alive) -> _Reply:
        limits = self._limits
        try:
            parsed = http_body.parse(body, coding, limits.max_request_bytes)
            request = systemone.Request.model_validate(parsed)
        except HTTPException as refusal:
            return _refused(refusal)
        except ValidationError as error:
            detail = systemone.problems(error, parsed)
            return _Reply(_json(422, {"detail": detail}), "INVALID_ARGUMENT")
        posted = Posted(request.state, has_unread_turn(request.state))
        with self._live.held() as engine:
            served = {question.name: question for question in engine.info.questions}
            decision = engine.decide(request.to_proto(served, limits), alive, posted=posted)
        reply = {"model": self._name} | request.reply(decision, served)
        return _Reply(_json(200, reply, {"x-typesafe-request-id": decision.id}), "OK", decision)


async def _record(recorder: Recorder, call: Call) -> None:
    recorder.record(call)


async def _on_refusal(request: Request, refusal: Exception) -> Response:
    assert isinstance(refusal, HTTPException)
    if refusal.status_code in (404, 405):
        refusal.detail = "The routes are POST /v1/systemone and GET /v1/models. Check the base URL."
    return _refused(refusal).response


def _refused(refusal: HTTPException) -> _Reply:
    failure = Failure(_STATUSES.get(refusal.status_code, "INVALID_ARGUMENT"), refusal.detail)
    return _failed(failure, refusal.status_code, refusal.headers)


def _failed(failure: Failure, code: int = 0, headers: Mapping[str, str] | None = None) -> _Reply:
    code = code or _CODES[failure.status]
    error_type = _ERROR_TYPES.get(failure.status, "api_usage_error")
    detail: Any = {"error_type": error_type, "message": failure.message}
    if code == 422:
        detail = [{"loc": ["body"], "msg": failure.message, "type": "value_error"}]
    return _Reply(_json(code, {"detail": detail}, headers), failure.status)


def _json(code: int, body: Any, headers: Mapping[str, str] | None = None) -> Response:
    headers = {"x-typesafe-request-id": os.urandom(16).hex(), **(headers or {})}
    return Response(to_json(body), code, headers, "application/json")
