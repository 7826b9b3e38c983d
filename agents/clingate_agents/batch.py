"""Runs many patients at once."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from typing import TypeVar

from clingate import InvalidRequestError

T = TypeVar("T")
R = TypeVar("R")


def run_batch(
    work: Callable[[T], R],
    items: Sequence[T],
    *,
    workers: int,
    on_done: Callable[[R], object] | None = None,
    stop: threading.Event | None = None,
) -> list[R]:
    """`work` on each item, in the items' order. `on_done` is called in the caller's thread.

    After Ctrl-C or an error no more items start, and those under way are waited for, so that
    replies already paid for reach the journal. `stop` is then set, for work that can end early.
    """
    if workers < 1:
        raise InvalidRequestError("workers must be 1 or more.")
    pool = ThreadPoolExecutor(workers, thread_name_prefix="clingate")
    try:
        # The copied context keeps each item's spans under the caller's.
        futures = [pool.submit(copy_context().run, work, item) for item in items]
        for future in as_completed(futures):
            result = future.result()
            if on_done:
                on_done(result)
        return [future.result() for future in futures]
    except BaseException:
        if stop:
            stop.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
