"""What the commands that call an LLM share: its flags, the outputs and the progress bar."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from clingate_tools.cli.terminal import plain_console
from clingate_tools.cli.writable import check_writable

if TYPE_CHECKING:
    from clingate_agents import LLM

LlmUrl = Annotated[
    str | None,
    Option(help="The base URL of an OpenAI-compatible server. Key: CLINGATE_LLM_API_KEY."),
]
LlmModel = Annotated[str | None, Option(help="The server's name for the model.")]
LlmMaxTokens = Annotated[int | None, Option(min=1, help="The longest reply, with any reasoning.")]
LlmTimeout = Annotated[float, Option(min=0.001, help="Seconds to wait for a reply.")]
Workers = Annotated[int, Option(min=1, max=256, help="How many patients are worked on at once.")]
Prices = Annotated[
    tuple[float, float] | None,
    Option(metavar="IN OUT", help="What the LLM's tokens cost by the million, in and out."),
]
Journal = Annotated[
    Path | None,
    Option(
        dir_okay=False,
        help="Keeps the LLM's replies, so that a rerun repeats no call. "
        "Default: the first output's name, plus .journal.",
    ),
]


@contextmanager
def open_llm(
    url: str | None,
    model: str | None,
    max_tokens: int | None = None,
    timeout: float = 120,
    journal: Path | None = None,
) -> Iterator["LLM | None"]:
    """The LLM that the flags name, or None if they name none."""
    if url is None and model is None:
        yield None
        return
    if url is None or model is None:
        raise BadParameter("give both --llm-url and --llm-model, or neither.")
    from clingate_agents import LLM

    options = {"max_tokens": max_tokens} if max_tokens else {}
    with LLM(url, model, timeout=timeout, options=options, journal=journal) as llm:
        yield llm


def journal_for(journal: Path | None, *outputs: Path | None) -> Path | None:
    """The journal that was asked for or, failing that, one beside the first output."""
    files = (path for path in outputs if path and (path.is_file() or not path.exists()))
    return journal or next((path.with_name(f"{path.name}.journal") for path in files), None)


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Before any work, so that no call is paid for and then lost."""
    taken = [path.resolve() for path in inputs]
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise BadParameter(f"the folder of {path} does not exist.")
        # In a folder of records, the next run would read it as a patient.
        if any(path.resolve().is_relative_to(other) for other in taken):
            raise BadParameter(f"{path} is among the inputs, or is named twice. Put it elsewhere.")
        check_writable(path)
        taken.append(path.resolve())


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[object], None]]:
    """Gives the function to call as each item is done. A log gets a line for each tenth."""
    from rich.progress import MofNCompleteColumn, Progress

    console = plain_console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    shown = console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=not shown) as bar:
        task, done = bar.add_task(title, total=total), 0

        def advance(_: object) -> None:
            nonlocal done
            done += 1
            bar.advance(task)
            if not shown and total >= 10 and done * 10 % total < 10:
                console.print(f"{title}: {done:,} of {total:,}")

        yield advance
