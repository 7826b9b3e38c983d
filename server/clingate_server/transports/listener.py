"""Where the sidecar listens, and whom it lets in."""

import hmac
import ipaddress
import socket
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import grpc


class ListenError(ValueError):
    """The sidecar cannot, or must not, listen as it was told to."""


@dataclass(frozen=True, kw_only=True)
class Security:
    token: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    allow_unauthenticated: bool = False

    def __post_init__(self) -> None:
        given = self.tls_cert or self.tls_key or self.tls_client_ca
        if given and not (self.tls_cert and self.tls_key):
            raise ListenError("TLS needs both --tls-cert and --tls-key.")
        token = self.token
        if token is not None and not (token and token.isascii() and token.isprintable()):
            raise ListenError("The token must be one line of printable ASCII, and not empty.")

    @property
    def authenticates(self) -> bool:
        return bool(self.token or self.tls_client_ca)

    def check_reach(self, address: str, local: bool) -> None:
        if not (local or self.authenticates or self.allow_unauthenticated):
            raise ListenError(
                f"{address} is open to other machines, and nothing authenticates callers. Set "
                "CLINGATE_TOKEN or --tls-client-ca, or pass --allow-unauthenticated."
            )

    def ssl_context(self) -> ssl.SSLContext | None:
        if not self.tls_cert:
            return None
        # The default context would trust client certificates from the system's authorities.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.tls_cert, self.tls_key, password="")
            if self.tls_client_ca:
                context.load_verify_locations(self.tls_client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except ssl.SSLError:
            raise ListenError(
                "Cannot load the TLS files. They must be PEM, with --tls-cert and --tls-key a pair."
            ) from None
        return context

    def accepts(self, authorization: str) -> bool:
        scheme, _, token = authorization.partition(" ")
        return not self.token or (
            scheme.lower() == "bearer" and hmac.compare_digest(token.encode(), self.token.encode())
        )


class Listener:
    """`HOST:PORT` or `unix:PATH`, checked on creation, before the model is loaded."""

    def __init__(self, address: str, security: Security) -> None:
        self.security = security
        self.local = True
        self._path = None
        if address.startswith("unix:"):
            self._path = Path(address.removeprefix("unix:").removeprefix("//")).absolute()
            self._target = f"unix:{self._path}"
            return
        host, port = resolve(address, "--listen as HOST:PORT or unix:PATH")
        self.local = host.is_loopback
        self._target = f"[{host}]:{port}" if host.version == 6 else f"{host}:{port}"
        security.check_reach(address, self.local)

    def bind(self, server: grpc.Server) -> str:
        """Listen, and return the address that clients dial."""
        credentials = self._credentials()
        # gRPC would unlink a live socket and take its place.
        if self._path and _answers(self._path):
            raise ListenError(f"{self._target} is in use. Stop that server, or change --listen.")
        try:
            if credentials:
                port = server.add_secure_port(self._target, credentials)
            else:
                port = server.add_insecure_port(self._target)
        except RuntimeError:
            causes = "It is in use, or not this process's to use. Change --listen"
            if credentials:
                causes += ", or check that --tls-cert and --tls-key are a matching pair in PEM"
            raise ListenError(f"Cannot listen on {self._target}. {causes}.") from None
        return self._target if self._path else f"{self._target.rpartition(':')[0]}:{port}"

    def _credentials(self) -> grpc.ServerCredentials | None:
        cert, key, ca = self.security.tls_cert, self.security.tls_key, self.security.tls_client_ca
        if not (cert and key):
            return None
        return grpc.ssl_server_credentials(
            [(key.read_bytes(), cert.read_bytes())],
            root_certificates=ca.read_bytes() if ca else None,
            require_client_auth=ca is not None,
        )


def resolve(address: str, form: str) -> tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]:
    """One IP address. Given a name with several, gRPC would be content to bind any one of them."""
    try:
        url = urlsplit(f"//{address}")
        if url.hostname and url.port is not None and url.netloc == address:
            host = url.hostname if ":" in url.hostname else socket.gethostbyname(url.hostname)
            return ipaddress.ip_address(host), url.port
    except (ValueError, OSError):
        pass
    raise ListenError(f"Cannot listen on {address}. Give {form}.")


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return path.is_socket() and probe.connect_ex(str(path)) == 0
