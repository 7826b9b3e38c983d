"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Address = Annotated[
    str | None, Option(help="A running gate. Without one, an embedded gate is started.")
]
Models = Annotated[
    list[str] | None,
    Option(help="A bundle's folder or hub name, served beside the shipped one. Repeatable."),
]
MaxError = Annotated[
    float, Option(min=0, max=1, help="The highest share of wrong answers among those acted on.")
]
Data = Annotated[
    Path | None, Option(exists=True, file_okay=False, help="The folder of public data sets.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
