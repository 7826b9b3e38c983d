"""Keeps Ctrl-C quiet while libraries load."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def abrupt() -> Iterator[None]:
    """Ctrl-C ends the process at once. A C extension would make an ImportError of the exception."""
    usual = threading.current_thread() is threading.main_thread()
    usual &= signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if usual:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        if usual:
            signal.signal(signal.SIGINT, signal.default_int_handler)
