"""Turns a caller's state and questions into a DecideRequest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from clingate import _chat
from clingate._errors import InvalidRequestError, UnreadableError
from clingate.v1 import gate_pb2 as pb


@dataclass(frozen=True, slots=True)
class Ask:
    """A question, with what it is about where it takes a subject."""

    question: str
    subject: str | None = field(default=None, repr=False)
    claimed_confidence: float | None = None


State: TypeAlias = str | Sequence[Any]
Asks: TypeAlias = str | Ask | Sequence[str | Ask] | Mapping[str, str | Ask]


def keyed(ask: Asks) -> dict[str, Ask]:
    """Each question under the key that its answer will have."""
    items = ask.values() if isinstance(ask, Mapping) else ask
    listed = [items] if isinstance(items, str | Ask) else list(items or ())
    asks = [Ask(item) if isinstance(item, str) else item for item in listed]
    if not asks or not all(isinstance(item, Ask) and item.question for item in asks):
        raise InvalidRequestError(
            'ask must name at least one question: "specialty", an Ask, or a list or dict of those.'
        )
    keys = ask if isinstance(ask, Mapping) else [item.question for item in asks]
    by_key = dict(zip(keys, asks, strict=True))
    if len(by_key) < len(asks):
        raise InvalidRequestError("ask repeats a question. Pass a dict, with a key for each.")
    if not all(isinstance(key, str) and key for key in by_key):
        raise InvalidRequestError("The keys of ask must be strings, and not empty.")
    return by_key


def build(
    state: State, asks: Mapping[str, Ask], max_error: float | None, include_facts: bool = False
) -> pb.DecideRequest:
    try:
        request = pb.DecideRequest(max_error=max_error, include_facts=include_facts)
        for key, ask in asks.items():
            request.asks.add(
                key=key,
                question=ask.question,
                subject=ask.subject or "",
                claimed_confidence=ask.claimed_confidence,
            )
        _fill(request.state, state)
    except UnicodeError:
        error: InvalidRequestError = UnreadableError(
            "The text holds a lone surrogate, so it is not valid Unicode. Check how it was decoded."
        )
    except TypeError:
        error = InvalidRequestError(
            "subject and role must be strings, and max_error and claimed_confidence numbers."
        )
    else:
        return request
    # Raised out here because protobuf's own error, which holds the text, must not be chained.
    raise error


def _fill(target: pb.State, state: State) -> None:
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
        for role, content in _chat.turns(state):
            target.messages.add(role=role, content=content)
