"""`clingate download`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from clingate_tools.cli.writable import check_writable


def download(folder: Annotated[Path, Argument(file_okay=False, help="Where to put it.")]) -> None:
    """Fetch the encoder that format-1 bundles need, for a machine without a network."""
    from clingate_server.bundles.download import fetch_encoder

    folder.mkdir(parents=True, exist_ok=True)
    check_writable(folder)
    saved = fetch_encoder(folder)
    print(f"The encoder is in {saved}. Give that folder as --encoder or CLINGATE_ENCODER.")
