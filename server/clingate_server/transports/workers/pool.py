"""The sidecar's side of its workers: starts them, and picks one for each call."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from clingate.v1 import gate_pb2 as pb
from clingate_server.bundles.errors import BundleError
from clingate_server.engine.decider import Counts
from clingate_server.engine.errors import Abandoned
from clingate_server.engine.limits import Limits
from clingate_server.engine.queue import Alive
from clingate_server.engine.settings import Settings
from clingate_server.reading import EVIDENCE, Posted
from clingate_server.transports.outcome import Failed, Failure

# On fewer cores, what workers add under load is not worth what passing on a call adds to each.
_LEAST_CORES = 4
# The sidecar's own process cannot pass on more calls than this many can answer.
_MOST = 8
_WATCH_SECONDS = 0.05
_EXIT_SECONDS = 5
_OPENING = 64
_DIED = Failure("INTERNAL", "A worker ended in the middle of the call. See the gate's log.")


def how_many(asked: int, settings: Settings) -> int:
    """Processes that decide, where 0 asks for what suits the cores."""
    possible = hasattr(os, "fork") and not settings.uses_torch
    if asked > 1 and not possible:
        raise ValueError("--workers needs a system that can fork, and no GPU or checkpoint.")
    worthwhile = possible and settings.lanes >= _LEAST_CORES
    return asked or (min(settings.lanes, _MOST) if worthwhile else 1)


@dataclass
class _Worker:
    door: socket.socket
    idle: list[Connection] = field(default_factory=list)
    calls: int = 0
    pid: int = 0


class Workers:
    """They divide the threads, the cache and the queue between them."""

    def __init__(self, count: int, settings: Settings, limits: Limits, max_queue: int) -> None:
        self._lanes, cache_mb, waiting = (
            -(-whole // count) for whole in (settings.lanes, settings.cache_mb, max_queue)
        )
        self.limits, self.capacity = limits, count * (self._lanes + waiting)
        self._lock = threading.Lock()
        # What each process last said, including those that have since ended.
        self._counts: dict[int, Counts] = {}
        ours, theirs = zip(*(socket.socketpair() for _ in range(count)), strict=True)
        self._workers = [*map(_Worker, ours)]
        line, its_line = Pipe()
        passed = [each.fileno() for each in (its_line, *theirs)]
        # -P keeps the working directory, and any module of the user's in it, off the path.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker", *map(str, passed)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=passed,
            start_new_session=True,
        )
        for each in (its_line, *theirs):
            each.close()
        its = settings.model_copy(update={"cache_mb": cache_mb})
        loaded: bytes | str = (
            "The workers ended while loading the model. They may need more memory."
        )
        with line, suppress(EOFError, OSError):
            line.send((its, limits, waiting, self._lanes))
            loaded = line.recv()
        if isinstance(loaded, str):
            self.close()
            raise BundleError(loaded)
        self.info = pb.InfoResponse.FromString(loaded)

    def decide(
        self,
        request: pb.DecideRequest,
        alive: Alive,
        *,
        wait: bool = False,
        posted: Posted | None = None,
    ) -> pb.DecideResponse:
        message = request.SerializeToString(), True, wait, posted
        return pb.DecideResponse.FromString(self._ask(message, request.state, alive))

    def is_retrospective(self, asks: Sequence[pb.Ask]) -> bool:
        message = pb.DecideRequest(asks=asks).SerializeToString(), False, False, None
        try:
            return bool(self._ask(message, pb.State(), lambda: True))
        except Failed:  # Decide will say why
            return False

    def counts(self) -> Counts:
        with self._lock:
            running = {worker.pid for worker in self._workers}
            parts = [its if pid in running else its.ended() for pid, its in self._counts.items()]
            depth = sum([max(worker.calls - self._lanes, 0) for worker in self._workers])
        return Counts.total(parts)._replace(depth=depth)

    @property
    def broken(self) -> bool:
        """Whether the process that replaces workers is gone."""
        return self._process.poll() is not None

    def close(self) -> None:
        for worker in self._workers:
            worker.door.close()
            for line in worker.idle:
                line.close()
        try:
            self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _ask(self, message: object, state: pb.State, alive: Alive) -> Any:
        # Deciding changes nothing, so a call whose worker died may go to one other.
        among = self._workers
        for _ in range(2):
            with self._lock:
                worker = self._pick(among, state)
                crowded = any(each.calls for each in self._workers)
                worker.calls += 1
            try:
                outcome = self._exchange(worker, (crowded, message), alive)
            except (EOFError, OSError):
                among = [each for each in among if each is not worker]
                continue
            finally:
                with self._lock:
                    worker.calls -= 1
            if isinstance(outcome, Failure):
                raise Failed(outcome)
            return outcome
        raise Failed(_DIED)

    def _pick(self, among: Sequence[_Worker], state: pb.State) -> _Worker:
        """The one that has this conversation's earlier turns cached, unless another is freer."""
        opening, later_turn = _conversation(state)
        usual, freest = among[hash(opening) % len(among)], min(among, key=lambda each: each.calls)
        # To wait behind one more call costs less than to encode a conversation again.
        return usual if usual.calls < max(self._lanes, freest.calls + 1) + later_turn else freest

    def _exchange(self, worker: _Worker, message: object, alive: Alive) -> Any:
        line = self._line(worker)
        try:
            line.send(message)
            while not line.poll(_WATCH_SECONDS):
                if not alive():
                    raise Abandoned
            outcome, pid, counts = line.recv()
        except BaseException:
            line.close()
            raise
        with self._lock:
            worker.idle.append(line)
            worker.pid = pid
            # Replies can overtake each other, and a counter must never go down.
            self._counts[pid] = Counts(*map(max, counts, self._counts.get(pid, counts)))
        return outcome

    def _line(self, worker: _Worker) -> Connection:
        with suppress(IndexError):
            while (line := worker.idle.pop()).poll():  # its other end has died
                line.close()
            return line
        line, its = Pipe()
        with its:
            socket.send_fds(worker.door, [b"."], [its.fileno()])
        return line


def _conversation(state: pb.State) -> tuple[str, bool]:
    """What stays the same from one turn to the next, and whether there has been another turn."""
    turns = (turn.content for turn in state.messages if turn.role in EVIDENCE)
    said = filter(None, chain([state.text], state.facts, turns))
    return next(said, "")[:_OPENING], any(said)
