"""Encoded facts, kept by content within a budget of bytes."""

import hashlib
import os
import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cachetools import LRUCache

from clingate_server.reading import Encoded, Notes
from clingate_text import Fact

# An entry's key, tuples, notes, two array headers and dictionary slots.
_OVERHEAD = 850


class Entry(NamedTuple):
    encoded: Encoded
    notes: Notes


def _size(entry: Entry) -> int:
    return entry.encoded.vector.nbytes + entry.encoded.terms.nbytes + _OVERHEAD


class Cache:
    def __init__(self, max_bytes: int) -> None:
        self.hits = 0
        self.misses = 0
        self._entries = LRUCache[bytes, Entry](max_bytes, _size)
        self._lock = threading.Lock()
        # With a secret, a key cannot be matched against the digests of guessed sentences.
        self._hasher = hashlib.blake2b(key=os.urandom(16), digest_size=16)

    @property
    def bytes_used(self) -> int:
        return int(self._entries.currsize)

    def find(self, facts: Sequence[Fact]) -> dict[Fact, Entry]:
        keys = {fact: self._key(fact) for fact in facts}
        with self._lock:
            entries = self._entries
            found = {fact: entries[key] for fact, key in keys.items() if key in entries}
            self.hits += len(found)
            self.misses += len(keys) - len(found)
        return found

    def keep(self, entries: Iterable[tuple[Fact, Entry]]) -> None:
        room = self._entries.maxsize
        fitting = [(self._key(fact), entry) for fact, entry in entries if _size(entry) <= room]
        with self._lock:
            self._entries.update(fitting)

    def _key(self, fact: Fact) -> bytes:
        hasher = self._hasher.copy()
        hasher.update(f"{len(fact.context)}:{fact.context}{fact.text}".encode())
        return hasher.digest()
