"""What a fitted question takes from outside its bundle. Each can only withhold an act."""

from collections.abc import Sequence
from typing import NamedTuple

from clingate_server.encoder.encoder import Encoder
from clingate_server.heads.fitted.settings import Allowed
from clingate_server.heads.state import State
from clingate_server.reading import Query
from clingate_server.vetoes.legibility import in_known_script, legible
from clingate_text import Fact

# They are certified together, but only those that enough of the cases were in.
POPULATIONS = ONE_TURN, SEVERAL_TURNS = "fitted", "fitted_turns"


class Checks(NamedTuple):
    outside: bool
    # The share of tokens that are in facts that the gate cannot read.
    illegible: float
    turns: int

    def population(self, choice: str, allowed: Allowed) -> str | None:
        if self.outside and choice not in allowed.off_topic:
            return None
        if self.illegible > allowed.illegible or self.turns < allowed.min_turns:
            return None
        return ONE_TURN if self.turns == 1 else SEVERAL_TURNS


def checks(state: State, queries: Sequence[Query], encoder: Encoder) -> list[Checks]:
    known, unread = encoder.tokens.vocabulary.__contains__, 0
    for fact, encoded in zip(state.facts, state.encoded, strict=True):
        unread += encoded.tokens * (not legible(fact, known))
    share = unread / sum(each.tokens for each in state.encoded)
    # A subject may be a code or a bare name, so only its script is checked.
    return [
        Checks(state.outside, share if in_known_script([Fact(query.subject)]) else 1, state.turns)
        for query in queries
    ]
