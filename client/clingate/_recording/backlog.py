"""Work that a call does not wait for: a bounded queue and its thread, one for each process."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import current_process
from queue import SimpleQueue
from typing import Any, TypeAlias

Pending: TypeAlias = Future[Any] | asyncio.Future[Any]

_CAPACITY = 10_000
_PATIENCE_SECONDS = 5.0
_BY_PROCESS: dict[int, "Backlog"] = {}


class Backlog:
    """`add` takes no lock, because the garbage collector may call it to close a stream."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(32, "clingate-shadow")
        self._queue: SimpleQueue[tuple[Callable[[], None], threading.Event]] = SimpleQueue()
        self._unfinished: dict[threading.Event, None] = {}

    @property
    def full(self) -> bool:
        return len(self._unfinished) >= _CAPACITY

    def add(self, job: Callable[[], None], after: Pending | None) -> None:
        """Queues a job once `after` is done."""
        finished = threading.Event()
        self._unfinished[finished] = None
        if after is None or after.done():
            self._queue.put((job, finished))
            # A pool kills its workers without warning, so they leave nothing for later.
            if current_process().daemon:
                finished.wait(_PATIENCE_SECONDS)
        else:
            after.add_done_callback(lambda _: self._queue.put((job, finished)))

    def start(self) -> None:
        # It runs at exit as atexit does, and in multiprocessing's children, where that does not.
        from multiprocessing.util import Finalize

        Finalize(None, self.flush, exitpriority=0)
        threading.Thread(target=self._work, name="clingate-record", daemon=True).start()

    def flush(self) -> None:
        """Waits for the jobs added so far, for as long as they keep finishing."""
        if not all(finished.wait(_PATIENCE_SECONDS) for finished in self._unfinished.copy()):
            logging.getLogger("clingate").warning(
                "Gave up waiting for %d records. The disk, label= or the fast path is stuck.",
                len(self._unfinished),
            )

    def _work(self) -> None:
        while True:
            job, finished = self._queue.get()
            with suppress(BaseException):  # the user's label= may even call sys.exit
                job()
            del self._unfinished[finished], job  # the job holds patient text
            finished.set()


def current() -> Backlog:
    """This process's own. What a parent had queued when it forked is the parent's to write."""
    pid = os.getpid()
    if pid not in _BY_PROCESS and _BY_PROCESS.setdefault(pid, fresh := Backlog()) is fresh:
        fresh.start()
    return _BY_PROCESS[pid]


def started() -> Backlog | None:
    return _BY_PROCESS.get(os.getpid())
