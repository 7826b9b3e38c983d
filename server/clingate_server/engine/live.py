"""The engine in service. When its bundles change, a new one takes its place between two calls."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.decider import Counts, Decider
from clingate_server.engine.sources import file_stamps

_log = logging.getLogger(__name__)
CHECK_SECONDS = 1.0
# Files must stand still for this long, so that a copy under way is not taken for a bad bundle.
_SETTLE_SECONDS = 0.3


@dataclass(slots=True)
class _Term:
    engine: Decider
    calls: int = 0


class Live:
    """`load` makes an engine from the files of `sources`. If it fails at the start, `stand_in`
    serves in its place, or without one the error is raised."""

    def __init__(
        self,
        load: Callable[[], Decider],
        sources: Sequence[str | Path] = (),
        stand_in: Decider | None = None,
    ) -> None:
        self._load, self._sources = load, sources
        self._changed, self._reloading = threading.Condition(), threading.Lock()
        self._ended = Counts()
        # Whether the files, as last read, were refused.
        self.refused = False
        self._seen = file_stamps(sources)
        try:
            engine = load()
        except Exception as error:
            if stand_in is None:
                raise
            _log.error("No model is loaded, so every call will escalate. %s", error)
            engine = stand_in
        # The last is in service. One before it is finishing its calls.
        self._terms = [_Term(engine)]

    @property
    def engine(self) -> Decider:
        """For its limits and description. To ask it anything, use `held`."""
        return self._terms[-1].engine

    @contextmanager
    def held(self) -> Iterator[Decider]:
        """One engine for the whole of a call."""
        with self._changed:
            term = self._terms[-1]
            term.calls += 1
        try:
            yield term.engine
        finally:
            with self._changed:
                term.calls -= 1
                if term is not self._terms[-1]:
                    self._changed.notify_all()

    def describe(self, asks: Sequence[pb.Ask]) -> pb.InfoResponse:
        with self.held() as engine:
            info = pb.InfoResponse(retrospective=bool(asks) and engine.is_retrospective(asks))
            info.MergeFrom(engine.info)
        return info

    def counts(self) -> Counts:
        with self._changed:
            return Counts.total([self._ended, *(term.engine.counts() for term in self._terms)])

    def reload(self, *, if_stale: bool = False) -> None:
        """Read the bundles again. If they are bad, the engine in service stays."""
        with self._reloading:
            if if_stale and not self._stale():
                return
            found = self._settled()
            self.refused = isinstance(found, str)
            if isinstance(found, str):
                serving = self.engine.info.bundle_hash or "none"
                _log.error("The change is refused, and bundle %s serves on. %s", serving, found)
                return
            with self._changed:
                self._terms.append(_Term(found))
                self._changed.wait_for(lambda: not self._terms[0].calls)
                old, self._terms = self._terms[0].engine, self._terms[1:]
                self._ended = Counts.total([self._ended, old.counts().ended()])
            old.close()
            was = old.info.bundle_hash or "none"
            _log.warning("Bundle %s now serves, in place of %s.", found.info.bundle_hash, was)

    def _stale(self) -> bool:
        return file_stamps(self._sources) != self._seen

    def _settled(self) -> Decider | str:
        """An engine, or why there is none, from files that did not change while they were read."""
        while True:
            self._seen = file_stamps(self._sources)
            time.sleep(_SETTLE_SECONDS)
            if self._stale():
                continue
            try:
                engine = self._load()
            except Exception as error:
                if not self._stale():
                    return str(error)
            else:
                if not self._stale():
                    return engine
                engine.close()
