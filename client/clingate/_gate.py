"""Gate and AsyncGate."""

import asyncio
import itertools
import math
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Literal, Self, TypeVar, Unpack, cast

from clingate._decision import Decision
from clingate._errors import (
    AccessDeniedError,
    GateError,
    GateUnavailableError,
    InvalidRequestError,
)
from clingate._questions import Asks, keyed
from clingate._recording import backlog
from clingate._rpc.connection import Connection, File, authorization, credentials
from clingate._rpc.in_process import ADDRESS, ModelSettings, load
from clingate._rpc.request import State, build
from clingate._rpc.telemetry import Telemetry
from clingate._rpc.transport import GrpcTransport, Transport, stand_in
from clingate._wrap.options import Settings, WrapOptions
from clingate.v1 import gate_pb2 as pb

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

    from clingate._wrap.policy import Policy

LLM = TypeVar("LLM")

_BATCH = 128


class BaseGate:
    """What Gate and AsyncGate share."""

    def __init__(
        self,
        address: str | None = None,
        *,
        timeout: float = 2.0,
        max_error: float | None = None,
        on_error: Literal["escalate", "raise"] = "escalate",
        token: str | None = None,
        tls: bool | None = None,
        tls_ca: File = None,
        tls_cert: File = None,
        tls_key: File = None,
        tls_server_name: str | None = None,
        tracer_provider: "TracerProvider | None" = None,
        meter_provider: "MeterProvider | None" = None,
    ) -> None:
        """Connects on first use. One gate serves any number of threads, loops and forks.

        Args:
            address: HOST:PORT or unix:PATH. Defaults to $CLINGATE_ADDRESS, then 127.0.0.1:50051.
            timeout: Seconds to wait for a decision.
            max_error: The highest share of wrong answers among those acted on. Defaults to 0.10.
            on_error: Whether a gate that is down, slow or overloaded escalates or raises.
            token: A bearer token. Defaults to $CLINGATE_TOKEN.
            tls: Use TLS, with gRPC's default roots unless tls_ca is given ($CLINGATE_TLS).
            tls_ca: A PEM file of the authorities to trust ($CLINGATE_TLS_CA).
            tls_cert: This client's certificate, for mutual TLS ($CLINGATE_TLS_CLIENT_CERT).
            tls_key: Its key ($CLINGATE_TLS_CLIENT_KEY).
            tls_server_name: The name on the server's certificate, if it is not the address's
                host ($CLINGATE_TLS_SERVER_NAME).
            tracer_provider: Defaults to OpenTelemetry's global one, as does meter_provider.
        """
        if on_error not in ("escalate", "raise"):
            raise InvalidRequestError('on_error must be "escalate" or "raise".')
        self.address = address or os.environ.get("CLINGATE_ADDRESS") or "127.0.0.1:50051"
        self.timeout = _seconds(timeout)
        self.max_error = max_error
        self.on_error = on_error
        connection = Connection(
            self.address,
            credentials(tls, tls_ca, tls_cert, tls_key),
            tls_server_name or os.environ.get("CLINGATE_TLS_SERVER_NAME"),
            authorization(token),
            self.timeout,
        )
        telemetry = Telemetry(tracer_provider, meter_provider)
        self._transport: Transport = GrpcTransport(connection, telemetry)

    @classmethod
    def in_process(
        cls,
        *,
        timeout: float = 2.0,
        max_error: float | None = None,
        on_error: Literal["escalate", "raise"] = "escalate",
        tracer_provider: "TracerProvider | None" = None,
        meter_provider: "MeterProvider | None" = None,
        **settings: Unpack[ModelSettings],
    ) -> Self:
        """Loads the sidecar's engine into this process, with no socket. Needs the `server` extra.

        Loading takes about a second, so make one gate and share it among threads and forks.
        `settings` are the sidecar's, such as `model="my-bundle"`.
        """
        gate = cls(
            ADDRESS,
            timeout=timeout,
            max_error=max_error,
            on_error=on_error,
            token="",
            tls=False,
            tracer_provider=tracer_provider,
            meter_provider=meter_provider,
        )
        gate._transport = load(settings, gate._transport.telemetry, tracer_provider)
        return gate

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.address!r})"

    def wrap(self, llm: LLM, *, ask: Asks, **options: Unpack[WrapOptions]) -> LLM:
        """Puts the gate in front of a callable, or of an OpenAI or Anthropic client.

        The result is used just as `llm` is. See `WrapOptions` for what happens on act.
        """
        from clingate._wrap.function import wrap  # here, to keep `import clingate` quick

        policy = self._policy(ask, options)
        return cast(LLM, wrap(llm, policy, always_async=isinstance(self, AsyncGate)))

    def _policy(self, ask: Asks, options: WrapOptions) -> "Policy":
        from clingate._wrap.policy import Policy  # here, to keep `import clingate` quick

        settings = Settings.of(options)
        if settings.max_error is None:
            settings = replace(settings, max_error=self.max_error)
        timeout = self._deadline(settings.timeout)
        return Policy(
            self._transport, ask, settings, timeout=timeout, raises=lambda: self.on_error == "raise"
        )

    def _deadline(self, timeout: float | None) -> float:
        return self.timeout if timeout is None else _seconds(timeout)

    def _build(
        self,
        state: State,
        ask: Asks | None,
        max_error: float | None,
        include_facts: bool,
        as_of: date | str | None = None,
    ) -> pb.DecideRequest:
        asks = {} if ask is None else keyed(ask)
        max_error = self.max_error if max_error is None else max_error
        return build(state, asks, max_error, include_facts, as_of)

    def _fall_back(self, error: GateUnavailableError) -> Decision:
        if self.on_error == "raise":
            raise error
        return Decision.from_proto(stand_in(error))

    def _many(
        self,
        states: Iterable[State],
        ask: Asks | None,
        max_error: float | None,
        timeout: float | None,
        include_facts: bool,
        as_of: date | str | None,
    ) -> Iterator[Decision | GateError]:
        if isinstance(states, str):
            raise InvalidRequestError("decide_many takes several states. For one, use decide.")
        self._build("", ask, max_error, include_facts, as_of)  # a bad ask is not an item's fault

        def prepared(state: State) -> pb.DecideRequest | GateError:
            try:
                return self._build(state, ask, max_error, include_facts, as_of)
            except GateError as error:
                return error

        pending = map(prepared, states)
        while batch := list(itertools.islice(pending, _BATCH)):
            requests = [item for item in batch if not isinstance(item, GateError)]
            replies = self._transport.decide_batch(requests, self._deadline(timeout))
            for item in batch:
                reply = item if isinstance(item, GateError) else next(replies)
                if isinstance(reply, AccessDeniedError):
                    raise reply
                if isinstance(reply, GateUnavailableError) and self.on_error == "escalate":
                    reply = stand_in(reply)
                yield reply if isinstance(reply, GateError) else Decision.from_proto(reply)
            next(replies, None)  # lets the stream end, rather than be cancelled

    def _explain(self, state: State, timeout: float | None) -> list[str]:
        request = self._build(state, None, None, include_facts=True)
        return list(self._transport.decide(request, self._deadline(timeout)).facts)


