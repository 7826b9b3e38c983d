"""Sets up a process that only serves. An in-process gate leaves its host as it is."""

import ctypes
import gc
import logging
import os
import platform
import sys

_M_ARENA_MAX = -8


def before_imports() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    # After a product, BLAS's threads spin on cores that other requests need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    export_in_small_batches()


def export_in_small_batches() -> None:
    # Exporting the SDK's usual 512 spans at once holds up requests for long enough to set the p99.
    os.environ.setdefault("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "48")


def limit_heaps(threads: int) -> None:
    """glibc would keep up to eight heaps a core, each as large as the most that it ever held."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, threads)


def after_reload() -> None:
    """glibc would keep the memory of the model that has gone."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def before_serving() -> None:
    # A call takes the GIL a dozen times. By default it would wait 5 ms for each while another
    # thread splits a long record or exports spans.
    sys.setswitchinterval(0.0005)
    # Spares every later collection from walking all that was imported.
    gc.freeze()
