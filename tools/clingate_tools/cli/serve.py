"""`clingate serve`. Its options are the sidecar's settings."""

import logging
import os
import signal
import sys
import threading
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from clingate_server.engine.limits import Limits
from clingate_server.transports import tuning
from clingate_server.transports.listener import Listener, ListenError, Security
from clingate_tools.cli.options import Device, Encoder, Models
from clingate_tools.embedded import READY
from clingate_tools.interrupts import abrupt

if TYPE_CHECKING:
    from clingate_server.transports.metrics_server import MetricsServer

_log = logging.getLogger(__name__)
_UNENCRYPTED = "Without --tls-cert, requests and tokens cross the network unencrypted."


def _load(help: str, least: int = 0) -> Any:
    return Option(min=least, help=help, rich_help_panel="Load")


def _limit(help: str) -> Any:
    return Option(min=1, metavar="N", help=help, rich_help_panel="Limits")


def _secret_file(help: str) -> Any:
    return Option(exists=True, dir_okay=False, help=help, rich_help_panel="Security")


def serve(
    listen: Annotated[
        str, Option(help="HOST:PORT or unix:PATH. Port 0 picks a free one.")
    ] = "127.0.0.1:50051",
    http: Annotated[
        str | None,
        Option(help="HOST:PORT for Jev's protocol, POST /v1/systemone, beside gRPC."),
    ] = None,
    metrics: Annotated[
        str | None,
        Option(help="HOST:PORT for /metrics and /healthz. `clingate stats` reads 127.0.0.1:9465."),
    ] = None,
    model: Models = None,
    escalate_on_bad_model: Annotated[
        bool,
        Option(
            "--escalate-on-bad-model",
            help="If the model cannot be loaded, start anyway and have every call escalate. "
            "Also start, without exporting, if an OTEL_* variable is bad.",
        ),
    ] = False,
    watch: Annotated[
        bool, Option(help="Reload when the files of a --model change. SIGHUP always reloads.")
    ] = True,
    encoder: Encoder = None,
    device: Device = "cpu",
    accept_uncertified: Annotated[
        list[str] | None,
        Option(metavar="QUESTION", help="Act on its uncertified threshold, with no error bound."),
    ] = None,
    threads: Annotated[
        int, _load("Cores to encode on. 0 takes all that the CPU quota and affinity allow.")
    ] = 0,
    workers: Annotated[
        int,
        Option(
            min=0,
            help="Processes that share those cores. 0: one for each, from four cores up to eight.",
            # The agents' own --workers has the usual variable.
            envvar="CLINGATE_SERVE_WORKERS",
            allow_from_autoenv=False,
            rich_help_panel="Load",
        ),
    ] = 0,
    cache_mb: Annotated[int, _load("Memory for encoded facts. 0 turns the cache off.")] = 16,
    max_queue: Annotated[int, _load("Requests that may wait for the encoder.")] = 64,
    max_streams: Annotated[int, _load("Streams that may be open at once.", 1)] = 16,
    drain_delay: Annotated[
        float, _load("Seconds to keep serving after SIGTERM, while failing health checks.")
    ] = 0,
    grace: Annotated[float, _load("Seconds that calls in hand then get to finish.")] = 20,
    max_connection_age: Annotated[
        float, _load("Seconds until callers reconnect, and so find new replicas. 0 is never.")
    ] = 0,
    max_request_bytes: Annotated[int, _limit("Bytes in a request.")] = Limits.max_request_bytes,
    max_facts: Annotated[int, _limit("Facts in a state.")] = Limits.max_facts,
    max_fact_tokens: Annotated[int, _limit("Tokens in one fact.")] = Limits.max_fact_tokens,
    max_tokens: Annotated[int, _limit("Tokens in a state and its subjects.")] = Limits.max_tokens,
    max_questions: Annotated[int, _limit("Questions in a request.")] = Limits.max_questions,
    token: Annotated[
        str | None,
        Option(
            help="A bearer token that callers must send. Prefer the variable: `ps` shows flags.",
            rich_help_panel="Security",
        ),
    ] = None,
    token_file: Annotated[Path | None, _secret_file("A file that holds the token.")] = None,
    tls_cert: Annotated[Path | None, _secret_file("The server's certificate chain.")] = None,
    tls_key: Annotated[Path | None, _secret_file("Its private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, _secret_file("Require client certificates signed by this authority.")
    ] = None,
    allow_unauthenticated: Annotated[
        bool,
        Option(
            "--allow-unauthenticated",
            help="Listen beyond loopback with no token or client certificates.",
            rich_help_panel="Security",
        ),
    ] = False,
    stop_with_stdin: Annotated[bool, Option(hidden=True)] = False,
) -> None:
    """Run the sidecar."""
    if token and token_file:
        raise ListenError("Both a token and --token-file are set. Give one of them.")
    security = Security(
        token=token_file.read_text("utf-8-sig").strip() if token_file else token,
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_client_ca=tls_client_ca,
        allow_unauthenticated=allow_unauthenticated,
    )
    listener = Listener(listen, security)
    tuning.before_imports()

    limits = Limits(
        max_request_bytes=max_request_bytes,
        max_facts=max_facts,
        max_fact_tokens=max_fact_tokens,
        max_tokens=max_tokens,
        max_questions=max_questions,
    )
    hangups = _signals("SIGHUP")
    with ExitStack() as stack:
        with abrupt():
            from loky import cpu_count

            from clingate_server.engine.settings import Settings
            from clingate_server.telemetry.recorder import Recorder
            from clingate_server.transports import reloading
            from clingate_server.transports.grpc_server import GrpcServer
            from clingate_server.transports.workers.pool import Workers, how_many

            web = None
            if http:
                from clingate_server.transports.http_server import HttpServer

                web = HttpServer(http, security)
            if not tls_cert and not all(each.local for each in (listener, web) if each):
                _log.warning(_UNENCRYPTED)
            threads = threads or cpu_count()
            tuning.limit_heaps(threads)
            monitor, exported = _telemetry(stack, metrics, forgiving=escalate_on_bad_model)
            settings = Settings(
                model=tuple(model or ()),
                encoder=encoder,
                device=device,
                accept_uncertified=tuple(accept_uncertified or ()),
                escalate_on_bad_model=escalate_on_bad_model,
                watch=watch,
                threads=threads,
                cache_mb=cache_mb,
            )
            workers = how_many(workers, settings)
            load = settings.engine if workers == 1 else partial(Workers, workers, settings)
            live = settings.live(partial(load, limits, max_queue), limits, max_queue)
        stops = _stop_requests(stop_with_stdin)
        recorder = Recorder(live) if exported else None
        server = GrpcServer(
            live,
            listener,
            recorder,
            max_streams,
            max_connection_age=max_connection_age,
            grace=grace,
        )
        about = f"bundle {live.engine.info.bundle_hash[:12] or 'none'}, threads {threads}"
        if workers > 1:
            about += f", workers {workers}"
        if web:
            web.start(live, recorder, max_connection_age)
            about += f", systemone on {web.url}"
        tuning.before_serving()
        if monitor:
            monitor.start()
            about += f", metrics on {monitor.address}"
        print(f"{READY} {server.address} ({about})", flush=True)
        if stop_with_stdin:
            # The parent reads that line only. A console exporter would fill the pipe.
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        reloading.start(live, hangups, watch=watch)
        _wait_for(stops)
        if web:
            web.begin_drain(drain_delay, grace)
        server.drain(drain_delay, grace)
        if web:
            web.join()


def _telemetry(
    stack: ExitStack, metrics: str | None, *, forgiving: bool
) -> "tuple[MetricsServer | None, bool]":
    """The metrics port, and whether anything is exported. The SDK reads variables on import too."""
    monitor = None

    def start() -> bool:
        nonlocal monitor
        from clingate_server.telemetry.export import exporting

        if metrics and not monitor:
            from clingate_server.transports.metrics_server import MetricsServer

            monitor = MetricsServer(metrics)
        return stack.enter_context(exporting("clingate", *([monitor.reader] if monitor else [])))

    try:
        exported = start()
    except (ListenError, ModuleNotFoundError):
        raise
    except Exception as error:  # the SDK has no error type of its own
        cause = f"An OTEL_* variable cannot be used. {type(error).__name__}: {error}"
        if not forgiving:
            raise ValueError(cause) from None
        _log.error("Every OTEL_* variable is ignored, so nothing is sent. %s", cause)
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            del os.environ[name]
        exported = start()
    return monitor, exported


def _signals(*names: str) -> SimpleQueue[object]:
    # Unlike an Event, this may be set from a signal handler without deadlock.
    received: SimpleQueue[object] = SimpleQueue()
    for name in signal.Signals.__members__.keys() & names:  # Windows has no SIGHUP
        signal.signal(signal.Signals[name], lambda number, frame: received.put(number))
    return received


def _stop_requests(with_stdin: bool) -> SimpleQueue[object]:
    stops = _signals("SIGTERM", "SIGINT")
    if with_stdin:
        # The parent holds the other end, which closes however the parent dies.
        threading.Thread(target=lambda: stops.put(os.read(0, 1)), daemon=True).start()
    return stops


def _wait_for(stops: SimpleQueue[object]) -> None:
    # A signal that lands on another thread, or just before the wait, is handled only on waking.
    while True:
        with suppress(Empty):
            stops.get(timeout=0.2)
            return
