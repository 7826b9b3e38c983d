"""What the commands whose pages take a review share: its flag, and the way to `clingate fit`."""

from collections.abc import Sequence
from pathlib import Path
from shlex import join
from typing import TYPE_CHECKING, Annotated

from typer import Option

from clingate import GateError

if TYPE_CHECKING:
    from clingate_agents.review import Review, Verdict

ReviewFile = Annotated[
    Path | None,
    Option(
        exists=True, dir_okay=False, help="A review that the page saved, to use in the outputs."
    ),
]


def check_exportable(review: "Review", verdicts: Sequence["Verdict"]) -> None:
    if not any(verdict.label for verdict in verdicts):
        raise GateError(f"There is nothing to export. {review.summary(verdicts)}")


def fit_command(path: Path, name: str, out: Path, *flags: str, reviewed: bool) -> str:
    # Seeing an answer sways a reviewer, so the certificate must say that they did.
    source = ["--labelled-by", "reviewers who saw the proposed answers"] if reviewed else []
    return join(["clingate", "fit", str(path), "--name", name, "--out", str(out), *flags, *source])
