"""Encodes each fact once, for work outside the engine: fitting, evaluating and training."""

from collections.abc import Iterable, Mapping

from clingate_server.encoder.encoder import Encoder
from clingate_server.reading import Encoded
from clingate_text import Fact


class Memo:
    """It keeps every fact that it is given. Serving uses the engine's bounded cache instead."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._known: dict[Fact, Encoded] = {}

    def __call__(self, facts: Iterable[Fact]) -> Mapping[Fact, Encoded]:
        """These facts and all earlier ones. Many at once is quicker than a few at a time."""
        if new := [fact for fact in facts if fact not in self._known]:
            self._known |= self._encoder.encoded(new)
        return self._known
