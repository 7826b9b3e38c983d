"""`clingate train`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option


def train(
    data: Annotated[Path, Option(exists=True, file_okay=False, help="The public data sets.")],
    out: Annotated[Path, Option(file_okay=False, help="The new bundle's folder.")],
    criteria: Annotated[
        bool,
        Option(
            "--criteria",
            help="Train `inclusion` and `exclusion` instead, on the shipped encoder, and print "
            "their cross-validated figures. Under a minute, without torch.",
        ),
    ] = False,
    predictions: Annotated[
        Path | None,
        Option(dir_okay=False, help="With --criteria: a JSONL file for out-of-fold predictions."),
    ] = None,
    seed: int = 0,
    epochs: Annotated[int, Option(min=1, help="Passes of the encoder over the examples.")] = 10,
    objective: Annotated[
        Literal["log", "scores", "rlcd"], Option(help="What the lexical heads optimise.")
    ] = "log",
    device: Annotated[str, Option(help="Where torch trains the encoder.")] = "cpu",
    encoder: Annotated[
        Path | None,
        Option(
            exists=True,
            file_okay=False,
            help="A full bundle whose encoder is kept, so that bundles fitted on it still open. "
            "Only the heads and the vetoes are fitted, in minutes.",
        ),
    ] = None,
) -> None:
    """Train and certify the shipped questions from the public data. About an hour on a CPU."""
    if out.exists() and any(out.iterdir()):
        raise ValueError(f"{out} is not empty. Give --out a new folder.")
    if predictions and not (criteria and predictions.parent.is_dir()):
        raise ValueError("--predictions needs --criteria, and a file in a folder that exists.")

    if criteria:
        from clingate_lab.criteria.pipeline import train as train_criteria

        card = train_criteria(data, out, predictions)
    else:
        from clingate_lab import pipeline

        card = pipeline.train(
            data, out, encoder, seed=seed, epochs=epochs, objective=objective, device=device
        )
    print(f"{card}\nServe it with: clingate serve --model {out}")
