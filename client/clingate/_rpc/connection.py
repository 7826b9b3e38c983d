"""The gRPC channel: where it goes, how it is secured, and one for each process."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import grpc

from clingate._errors import InvalidRequestError
from clingate.v1 import gate_pb2 as pb
from clingate.v1.gate_pb2_grpc import GateServiceStub

File: TypeAlias = str | os.PathLike[str] | None
Metadata: TypeAlias = tuple[tuple[str, str], ...]

# A decision rather than Info, so that a gate whose model is stuck counts as down.
PROBE = pb.DecideRequest(state=pb.State(text="clingate probe"))
_PATIENCE = 0.25
_INTERVAL = 0.2
_OPTIONS = (
    ("grpc.lb_policy_name", "round_robin"),
    # The transport retries instead: with gRPC 1.86's own, calls hang when a replica stops.
    ("grpc.enable_retries", 0),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # A shared pool would hand a forked child its parent's connections.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", -1),
)


def credentials(
    tls: bool | None, ca: File, cert: File, key: File
) -> grpc.ChannelCredentials | None:
    """Naming any file turns TLS on. Only `tls=False` ignores the environment."""
    if tls is False and not (ca or cert or key):
        return None
    roots, chain, secret = _pem("ca", ca), _pem("cert", cert), _pem("key", key)
    if (chain is None) != (secret is None):
        raise InvalidRequestError("Mutual TLS needs both tls_cert and tls_key. One is missing.")
    asked = tls or os.environ.get("CLINGATE_TLS", "").lower() not in ("", "0", "false", "no", "off")
    return grpc.ssl_channel_credentials(roots, secret, chain) if asked or roots or chain else None


def _pem(name: str, path: File) -> bytes | None:
    # Not CLINGATE_TLS_CERT, which a server in the same environment reads as its own.
    variable = "CLINGATE_TLS_CA" if name == "ca" else f"CLINGATE_TLS_CLIENT_{name.upper()}"
    path = path or os.environ.get(variable)
    if not path:
        return None
    try:
        pem = Path(path).read_bytes()
    except OSError as error:
        raise InvalidRequestError(
            f"tls_{name} ({variable}) must be the path of a PEM file: {error.strerror}."
        ) from None
    if b"-----BEGIN" not in pem:
        raise InvalidRequestError(f"tls_{name} ({variable}) is not in PEM format: {path}.")
    return pem


def authorization(token: str | None) -> Metadata:
    token = (os.environ.get("CLINGATE_TOKEN", "") if token is None else token).strip()
    if not (token.isascii() and token.isprintable()):
        raise InvalidRequestError("The token must be printable ASCII.")
    return (("authorization", f"Bearer {token}"),) if token else ()


class Breaker:
    """Keeps callers from each waiting out the deadline of a gate that hangs.

    gRPC already fails at once when nothing listens, so only timeouts matter here. A timeout alone
    proves little, since the request may have been huge. It starts small probes in the background,
    and calls are refused only while those go unanswered.
    """

    def __init__(self, probe: Callable[[], "grpc.Future[Any]"]) -> None:
        self._probe = probe
        self._lock = threading.Lock()
        self._silent_since: float | None = None
        self._probing = False

    @property
    def open(self) -> bool:
        since = self._silent_since
        return since is not None and time.monotonic() - since > _PATIENCE

    def answered(self) -> None:
        self._silent_since = None

    def timed_out(self) -> None:
        with self._lock:
            self._silent_since = self._silent_since or time.monotonic()
            if not self._probing:
                self._probing = True
                threading.Thread(target=self._watch, name="clingate-probe", daemon=True).start()

    def _watch(self) -> None:
        while True:
            with self._lock:
                if self._silent_since is None:
                    self._probing = False
                    return
            # Probes overlap, so that one hung replica does not hide the healthy ones.
            try:
                self._probe().add_done_callback(self._probed)
            except ValueError:  # the channel was closed
                return
            time.sleep(_INTERVAL)

    def _probed(self, call: Any) -> None:
        if call.code() is not grpc.StatusCode.DEADLINE_EXCEEDED:
            self.answered()


@dataclass(frozen=True, slots=True)
class Link:
    channel: grpc.Channel
    stub: GateServiceStub
    breaker: Breaker


class Connection:
    """Connects on first use, and again in a forked child or after `close`."""

    def __init__(
        self,
        address: str,
        credentials: grpc.ChannelCredentials | None,
        server_name: str | None,
        metadata: Metadata,
        timeout: float,
    ) -> None:
        if address.startswith(("http://", "https://")):
            raise InvalidRequestError("The address is HOST:PORT or unix:PATH, without http://.")
        self.address = address
        self.metadata = metadata
        self._credentials = credentials
        self._options = [*_OPTIONS]
        if server_name:
            self._options.append(("grpc.ssl_target_name_override", server_name))
        self._probe_timeout = max(timeout, 1.0)
        self._links: dict[int, Link] = {}

    @property
    def link(self) -> Link:
        pid = os.getpid()
        # setdefault settles a race between threads without a lock, which a fork could leave held.
        return self._links.get(pid) or self._links.setdefault(pid, self._open())

    def close(self) -> None:
        if link := self._links.pop(os.getpid(), None):
            link.channel.close()

    def _open(self) -> Link:
        if self._credentials is None:
            channel = grpc.insecure_channel(self.address, self._options)
        else:
            channel = grpc.secure_channel(self.address, self._credentials, self._options)
        stub = GateServiceStub(channel)
        timeout, metadata = self._probe_timeout, self.metadata
        return Link(channel, stub, Breaker(lambda: stub.Decide.future(PROBE, timeout, metadata)))
