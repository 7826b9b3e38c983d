"""`clingate fit`."""

import os
import re
from collections.abc import Iterator, Sequence
from json import dumps
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, BadParameter, Option

from clingate_server.cli.options import Device, Encoder, Json, Models
from clingate_server.cli.terminal import plain_console

T = TypeVar("T")
_NAME = re.compile(r"\w[\w.-]{0,63}")


def fit(
    files: Annotated[
        list[Path],
        Argument(
            exists=True,
            dir_okay=False,
            metavar="FILE...",
            help="A labelled CSV or JSONL file, or decision logs from wrap(record=...).",
        ),
    ],
    name: Annotated[str, Option(help="The name by which to ask the question.")],
    out: Annotated[Path, Option(file_okay=False, help="The bundle's folder.")],
    retrospective: Annotated[
        bool,
        Option(
            "--retrospective",
            help="The question is about a record, and no patient is waiting: no emergency check.",
        ),
    ] = False,
    calibrate_only: Annotated[
        bool,
        Option("--calibrate-only", help="Train nothing: certify the served question NAME on FILE."),
    ] = False,
    text_column: Annotated[str, Option(help="A labelled file's column of states.")] = "text",
    label_column: Annotated[str, Option(help="A labelled file's column of answers.")] = "label",
    takes_subject: Annotated[
        bool, Option("--takes-subject", help="The question is about the column `subject`.")
    ] = False,
    instructions: Annotated[
        str | None,
        Option(help="Also answer the ad hoc question with these words, and the labels as options."),
    ] = None,
    question: Annotated[str | None, Option(help="Which, if the logs hold several.")] = None,
    outcomes: Annotated[
        bool, Option("--outcomes", help="Learn the logs' true outcomes, not the LLM's replies.")
    ] = False,
    labelled_by: Annotated[
        str | None, Option(help="Who made the labels, for the certificate to name.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Decides the folds.")] = 0,
    model: Models = None,
    encoder: Encoder = None,
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """Train and certify your own question, from labelled cases or from recorded LLM calls."""
    if not _NAME.fullmatch(name):
        raise BadParameter("--name takes up to 64 letters, digits, dots, dashes and underscores.")
    if name == "ad_hoc":
        raise BadParameter("ad_hoc is the name of every unfitted question. Give another --name.")
    if calibrate_only and (retrospective or takes_subject or instructions):
        raise BadParameter(
            "--calibrate-only leaves the question as it is, so it takes no --retrospective, "
            "--takes-subject or --instructions."
        )

    from dataclasses import replace

    from loky import cpu_count

    from clingate_server.bundles import folder as bundle
    from clingate_server.fitting import log, pipeline, report
    from clingate_server.fitting.examples import from_file
    from clingate_server.model.model import Model

    logs = all(map(log.is_log, files))
    if logs and (takes_subject or instructions):
        raise BadParameter("a log defines its question: give no --takes-subject or --instructions.")
    if not logs and (len(files) > 1 or question or outcomes):
        raise BadParameter("several files, --question and --outcomes are for decision logs only.")
    _check_out(out, "recertified" if calibrate_only else "fitted")
    served = Model.load(model or (), encoder=encoder, threads=cpu_count(), device=device)
    asked = served.questions.get(name)
    if calibrate_only and not asked:
        raise ValueError(
            f"{name} is not served. Give --name one of: {', '.join(served.questions)}."
        )
    if not calibrate_only and asked:
        raise ValueError(
            f"{name} is already served. Give another --name, or add --calibrate-only to certify "
            "it on your data."
        )

    if logs:
        examples = log.examples_of(log.read(files, question), name, asked, on_outcomes=outcomes)
    else:
        examples = from_file(
            files[0],
            name,
            asked,
            text_column=text_column,
            label_column=label_column,
            takes_subject=takes_subject,
            instructions=instructions,
        )
    examples = replace(examples, labelled_by=labelled_by or examples.labelled_by)
    if retrospective:
        marked = examples.question.model_copy(update={"retrospective": True})
        examples = replace(examples, question=marked)
    result = (pipeline.recertify if calibrate_only else pipeline.fit)(
        served, examples, seed, _track
    )

    # A question that was fitted here has to be served with its new certificates.
    summary = report.summary(examples, result, out, model or () if calibrate_only else ())
    text = "\n".join(report.lines(summary))
    bundle.write(result.bundle, f"# {name}\n\n{text}\n", out)
    print(dumps(summary, indent=2) if json else f"{text}\nServe it with: {summary['serve']}")


def _check_out(out: Path, kind: str) -> None:
    from clingate_server.bundles import folder as bundle

    bundle.check_writable(out)
    above = next(folder for folder in out.resolve().parents if folder.exists())
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise ValueError(f"Cannot write in {above}. Give another --out.")
    try:
        earlier = bundle.read(out).manifest
    except bundle.BundleError:
        return  # nothing there can be served, so nothing is lost
    # New certificates, above all, must not take the place of the weights that they certify.
    if getattr(earlier, "kind", "") != kind:
        raise ValueError(
            f"{out} holds the bundle {earlier.name}, which is of another kind and would be lost. "
            "Give another --out."
        )


def _track(items: Sequence[T], title: str) -> Iterator[T]:
    """A progress bar on a terminal. A log gets a line as each step starts."""
    from rich.progress import track

    console = plain_console(stderr=True)
    if not console.is_terminal:
        console.print(f"{title}...")
    yield from track(items, title, console=console, transient=True, disable=not console.is_terminal)
