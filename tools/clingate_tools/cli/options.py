"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Address = Annotated[
    str | None, Option(help="A running gate. Without one, the model is loaded in this process.")
]
Models = Annotated[
    list[str] | None,
    Option(
        help="A folder made by `clingate fit`, to serve beside the shipped questions; repeat it "
        "for more. Also a Medical-OpenJev checkpoint (its folder, or OWNER/NAME:TIER on the hub), "
        "or a folder made by `clingate train`, which takes the shipped bundle's place."
    ),
]
Encoder = Annotated[
    Path | None,
    Option(
        exists=True,
        file_okay=False,
        help="A folder made by `clingate download`. Only format-1 bundles need it.",
    ),
]
Device = Annotated[
    str, Option(help="Where the encoder and any checkpoint run: cpu, cuda or cuda:N.")
]
MaxError = Annotated[
    float, Option(min=0, max=1, help="The highest share of wrong answers among those acted on.")
]
Data = Annotated[
    Path | None, Option(exists=True, file_okay=False, help="The folder of public data sets.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
