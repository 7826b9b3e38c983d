"""Turns a caller's state and questions into a DecideRequest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, TypeAlias

from clingate._errors import InvalidRequestError, UnreadableError
from clingate._questions import Ask
from clingate._rpc import conversation
from clingate.v1 import gate_pb2 as pb

State: TypeAlias = str | Sequence[Any]


@dataclass(frozen=True, slots=True, repr=False)
class Shown:
    """All that a call would show the LLM: the evidence, and system or developer messages."""

    evidence: State
    instructions: Sequence[Any] = ()


def system(content: Any) -> list[dict[str, Any]]:
    """A system prompt, if there is one, as messages."""
    return [{"role": "system", "content": content}] if content else []


def evidence_in(state: pb.State) -> pb.State:
    """The state without its system and developer turns."""
    kept = [turn for turn in state.messages if turn.role not in conversation.INSTRUCTIONS]
    if len(kept) == len(state.messages):
        return state
    return pb.State(text=state.text, facts=state.facts, messages=kept)


def build(
    state: State | Shown,
    asks: Mapping[str, Ask],
    max_error: float | None,
    include_facts: bool = False,
    as_of: date | str | None = None,
) -> pb.DecideRequest:
    try:
        request = pb.DecideRequest(max_error=max_error, include_facts=include_facts)
        if as_of:
            request.as_of = as_of.isoformat()[:10] if isinstance(as_of, date) else as_of
        for key, ask in asks.items():
            added = request.asks.add(
                key=key,
                subject=ask.subject or "",
                claimed_confidence=ask.claimed_confidence,
                numbers=ask.numbers,
            )
            if isinstance(ask.question, str):
                added.question = ask.question
            else:
                added.ad_hoc.CopyFrom(ask.question.to_proto())
        if isinstance(state, Shown):
            _fill(request.state, state.instructions, strict=True)
            _fill(request.state, state.evidence, strict=True)
        else:
            _fill(request.state, state, strict=False)
    except UnicodeError:
        error: InvalidRequestError = UnreadableError(
            "The text holds a lone surrogate, so it is not valid Unicode. Check how it was decoded."
        )
    except (TypeError, OverflowError):
        error = InvalidRequestError(
            "subject, role, instructions and options must be strings, as_of a date, and "
            "max_error, claimed_confidence and the values of numbers must be numbers."
        )
    else:
        return request
    # Raised out here because protobuf's own error, which holds the text, must not be chained.
    raise error


def _fill(target: pb.State, state: State, *, strict: bool) -> None:
    if isinstance(state, str):
        target.text = state
    elif not isinstance(state, Sequence) or isinstance(state, bytes | bytearray):
        raise InvalidRequestError(
            f"A state is text, a list of facts or a list of chat messages, "
            f"not {type(state).__name__}."
        )
    elif all(isinstance(fact, str) for fact in state):
        target.facts.extend(state)
    else:
        for role, content in conversation.turns(state, strict=strict):
            target.messages.add(role=role, content=content)
