"""What a transport needs of an engine, whether it is in this process, in workers, or missing."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, Self

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.limits import Limits
from clingate_server.engine.queue import Alive
from clingate_server.reading import Posted


class Counts(NamedTuple):
    hits: int = 0
    misses: int = 0
    jobs: int = 0
    batches: int = 0
    # These two are levels. The others only grow.
    cache_bytes: int = 0
    depth: int = 0

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*parts, strict=True)))

    def ended(self) -> Self:
        """What an engine that is gone still adds to the total."""
        return self._replace(cache_bytes=0, depth=0)


class Decider(Protocol):
    limits: Limits
    info: pb.InfoResponse
    # How many requests may be encoding, or waiting to.
    capacity: int

    def decide(
        self,
        request: pb.DecideRequest,
        alive: Alive,
        *,
        wait: bool = False,
        posted: Posted | None = None,
    ) -> pb.DecideResponse: ...

    def is_retrospective(self, asks: Sequence[pb.Ask]) -> bool: ...

    def counts(self) -> Counts: ...

    @property
    def broken(self) -> bool:
        """Whether it should be replaced though its files have not changed."""

    def close(self) -> None:
        """Called once no request is in hand."""
