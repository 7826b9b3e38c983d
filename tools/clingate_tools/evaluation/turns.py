"""A recorded state as the sidecar reads it, and as it stood after each of its earlier turns."""

from collections.abc import Iterator

from clingate.v1 import gate_pb2 as pb
from clingate_server.encoder.encoder import Encoder
from clingate_server.engine.limits import Limits
from clingate_server.engine.request import given_of
from clingate_server.question import Question
from clingate_server.reading import EVIDENCE
from clingate_tools.evaluation.cases import State

_LIMITS = Limits()
# Every turn up to the 20th, and then one for each 5% of growth, so that cost stays linear.
_ASKED = frozenset(round(1.05**step) for step in range(205))


def state_of(recorded: pb.State, encoder: Encoder) -> State:
    """It has no label yet. A state that the sidecar would refuse is refused in the same way."""
    given = given_of(pb.DecideRequest(state=recorded), encoder, _LIMITS)
    return State(
        given.facts, frozenset(), turns=given.turns, raw=given.raw, other_turns=given.other_turns
    )


def carries(question: Question) -> bool:
    """Whether a case's label also judges an answer that is given at an earlier turn."""
    # Whether evidence suffices, shows an emergency or bears out a subject changes as it grows.
    return not (question.name in ("sufficient", "emergency") or question.takes_subject)


def before(recorded: pb.State, whole: State, encoder: Encoder) -> list[State]:
    """The states that an agent would have asked about before `whole`, under its label."""
    states: list[State] = []
    for part in _parts(recorded) if whole.turns > 1 else ():
        state = state_of(part, encoder)
        if state.facts and state.turns < whole.turns:
            states.append(state._replace(right=whole.right, as_of=whole.as_of))
    return states


def _parts(recorded: pb.State) -> Iterator[pb.State]:
    text, facts, messages = recorded.text, recorded.facts, recorded.messages
    ends = [(0, 0)] * bool(text) + [(count + 1, 0) for count in range(len(facts))]
    ends += [(len(facts), at + 1) for at, turn in enumerate(messages) if turn.role in EVIDENCE]
    for turn, (listed, said) in enumerate(ends[:-1], 1):
        if turn in _ASKED:
            yield pb.State(text=text, facts=facts[:listed], messages=messages[:said])
