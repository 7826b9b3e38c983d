"""The decision log on disk: JSON Lines, private to its owner, shared by any number of writers."""

import errno
import json
import os
import stat
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from clingate._errors import InvalidRequestError
from clingate._recording.labels import as_text

_VERSION = 1
_PRIVATE = 0o600


def record_outcome(path: str | os.PathLike[str], decision_id: str, label: object) -> None:
    """Attaches the true answer, in the terms of `label=`, to a recorded call.

    `path` is the call's log or another file. It is written at once, and may raise OSError.
    """
    text = as_text(label)
    if not (isinstance(decision_id, str) and decision_id):
        raise InvalidRequestError("decision_id must be a decision's id: last_decision().id.")
    if not text:
        raise InvalidRequestError("label must be the true answer: text, a number or a bool.")
    append(located(path), "outcome", decision_id, time.time(), {"label": text})


def located(path: str | os.PathLike[str]) -> Path:
    """Absolute, so that a later change of directory does not move the log."""
    if not (isinstance(path, str | os.PathLike) and os.fspath(path)):
        raise InvalidRequestError('The log must be given as a path, such as "calls.jsonl".')
    return Path(path).expanduser().absolute()


def append(path: Path, kind: str, id: str, when: float, fields: Mapping[str, Any]) -> None:
    """Opens the file for each line, so that it may be rotated or removed at any time."""
    import fcntl  # here, so that the rest of the client imports on Windows

    stamp = datetime.fromtimestamp(when, UTC).isoformat(timespec="microseconds")
    record = {"version": _VERSION, "kind": kind, "id": id, "time": stamp, **fields}
    line = json.dumps(record, allow_nan=False).encode() + b"\n"
    file = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, _PRIVATE)
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        found = os.fstat(file)
        if stat.S_ISREG(found.st_mode):
            if stat.S_IMODE(found.st_mode) != _PRIVATE:
                os.fchmod(file, _PRIVATE)
            if found.st_size and os.pread(file, 1, found.st_size - 1) != b"\n":
                line = b"\n" + line  # a crash or a full disk tore the last line
        if os.write(file, line) < len(line):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    finally:
        # Closing would not unlock it if a child forked meanwhile holds a copy.
        try:
            fcntl.flock(file, fcntl.LOCK_UN)
        finally:
            os.close(file)
