"""The model's settings, which the sidecar and an in-process gate share, and the engine for them."""

import logging
from pathlib import Path

from loky import cpu_count
from pydantic import BaseModel, ConfigDict, DirectoryPath, NonNegativeInt

from clingate_server.engine.engine import Engine
from clingate_server.engine.limits import Limits
from clingate_server.engine.model import Model
from clingate_server.engine.unloaded import Unloaded

_log = logging.getLogger(__name__)


class Settings(BaseModel):
    """`clingate serve` describes each, as the flag of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: tuple[str | Path, ...] = ()
    encoder: DirectoryPath | None = None
    device: str = "cpu"
    accept_uncertified: tuple[str, ...] = ()
    escalate_on_bad_model: bool = False
    threads: NonNegativeInt = 0
    cache_mb: NonNegativeInt = 16

    def engine(self, limits: Limits, max_queue: int, *, spread: bool) -> Engine | Unloaded:
        """With `spread`, the runtime keeps threads of its own, to put a lone call on all cores."""
        lanes = self.threads or cpu_count()
        try:
            model = Model.load(
                [*map(str, self.model)],
                encoder=self.encoder,
                threads=lanes if spread else 1,
                device=self.device,
                cache_mb=self.cache_mb,
            )
            engine = Engine(
                model,
                limits=limits,
                uncertified=self.accept_uncertified,
                lanes=lanes,
                max_queue=max_queue,
                cache_mb=self.cache_mb,
            )
        except Exception as error:
            if not self.escalate_on_bad_model:
                raise
            _log.error("No model is loaded, so every call will escalate. %s", error)
            return Unloaded(limits)
        for name in self.accept_uncertified:
            _log.warning("%s acts on an uncertified threshold: no error rate is promised.", name)
        return engine
