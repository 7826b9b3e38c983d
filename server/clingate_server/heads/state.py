"""What every kind of head reads, and what it must do to be served."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple, Protocol

from clingate_server.heads.outputs import Outputs
from clingate_server.reading import Encoded, Estimate, Query
from clingate_text import Fact


class State(NamedTuple):
    """At least one fact, encoded and pooled once for all the questions of a request."""

    facts: Sequence[Fact]
    encoded: Sequence[Encoded]
    # The full bundle's. They may be retrained, so a head bundle uses them only to withhold an act.
    outputs: Outputs
    # The same for one fact, by its index, as if it were the whole state. Each is worked out once.
    alone: Callable[[int], Outputs]
    # Whether the domain check finds it off topic or unreadable.
    outside: bool
    turns: int = 1
    as_of: date | None = None
    # In words.
    longest_turn: int = 0


class Head(Protocol):
    """Answers some questions. Threads share it."""

    def texts(self, query: Query) -> Sequence[Fact]:
        """What must be encoded beside the state, to come back as `query.encoded`."""

    def estimate(self, state: State, queries: Sequence[Query]) -> Sequence[Estimate]:
        """One for each query, in the order of its question's options, whatever the others are."""
