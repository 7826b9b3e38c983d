"""Stands in for the engine when the model could not be loaded, so that callers escalate."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.decider import Counts
from clingate_server.engine.errors import NoModel
from clingate_server.engine.limits import Limits
from clingate_server.engine.queue import Alive
from clingate_server.reading import Posted


class Unloaded:
    """`capacity` is that of the engine that may take its place."""

    broken = False

    def __init__(self, limits: Limits, capacity: int) -> None:
        self.limits, self.capacity = limits, capacity
        # Info answers, with no questions, so an agent that waits for the gate still starts.
        self.info = pb.InfoResponse(version=version("clingate"))

    def is_retrospective(self, asks: Sequence[pb.Ask]) -> bool:
        return False

    def decide(
        self,
        request: pb.DecideRequest,
        alive: Alive,
        *,
        wait: bool = False,
        posted: Posted | None = None,
    ) -> NoReturn:
        raise NoModel("The gate could not load its model. Its log gives the cause.")

    def counts(self) -> Counts:
        return Counts()

    def close(self) -> None:
        """It holds nothing."""
