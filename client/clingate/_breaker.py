"""Keeps callers from each waiting out the deadline of a gate that hangs.

gRPC already fails at once when nothing listens, so only timeouts matter here. A timeout alone
proves little, since the request may have been huge. It starts small probes in the background,
and calls are refused only while those go unanswered.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

import grpc

from clingate.v1 import gate_pb2 as pb

# A decision rather than Info, so that a gate whose model is stuck counts as down.
PROBE = pb.DecideRequest(state=pb.State(text="clingate probe"))
_PATIENCE = 0.25
_INTERVAL = 0.2


class Breaker:
    def __init__(self, probe: Callable[[], "grpc.Future[Any]"]) -> None:
        self._probe = probe
        self._lock = threading.Lock()
        self._silent_since: float | None = None
        self._probing = False

    @property
    def open(self) -> bool:
        since = self._silent_since
        return since is not None and time.monotonic() - since > _PATIENCE

    def answered(self) -> None:
        self._silent_since = None

    def timed_out(self) -> None:
        with self._lock:
            self._silent_since = self._silent_since or time.monotonic()
            if not self._probing:
                self._probing = True
                threading.Thread(target=self._watch, name="clingate-probe", daemon=True).start()

    def _watch(self) -> None:
        while True:
            with self._lock:
                if self._silent_since is None:
                    self._probing = False
                    return
            # Probes overlap, so that one hung replica does not hide the healthy ones.
            try:
                self._probe().add_done_callback(self._probed)
            except ValueError:  # the channel was closed
                return
            time.sleep(_INTERVAL)

    def _probed(self, call: Any) -> None:
        if call.code() is not grpc.StatusCode.DEADLINE_EXCEEDED:
            self.answered()
