"""Files that hold patient text, and so are for their owner's eyes only."""

import json
import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from clingate import InvalidRequestError

_HEADER = b'{"clingate_journal": 1}\n'


def write_private(path: Path, text: str) -> None:
    """With mode 0600, and whole or not at all."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
        path.write_text(text, encoding="utf-8", newline="")
        return
    path = path.resolve()
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", errors="replace", newline="") as file:
            file.write(text)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


class Journal:
    """Values by key, on disk as soon as they are put. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self._values: dict[str, Any] = {}
        kept = path.read_bytes() if path.exists() else b""
        if kept and not kept.startswith(_HEADER):
            raise InvalidRequestError(f"{path} is not a journal of LLM replies. Name another file.")
        for line in kept.splitlines()[1:]:
            with suppress(TypeError, ValueError):  # a line that a crash tore
                key, value = json.loads(line)
                self._values[key] = value
        self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab")
        path.chmod(0o600)
        self._append(_HEADER if not kept else b"" if kept.endswith(b"\n") else b"\n")

    def get(self, key: str) -> Any:
        """What an earlier run put, or None."""
        return self._values.get(key)

    def put(self, key: str, value: Any) -> None:
        self._append(f"{json.dumps([key, value])}\n".encode())

    def close(self) -> None:
        self._file.close()

    def _append(self, line: bytes) -> None:
        with self._lock:
            self._file.write(line)
            self._file.flush()
        os.fsync(self._file.fileno())
