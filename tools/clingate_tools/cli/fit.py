"""`clingate fit`."""

import re
from collections.abc import Iterator, Sequence
from json import dumps, loads
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, TypeVar

from typer import Argument, BadParameter, Option

from clingate_tools.cli import labelling
from clingate_tools.cli.llm_options import (
    Journal,
    LlmMaxTokens,
    LlmModel,
    LlmTimeout,
    LlmUrl,
    Prices,
    Workers,
    check_outputs,
    open_llm,
)
from clingate_tools.cli.options import Device, Encoder, Json, Models
from clingate_tools.cli.terminal import plain_console
from clingate_tools.cli.transcript_options import FILES, Prompts, Since, Until, filter_of

T = TypeVar("T")
_NAME = re.compile(r"\w[\w.-]{0,63}")


def fit(
    files: Annotated[list[Path], Argument(exists=True, metavar="FILE...", help=FILES)],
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
    text_column: Annotated[str, Option(help="A table's column of states.")] = "text",
    label_column: Annotated[
        str, Option(help="A table's column of answers, or their field in JSON replies.")
    ] = "label",
    takes_subject: Annotated[
        bool, Option("--takes-subject", help="The question is about the column `subject`.")
    ] = False,
    levels: Annotated[
        str | None,
        Option(help="Fit a score, whose labels are these levels, lowest first: low,medium,high."),
    ] = None,
    all_labels: Annotated[
        bool,
        Option("--all-labels", help="Every case has one of these labels: do not check for others."),
    ] = False,
    asked_once: Annotated[
        bool,
        Option("--asked-once", help="You ask only about finished cases: test no earlier turn."),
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
    since: Since = None,
    until: Until = None,
    prompt: Prompts = None,
    ask_llm: labelling.AskLlm = False,
    option: labelling.Options = None,
    estimate: labelling.Estimate = False,
    save_labels: labelling.SaveLabels = None,
    llm_url: LlmUrl = None,
    llm_model: LlmModel = None,
    llm_max_tokens: LlmMaxTokens = None,
    llm_timeout: LlmTimeout = 120,
    prices: Prices = None,
    journal: Journal = None,
    workers: Workers = 4,
    seed: Annotated[int, Option(min=0, help="Decides the folds.")] = 0,
    model: Models = None,
    encoder: Encoder = None,
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """Train and certify your own question, from labelled cases, recorded calls or your LLM."""
    if not _NAME.fullmatch(name):
        raise BadParameter("--name takes up to 64 letters, digits, dots, dashes and underscores.")
    if name == "ad_hoc":
        raise BadParameter("ad_hoc is the name of every unfitted question. Give another --name.")
    if calibrate_only and (retrospective or takes_subject or instructions or levels or all_labels):
        raise BadParameter(
            "--calibrate-only leaves the question as it is, so it takes no --retrospective, "
            "--takes-subject, --levels, --all-labels or --instructions."
        )
    if not ask_llm and (option or estimate or save_labels):
        raise BadParameter("--option, --estimate and --save-labels need --ask-llm.")
    if ask_llm and not (llm_url and llm_model):
        raise BadParameter("--ask-llm needs --llm-url and --llm-model.")
    if ask_llm and outcomes:
        raise BadParameter("give --ask-llm or --outcomes, not both.")
    if ask_llm and not calibrate_only and not (instructions and (option or levels)):
        raise BadParameter("--ask-llm needs --instructions, and --option for each answer.")

    from dataclasses import replace

    from loky import cpu_count

    from clingate_server.bundles import folder as bundle
    from clingate_server.engine.model import Model
    from clingate_tools import transcripts
    from clingate_tools.evaluation import labelled
    from clingate_tools.fitting import pipeline, report
    from clingate_tools.fitting.examples import Wording
    from clingate_tools.fitting.source import Source

    wording = Wording(
        instructions,
        _levels(levels) if levels is not None else [],
        takes_subject,
        labelling.options_of(option) if option else {},
    )
    wanted = filter_of(since, until, prompt)
    _check_out(
        out, *(("recertified", f"{name}-recertified") if calibrate_only else ("fitted", name))
    )
    found = transcripts.read(
        files,
        wanted,
        text_column=text_column,
        label_column=label_column,
        columns=labelled.COLUMNS,
        labelled=not ask_llm,
    )
    if isinstance(found, list) and (question or outcomes):
        raise BadParameter("--question and --outcomes are for decision logs only.")
    served = Model.load(model or (), encoder=encoder, threads=cpu_count(), device=device)
    replaces = not calibrate_only and name in served.catalogue.replaceable
    asked = None if replaces else served.questions.get(name)
    if calibrate_only and not asked:
        raise ValueError(
            f"{name} is not served. Give --name one of: {', '.join(served.questions)}."
        )
    if not calibrate_only and asked:
        raise ValueError(
            f"{name} is already served, by the bundle {served.catalogue.bundle_of[name]}. To fit "
            f"your own, give another name, such as --name my_{name}. To certify the served one on "
            f"your data, add --calibrate-only; its labels are: {', '.join(asked.options)}."
        )

    source = Source(
        found, served.encoder, name, asked, wording, text_column, label_column, question
    )
    if ask_llm:
        rows, definition = source.unlabelled()
        journal = journal or out.resolve().with_name(f"{out.resolve().name}.journal")
        if not estimate:
            out.resolve().parent.mkdir(parents=True, exist_ok=True)
            check_outputs([journal, save_labels], [*files, out])
        kept = journal if journal.exists() or not estimate else None
        with open_llm(llm_url, llm_model, llm_max_tokens, llm_timeout, kept) as llm:
            assert llm, "both flags were given"
            labeller = labelling.announced(
                llm, definition, rows, prices, as_result=estimate, as_json=json
            )
            if estimate:
                return
            rows, notes = labelling.run(labeller, workers, prices, journal)
        if save_labels:
            labelling.save(rows, save_labels)
        examples = source.labelled_by(llm.model, rows, notes)
    else:
        examples = source.examples(on_outcomes=outcomes, chose_prompts=bool(prompt))
    examples = replace(
        examples, labelled_by=labelled_by or examples.labelled_by, all_labels=all_labels
    )
    if asked_once:
        examples = examples.once()
    if retrospective:
        marked = examples.question.model_copy(update={"retrospective": True})
        examples = replace(examples, question=marked)
    result = (pipeline.recertify if calibrate_only else pipeline.fit)(
        served, examples, seed, _track
    )

    # A question that was fitted here has to be served with its new certificates.
    summary = report.summary(examples, result, out, model or () if calibrate_only else ())
    text = "\n".join(report.lines(summary))
    span = " to ".join(dict.fromkeys([files[0].name, files[-1].name]))
    bundle.write(result.bundle, f"# {name}\n\n{text}\n", out, source=f"{span}: {examples.data}")
    print(dumps(summary, indent=2) if json else f"{text}\nServe it with: {summary['serve']}")


def _levels(listed: str) -> list[str]:
    from clingate_tools.evaluation.labelled import key

    levels = [" ".join(level.split()) for level in listed.split(",")]
    if not (all(levels) and 2 <= len(levels) == len(set(map(key, levels)))):
        raise BadParameter("--levels takes two or more different names, with commas between.")
    return levels


def _check_out(out: Path, kind: str, name: str) -> None:
    from clingate_server.bundles import folder as bundle

    try:
        bundle.check_writable(out)
        above = next(folder for folder in out.resolve().parents if folder.exists())
        TemporaryDirectory(dir=above).cleanup()
    except OSError as error:
        raise ValueError(f"Cannot write {out}: {error.strerror}. Give another --out.") from None
    try:
        # Not `bundle.read`, so that a bundle of any format is protected.
        earlier = loads((out / bundle.MANIFEST).read_bytes())
        held = earlier.get("kind", "full"), earlier["name"]
    except (OSError, ValueError, KeyError, AttributeError):
        return  # nothing there can be served, so nothing is lost
    # New certificates, above all, must not take the place of the weights that they certify.
    if held != (kind, name):
        raise ValueError(
            f"{out} holds the {held[0]} bundle {held[1]}, which would be lost. Give another --out, "
            "or remove that folder."
        )


def _track(items: Sequence[T], title: str) -> Iterator[T]:
    """A progress bar on a terminal. A log gets a line as each step starts."""
    from rich.progress import track

    console = plain_console(stderr=True)
    if not console.is_terminal:
        console.print(f"{title}...")
    yield from track(items, title, console=console, transient=True, disable=not console.is_terminal)
