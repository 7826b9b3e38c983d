"""Shares the encoder between requests. It has no threads: the callers do the work.

A caller who finds a lane free encodes at once. Others wait in line. When a lane comes free, the
first in line takes it, and encodes in one batch for itself and those behind it.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from clingate_server.encoder.tokens import Ids
from clingate_server.engine.errors import Abandoned, Overloaded
from clingate_server.reading import Encoded

# For this long after two requests overlap, each batch keeps to one core.
_CROWDED_SECONDS = 0.25

Alive = Callable[[], bool]
Meanwhile = Callable[[], object] | None


@dataclass(slots=True)
class Job:
    """Part of one request. A request has one job in line at a time, so large ones take turns."""

    tokens: Sequence[Ids]
    size: int
    alive: Alive
    meanwhile: Meanwhile
    encoded: list[Encoded] = field(default_factory=list)
    encode_seconds: float = 0.0
    error: Exception | None = None
    leads: "list[Job] | None" = None
    turn: threading.Lock = field(default_factory=threading.Lock)


class EncodeQueue:
    def __init__(
        self,
        encode: Callable[[Sequence[Ids], bool, Meanwhile], list[Encoded]],
        *,
        lanes: int,
        max_waiting: int,
        batch_tokens: int,
    ) -> None:
        self.capacity = lanes + max_waiting
        self.batches = 0
        self.jobs = 0
        self._encode = encode
        self._batch_tokens = batch_tokens
        self._free_lanes = lanes
        self._admitted = 0
        self._crowded_until = 0.0
        self._line: deque[Job] = deque()
        self._lock = threading.Lock()

    @property
    def depth(self) -> int:
        return len(self._line)

    def crowd(self) -> None:
        """Notes that requests overlap, here or in another worker."""
        self._crowded_until = time.perf_counter() + _CROWDED_SECONDS

    @contextmanager
    def admit(self, *, wait: bool) -> Iterator[None]:
        """Hold a place for a whole request, so that none is turned away half done."""
        with self._lock:
            if self._admitted >= self.capacity and not wait:
                raise Overloaded("The queue is full. Retry, add cores, or raise --max-queue.")
            if self._admitted:
                self.crowd()
            self._admitted += 1
        try:
            yield
        finally:
            with self._lock:
                self._admitted -= 1

    def encode(
        self,
        tokens: Sequence[Ids],
        alive: Alive,
        meanwhile: Callable[[int, int], object] | None = None,
    ) -> Iterator[Job]:
        """Encode in order, yielding each part as it is done. While other cores encode a part,
        `meanwhile` may be called with its start and end."""

        def part(start: int, end: int, size: int) -> Job:
            beside = partial(meanwhile, start, end) if meanwhile else None
            return self._complete(Job(tokens[start:end], size, alive, beside))

        start = size = 0
        for index, fact in enumerate(tokens):
            if size and size + len(fact) > self._batch_tokens:
                yield part(start, index, size)
                start, size = index, 0
            size += len(fact)
        yield part(start, len(tokens), size)

    def _complete(self, job: Job) -> Job:
        job.turn.acquire()
        with self._lock:
            self._line.append(job)
            if self._free_lanes:
                self._free_lanes -= 1
                self._pass_lane()
        job.turn.acquire()
        if job.leads:
            batch, job.leads = job.leads, None
            self._lead(batch)
        if job.error:
            raise job.error
        return job

    def _pass_lane(self) -> None:
        """Give a lane to the first in line who is still wanted. The caller holds the lock."""
        batch: list[Job] = []
        size = 0
        while self._line and not (batch and size + self._line[0].size > self._batch_tokens):
            job = self._line.popleft()
            if job.alive():
                batch.append(job)
                size += job.size
            else:
                job.error = Abandoned()
                job.turn.release()
        if batch:
            self.batches += 1
            self.jobs += len(batch)
            batch[0].leads = batch
            batch[0].turn.release()
        else:
            self._free_lanes += 1

    def _lead(self, batch: list[Job]) -> None:
        try:
            start = time.perf_counter()
            alone = self._admitted == 1 and start > self._crowded_until
            tokens = [fact for job in batch for fact in job.tokens]
            encoded = iter(self._encode(tokens, alone, batch[0].meanwhile))
            for job in batch:
                job.encode_seconds = time.perf_counter() - start
                job.encoded = list(islice(encoded, len(job.tokens)))
        except BaseException as error:
            # Ctrl-C is for this caller alone, but the others must not go on without their vectors.
            for job in batch[1:]:
                job.error = error if isinstance(error, Exception) else Abandoned()
            raise
        finally:
            with self._lock:
                self._pass_lane()
            for job in batch[1:]:
                job.turn.release()
