"""Reloads the bundles of a process that only serves, even while it is idle."""

import threading
from queue import Empty, SimpleQueue

from clingate_server.engine.live import CHECK_SECONDS, Live
from clingate_server.transports import tuning


def start(live: Live, hangups: SimpleQueue[object], *, watch: bool) -> None:
    """On each of `hangups`, when the engine breaks, and with `watch`, when the files change."""
    threading.Thread(target=_reload, args=(live, hangups, watch), daemon=True).start()


def _reload(live: Live, hangups: SimpleQueue[object], watch: bool) -> None:
    while True:
        before = live.engine.info
        try:
            hangups.get(timeout=CHECK_SECONDS)
        except Empty:
            if live.engine.broken and not live.refused:
                live.reload()
            elif watch:
                live.reload(if_stale=True)
        else:
            while not hangups.empty():  # one reload serves them all
                hangups.get()
            live.reload()
        if live.engine.info is not before:
            tuning.after_reload()
