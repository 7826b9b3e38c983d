"""Loads the model once, and forks the workers, which share its memory and so cannot differ.

It is run with a socket to the sidecar, and then one for each worker. Down a worker's socket the
sidecar sends connections, each for one call at a time. When it closes them, all of this ends.
"""

import logging
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from clingate.v1 import gate_pb2 as pb
from clingate_server.reading import Posted
from clingate_server.transports import tuning
from clingate_server.transports.outcome import attempt

if TYPE_CHECKING:
    from clingate_server.engine.engine import Engine

_log = logging.getLogger("clingate_server.worker")
_RESTART_SECONDS = 0.2


def main(sidecar: Connection, doors: list[socket.socket]) -> None:
    # A signal to the whole group must leave the sidecar time to drain.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    tuning.before_imports()
    with sidecar:
        settings, limits, max_queue, lanes = sidecar.recv()
        tuning.limit_heaps(lanes + 1)  # one for the threads that help a lone request
        try:
            engine = settings.engine(limits, max_queue, forks=True, lanes=lanes)
        except Exception as error:
            sidecar.send(str(error))
            return
        sidecar.send(engine.info.SerializeToString())
    tuning.before_serving()
    running = {_fork(engine, door, doors): door for door in doors}
    while running:
        pid, status = os.wait()
        door = running.pop(pid)
        if status:
            _log.error(
                "A worker ended with %d. Starting another.", os.waitstatus_to_exitcode(status)
            )
            time.sleep(_RESTART_SECONDS)
            running[_fork(engine, door, doors)] = door


def _fork(engine: "Engine", door: socket.socket, doors: list[socket.socket]) -> int:
    if pid := os.fork():
        return pid
    for other in doors:
        if other is not door:
            other.close()
    while descriptors := socket.recv_fds(door, 1, 1)[1]:
        threading.Thread(target=_serve, args=(engine, Connection(descriptors[0]))).start()
    os._exit(0)


def _serve(engine: "Engine", line: Connection) -> None:
    with line, suppress(EOFError, OSError):
        while True:
            crowded, message = line.recv()
            if crowded:
                engine.queue.crowd()
            outcome = attempt(partial(_answer, engine, line, *message))
            line.send((outcome, os.getpid(), engine.counts()))


def _answer(
    engine: "Engine", line: Connection, data: bytes, decide: bool, wait: bool, posted: Posted | None
) -> Any:
    request = pb.DecideRequest.FromString(data)
    if not decide:
        return engine.is_retrospective(request.asks)
    # The sidecar hangs up when its caller stops waiting.
    decision = engine.decide(request, lambda: not line.poll(), wait=wait, posted=posted)
    return decision.SerializeToString()


if __name__ == "__main__":
    first, *rest = map(int, sys.argv[1:])
    with suppress(EOFError, BrokenPipeError):  # the sidecar stopped while this one was loading
        main(Connection(first), [socket.socket(fileno=each) for each in rest])
