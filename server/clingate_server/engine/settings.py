"""The model's settings, which the sidecar and an in-process gate share, and the engine for them."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from loky import cpu_count
from pydantic import BaseModel, ConfigDict, DirectoryPath, NonNegativeInt

from clingate_server.engine.decider import Decider
from clingate_server.engine.limits import Limits
from clingate_server.engine.live import Live
from clingate_server.engine.sources import names_checkpoint
from clingate_server.engine.unloaded import Unloaded

if TYPE_CHECKING:
    from clingate_server.engine.engine import Engine

_log = logging.getLogger(__name__)


class Settings(BaseModel):
    """`clingate serve` describes each, as the flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: tuple[str | Path, ...] = ()
    encoder: DirectoryPath | None = None
    device: str = "cpu"
    accept_uncertified: tuple[str, ...] = ()
    escalate_on_bad_model: bool = False
    watch: bool = False
    threads: NonNegativeInt = 0
    cache_mb: NonNegativeInt = 16

    @property
    def lanes(self) -> int:
        return self.threads or int(cpu_count())

    @property
    def uses_torch(self) -> bool:
        return self.device != "cpu" or names_checkpoint(self.model)

    def engine(
        self, limits: Limits, max_queue: int, *, forks: bool = False, lanes: int = 0
    ) -> "Engine":
        """If the process `forks`, torch gets no threads of its own: they would not survive it.

        A worker has only its share of the `lanes`, but a lone request may still use every core.
        """
        # Imported here, so that a sidecar with workers never loads the runtime itself.
        from clingate_server.engine.engine import Engine
        from clingate_server.engine.model import Model

        model = Model.load(
            [*map(str, self.model)],
            encoder=self.encoder,
            threads=1 if forks and self.uses_torch else self.lanes,
            device=self.device,
            cache_mb=self.cache_mb,
        )
        return Engine(
            model,
            limits=limits,
            uncertified=self.accept_uncertified,
            lanes=lanes or self.lanes,
            max_queue=max_queue,
            cache_mb=self.cache_mb,
        )

    def live(self, load: Callable[[], Decider], limits: Limits, max_queue: int) -> Live:
        stand_in = Unloaded(limits, self.lanes + max_queue) if self.escalate_on_bad_model else None
        live = Live(load, self.model, stand_in)
        for name in self.accept_uncertified:
            _log.warning("%s acts on an uncertified threshold: no error rate is promised.", name)
        return live
