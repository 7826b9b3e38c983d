"""Encoded facts, kept by content within a budget of bytes."""

import hashlib
import os
import threading
from collections.abc import Iterable, Sequence

from cachetools import LRUCache

from clingate_server.reading import Encoded
from clingate_text import Fact

# An entry's key, tuple, two array headers and dictionary slots.
_OVERHEAD = 700


def _size(encoded: Encoded) -> int:
    return encoded.vector.nbytes + encoded.terms.nbytes + _OVERHEAD


class Cache:
    def __init__(self, max_bytes: int) -> None:
        self.hits = 0
        self.misses = 0
        self._entries = LRUCache[bytes, Encoded](max_bytes, _size)
        self._lock = threading.Lock()
        # With a secret, a key cannot be matched against the digests of guessed sentences.
        self._hasher = hashlib.blake2b(key=os.urandom(16), digest_size=16)

    @property
    def bytes_used(self) -> int:
        return int(self._entries.currsize)

    def key(self, fact: Fact) -> bytes:
        hasher = self._hasher.copy()
        hasher.update(f"{len(fact.context)}:{fact.context}{fact.text}".encode())
        return hasher.digest()

    def find(self, keys: Sequence[bytes]) -> dict[bytes, Encoded]:
        with self._lock:
            found = {key: self._entries[key] for key in keys if key in self._entries}
            self.hits += len(found)
            self.misses += len(keys) - len(found)
        return found

    def keep(self, entries: Iterable[tuple[bytes, Encoded]]) -> None:
        with self._lock:
            for key, encoded in entries:
                if _size(encoded) <= self._entries.maxsize:
                    self._entries[key] = encoded