class Gate(BaseGate):
    """A client of the gate."""

    def decide(
        self,
        state: State,
        ask: Asks | None = None,
        *,
        max_error: float | None = None,
        timeout: float | None = None,
        include_facts: bool = False,
        as_of: date | str | None = None,
    ) -> Decision:
        """Asks about text, a list of facts or chat messages: `specialty` and `sufficient`,
        unless `ask` names other questions. A criterion's time window counts back from `as_of`."""
        request = self._build(state, ask, max_error, include_facts, as_of)
        try:
            return Decision.from_proto(self._transport.decide(request, self._deadline(timeout)))
        except GateUnavailableError as error:
            return self._fall_back(error)

    def decide_many(
        self,
        states: Iterable[State],
        ask: Asks | None = None,
        *,
        max_error: float | None = None,
        timeout: float | None = None,
        include_facts: bool = False,
        as_of: date | str | None = None,
    ) -> Iterator[Decision | GateError]:
        """Yields, in order, what `decide` would return or raise. `timeout` is for each item."""
        return self._many(states, ask, max_error, timeout, include_facts, as_of)

    def explain(self, state: State, *, timeout: float | None = None) -> list[str]:
        """The facts that the gate reads in a state."""
        return self._explain(state, timeout)

    def info(self, *, timeout: float | None = None) -> pb.InfoResponse:
        """The questions, certificates and limits being served."""
        return self._transport.info(self._deadline(timeout))

    def wait_ready(self, timeout: float = 30.0) -> None:
        """Returns once the gate answers, or raises GateUnavailableError."""
        self._transport.info(_seconds(timeout), wait=True)

    def close(self) -> None:
        """Also waits for the records that wrappers have yet to write."""
        if pending := backlog.started():
            pending.flush()
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class AsyncGate(BaseGate):
    """Gate for asyncio, with the same arguments and methods."""

    async def decide(
        self,
        state: State,
        ask: Asks | None = None,
        *,
        max_error: float | None = None,
        timeout: float | None = None,
        include_facts: bool = False,
        as_of: date | str | None = None,
    ) -> Decision:
        request = self._build(state, ask, max_error, include_facts, as_of)
        try:
            response = await self._transport.adecide(request, self._deadline(timeout))
        except GateUnavailableError as error:
            return self._fall_back(error)
        return Decision.from_proto(response)

    async def decide_many(
        self,
        states: Iterable[State],
        ask: Asks | None = None,
        *,
        max_error: float | None = None,
        timeout: float | None = None,
        include_facts: bool = False,
        as_of: date | str | None = None,
    ) -> AsyncIterator[Decision | GateError]:
        outcomes = self._many(states, ask, max_error, timeout, include_facts, as_of)
        while (outcome := await asyncio.to_thread(next, outcomes, None)) is not None:
            yield outcome

    async def explain(self, state: State, *, timeout: float | None = None) -> list[str]:
        return await asyncio.to_thread(self._explain, state, timeout)

    async def info(self, *, timeout: float | None = None) -> pb.InfoResponse:
        return await asyncio.to_thread(self._transport.info, self._deadline(timeout))

    async def wait_ready(self, timeout: float = 30.0) -> None:
        await asyncio.to_thread(self._transport.info, _seconds(timeout), wait=True)

    async def close(self) -> None:
        if pending := backlog.started():
            await asyncio.to_thread(pending.flush)
        self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()


def _seconds(timeout: float) -> float:
    if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise InvalidRequestError("timeout must be a positive, finite number of seconds.")
    return timeout
