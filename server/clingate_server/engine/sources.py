"""Finds what `--model` names, and sees when it changes, without importing a runtime."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from clingate_server.bundles import folder as bundle
from clingate_server.bundles.download import fetch
from clingate_server.bundles.errors import BundleError
from clingate_server.heads.checkpoint import published

_HUB_NAME = re.compile(r"((\w[\w.-]*)/\w[\w.-]*):(\w[\w-]*)", re.ASCII)
_LOADED = (*bundle.LOADED, *published.FILES, published.CALIBRATION)


def locate(source: str) -> Path:
    """The folder that a --model names."""
    folder, hub = Path(source), _HUB_NAME.fullmatch(source)
    # Where the owner is a local folder, this is a mistyped path, and the hub should not hear of it.
    if hub and not Path(hub[2]).exists():
        cure = "Check the name and the tier, or download that folder elsewhere and give its path."
        return fetch(hub[1], [f"{hub[3]}/{file}" for file in published.FILES], "main", cure)
    if not folder.is_dir():
        raise BundleError(
            f"{source} is not a folder. Give a bundle's or a checkpoint's folder, or a hub name "
            "with its tier, such as fancc28/Medical-OpenJev:derm."
        )
    if not any((folder / file).exists() for file in (bundle.MANIFEST, published.SETTINGS)):
        tiers = [str(file.parent) for file in sorted(folder.glob(f"*/{published.SETTINGS}"))]
        raise BundleError(
            f"{source} holds neither {bundle.MANIFEST} nor {published.SETTINGS}. "
            f"Give {' or '.join(tiers) or 'the folder that does'}."
        )
    return folder


def file_stamps(sources: Sequence[str | Path]) -> dict[Path, tuple[int, ...]]:
    """Changes when a file that would be loaded does, or a link on the way to it is moved."""
    stamps: dict[Path, tuple[int, ...]] = {}
    for source, name in product(sources, _LOADED):
        with suppress(OSError):
            found = (file := Path(source, name)).stat()
            stamps[file] = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return stamps


def names_checkpoint(sources: Sequence[str | Path]) -> bool:
    return any(
        _HUB_NAME.fullmatch(str(source)) or Path(source, published.SETTINGS).exists()
        for source in sources
    )
