"""What every kind of head reads, and what it must do to be served."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple, Protocol

from clingate_server.model.facts import Fact
from clingate_server.model.heads import Heads
from clingate_server.model.reading import Encoded, Estimate, Query


class State(NamedTuple):
    """At least one fact, encoded and pooled once for all the questions of a request."""

    facts: Sequence[Fact]
    encoded: Sequence[Encoded]
    # The full bundle's own heads. `heads.evidence` is the pooled state.
    heads: Heads
    as_of: date | None = None


class Head(Protocol):
    """Answers some questions. Threads share it."""

    def texts(self, query: Query) -> Sequence[Fact]:
        """What must be encoded beside the state, to come back as `query.encoded`."""

    def estimate(self, state: State, queries: Sequence[Query]) -> Sequence[Estimate]:
        """One for each query, in the order of its question's options, whatever the others are."""
