"""The table of commands. Each imports what is heavy inside its function, so all start quickly."""

import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from clingate import GateError
from clingate_tools.cli.adjudicate import adjudicate
from clingate_tools.cli.bench import bench
from clingate_tools.cli.calibrate import calibrate
from clingate_tools.cli.consult import consult
from clingate_tools.cli.decide import decide
from clingate_tools.cli.demo import demo
from clingate_tools.cli.download import download
from clingate_tools.cli.eval import eval
from clingate_tools.cli.fit import fit
from clingate_tools.cli.prescreen import prescreen
from clingate_tools.cli.proxy import proxy
from clingate_tools.cli.replay import replay
from clingate_tools.cli.serve import serve
from clingate_tools.cli.sites import sites
from clingate_tools.cli.stats import stats
from clingate_tools.cli.train import train

# To add a command, list its function here. A parameter `max_error` is also CLINGATE_MAX_ERROR.
COMMANDS = (
    demo,
    serve,
    proxy,
    sites,
    decide,
    replay,
    fit,
    eval,
    consult,
    prescreen,
    adjudicate,
    bench,
    stats,
    download,
    train,
    calibrate,
)

# A pretty traceback could show local variables, and so patient text.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in COMMANDS:
    app.command(context_settings={"auto_envvar_prefix": "CLINGATE"})(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"clingate {version('clingate')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Ask before you call the LLM: act, or escalate. Research software, not a medical device."""


def run() -> None:
    """Commands report what a user can mend by raising one of these, with a message fit to print."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every locale has the bars' characters
    try:
        app(prog_name="clingate")
    except (GateError, ValueError, OSError) as error:
        sys.exit(f"clingate: {error}")
