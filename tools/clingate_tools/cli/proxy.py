"""`clingate proxy`."""

import logging
import pkgutil
import sys
from contextlib import ExitStack
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import BadParameter, Option

from clingate import Gate
from clingate_tools.cli.options import Address, Models
from clingate_tools.interrupts import abrupt

if TYPE_CHECKING:
    from clingate_server.engine.live import Live
    from clingate_server.transports.in_process import InProcess

READY = "clingate proxy is listening on"


def _secret_file(help: str) -> Any:
    return Option(exists=True, dir_okay=False, help=help, rich_help_panel="Security")


def proxy(
    upstream: Annotated[str, Option(help="The LLM's API, such as https://api.openai.com.")],
    listen: Annotated[str, Option(help="HOST:PORT. Port 0 picks a free one.")] = "127.0.0.1:8787",
    routes: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="A TOML file of the calls to put to the gate."),
    ] = None,
    record: Annotated[
        Path | None,
        Option(
            file_okay=False,
            metavar="DIR",
            help="Log calls here, patient text and all, for `clingate sites` and `clingate fit`.",
        ),
    ] = None,
    redact: Annotated[
        str | None,
        Option(
            metavar="MODULE:FUNCTION", help="Passes each text through this before it is logged."
        ),
    ] = None,
    address: Address = None,
    model: Models = None,
    metrics: Annotated[str | None, Option(help="HOST:PORT for /metrics and /healthz.")] = None,
    grace: Annotated[
        float, Option(min=0, help="Seconds that calls in hand get to finish after SIGTERM.")
    ] = 20,
    proxy_token: Annotated[
        str | None,
        Option(
            help="Callers must send this in the header X-Clingate-Token. Prefer the variable: "
            "`ps` shows flags.",
            rich_help_panel="Security",
        ),
    ] = None,
    tls_cert: Annotated[Path | None, _secret_file("The proxy's certificate chain.")] = None,
    tls_key: Annotated[Path | None, _secret_file("Its private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, _secret_file("Require client certificates signed by this authority.")
    ] = None,
) -> None:
    """Put the gate in front of an OpenAI or Anthropic API: point the SDK's base URL here."""
    if address and model:
        raise BadParameter("With --address, give --model to that gate's `clingate serve`.")

    import uvloop

    from clingate_server.telemetry.export import exporting
    from clingate_server.transports.listener import Security
    from clingate_server.transports.metrics_server import MetricsServer
    from clingate_tools.proxy import routes as routes_file
    from clingate_tools.proxy.handler import Handler
    from clingate_tools.proxy.server import Server
    from clingate_tools.proxy.site_log import SiteLog
    from clingate_tools.proxy.upstream import Upstream, base_url

    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    url = base_url(upstream)
    security = Security(
        token=proxy_token, tls_cert=tls_cert, tls_key=tls_key, tls_client_ca=tls_client_ca
    )
    server = Server(listen, security)
    if not (server.local or tls_cert):
        logging.warning("Without --tls-cert, keys and patient text cross the network unencrypted.")
    sys.path.append(str(Path.cwd()))  # for the modules that --redact and the routes name
    redactor = _function(redact) if redact else None
    log = SiteLog(record, redactor) if record else None
    monitor = MetricsServer(metrics) if metrics else None

    with ExitStack() as stack:
        stack.enter_context(exporting("clingate-proxy", *([monitor.reader] if monitor else [])))
        # Without routes nothing is asked, so no model is loaded. Closing a gate flushes the logs.
        own = routes and not address
        gate = stack.enter_context(_in_process(model) if own else Gate(address))
        bundles = _watched(gate) if own else None

        def read() -> list[routes_file.Route]:
            found = routes_file.read(routes, gate, record, redactor) if routes else []
            if found and not address:  # a sidecar may be down, or about to get the bundle
                routes_file.check_served(found, gate)
            return found

        def reload() -> list[routes_file.Route]:
            if bundles:
                bundles.reload()
            return read()

        def ready(own_url: str) -> None:
            about = f"upstream {url.host}, routes {len(handler.routes)}"
            if monitor:
                monitor.start()
                about += f", metrics on {monitor.address}"
            print(f"{READY} {own_url} ({about})", flush=True)

        handler = Handler(Upstream(url), read(), log)
        uvloop.run(server.run(handler, ready, reload, grace))


def _in_process(models: list[str] | None) -> Gate:
    # By default, a chunk on its way through would wait 5 ms for a thread that is deciding.
    sys.setswitchinterval(0.0005)
    with abrupt():
        return Gate.in_process(model=models or (), escalate_on_bad_model=False, watch=False)


def _watched(gate: Gate) -> "Live":
    """As the sidecar does: reloads changed bundles even when idle, and reports them in metrics."""
    from clingate_server.telemetry.recorder import observe
    from clingate_server.transports import reloading

    live = cast("InProcess", gate._transport).live
    observe(live)
    reloading.start(live, SimpleQueue(), watch=True)
    return live


def _function(name: str) -> Any:
    try:
        if callable(function := pkgutil.resolve_name(name)):
            return function
    except (ImportError, AttributeError, ValueError):
        pass
    raise ValueError(f"--redact: {name} is not a function. For f in ./scrub.py, give scrub:f.")
