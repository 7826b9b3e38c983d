"""Finds out before the work whether its result can be saved."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile

from typer import BadParameter


def check_writable(path: Path) -> None:
    """Writes a draft, as the real write will: permissions do not show a full or read-only disk."""
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):  # such as /dev/stdout
            if os.access(path, os.W_OK):
                return
            raise BadParameter(f"{path} cannot be written. Put it elsewhere.")
        real = path.resolve()
        folder = real if real.is_dir() else real.parent
        with NamedTemporaryFile(dir=folder, prefix=f".{real.name}.", buffering=0) as draft:
            draft.write(b"\n")
    except OSError as error:
        cause = f"{path} cannot be written: {error.strerror}."
        raise BadParameter(f"{cause} Put it elsewhere.") from None
