"""Shares one caller's windows among idle cores.

Each thread takes whole windows through every layer. Threads that shared each of the graph's
operators would have to meet two hundred times a run, and leave no core for the caller's other work.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue

from clingate_server.reading import Floats

# Under this many tokens, a share saves less than it costs to wake a thread and start a run.
_LEAST_TOKENS = 16

_Work = Callable[[], Floats]


def shares(sizes: Sequence[int], threads: int, head_start: float) -> list[list[int]]:
    """Indexes of windows for each thread, in even loads. The first is the caller's own, and is
    lighter by `head_start` tokens."""
    count = min(threads, len(sizes), sum(sizes) // _LEAST_TOKENS)
    if count < 2:
        return [list(range(len(sizes)))]
    *rest, smallest = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
    # The caller always has one: until it is in the runtime, it holds the lock that the others need.
    found: list[list[int]] = [[smallest], *([] for _ in range(count - 1))]
    loads = [head_start + sizes[smallest], *[0] * (count - 1)]
    for index in rest:
        lightest = loads.index(min(loads))
        found[lightest].append(index)
        loads[lightest] += sizes[index]
    return found


def start(work: _Work, helpers: int) -> _Work:
    """Returns what gives the result, and does the work itself if no helper has begun it."""
    future = Future[Floats]()
    _inbox(os.getpid(), helpers).put((work, future))
    return lambda: work() if future.cancel() else future.result()


@cache
def _inbox(pid: int, helpers: int) -> SimpleQueue[tuple[_Work, Future[Floats]]]:
    """A forked child needs threads of its own. An executor's would stop with the main thread."""
    inbox = SimpleQueue[tuple[_Work, Future[Floats]]]()

    def serve() -> None:
        while True:
            _do(*inbox.get())

    for _ in range(helpers):
        threading.Thread(target=serve, name="clingate-encoder", daemon=True).start()
    return inbox


def _do(work: _Work, future: Future[Floats]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
