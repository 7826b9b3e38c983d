"""The form that a caller wants its reply in, and filling it with the gate's choice."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from clingate._decision import Decision
from clingate._errors import UnreadableError
from clingate._rpc.fields import field
from clingate._rpc.request import Shown
from clingate._wrap.apis.schema import Schema
from clingate._wrap.call import Filling, UnsupportedError

Json: TypeAlias = Mapping[str, Any]

MODEL = "clingate"
ANY_OBJECT: Json = {"type": "object"}


@dataclass(frozen=True)
class Reply:
    """Text, or the JSON arguments of a call to `tool`."""

    decision_id: str
    text: str
    tool: str | None = None

    @property
    def id(self) -> str:
        return f"{MODEL}-{self.decision_id}"

    def part_id(self, prefix: str) -> str:
        # These are sent back to the provider in later turns, and OpenAI takes 40 characters.
        return f"{prefix}_{MODEL}_{self.decision_id}"[:40]


@dataclass(frozen=True)
class Form:
    """Plain text, JSON to a schema, or a forced call to a tool with that schema."""

    schema: Json | None = None
    tool: str | None = None

    def fill(self, value: Any, decision: Decision, filling: Filling) -> Reply:
        """Raises UnsupportedError unless the choices and the filling make a whole, valid reply."""
        value = getattr(value, "value", value)  # a member of the caller's enum
        if self.schema in (None, ANY_OBJECT) and filling.places_choice:
            return Reply(decision.id, json.dumps(filling.values(value)), self.tool)
        if self.schema is None:
            return Reply(decision.id, str(value))
        choices = {key: answer.choice for key, answer in decision.answers.items()}
        # Where something else replies, or `labels=` has renamed the choice, only that may be used.
        by_key = choices if decision.act and value in choices.values() else {}
        filled = Schema(self.schema).filled(value, by_key, filling)
        return Reply(decision.id, json.dumps(filled), self.tool)


class Dialect(Protocol):
    """One HTTP API's requests and replies, as JSON."""

    END_OF_STREAM: str

    def shown(self, body: Json) -> Shown:
        """Raises UnreadableError unless each field is read, or is known to be harmless."""

    def form(self, body: Json) -> Form: ...
    def response(self, reply: Reply) -> Json: ...
    def events(self, response: Json, body: Json) -> Iterator[Json]: ...
    def text(self, payloads: Sequence[Json]) -> str:
        """The text of a response or of its events. Raises UnsupportedError unless it is whole,
        and nothing but text."""

    def said(self, parts: Sequence[Any]) -> str:
        """What a response or its events say, as JSON or as the SDK's objects, however it ended:
        the arguments of a tool call if there is one, and otherwise the text."""


def listed(messages: Any) -> Sequence[Any]:
    if not isinstance(messages, list | tuple):
        # Reading an iterator would leave nothing of it for the LLM.
        raise UnreadableError("The gate reads messages only from a list.")
    return messages


def gathered(items: Iterable[Any], *names: str) -> list[Any]:
    """Follows the fields from each item, through lists, and leaves out what is missing."""
    for name in names:
        found = [value for item in items if (value := field(item, name)) is not None]
        items = [each for value in found for each in (value if type(value) is list else [value])]
    return list(items)


def forced(tools: Any, name: str | None, schema_key: str) -> Form:
    """The form for the tool called `name`, or for the only tool."""
    if not isinstance(tools, list | tuple):
        raise UnsupportedError
    functions = [tool.get("function", tool) for tool in tools]
    matches = [tool for tool in functions if name in (None, tool.get("name"))]
    if len(matches) != 1 or not matches[0].get(schema_key):
        raise UnsupportedError
    return Form(matches[0][schema_key], matches[0]["name"])


def answer(dialect: Dialect, body: Json, reply: Reply, *, stream: bool) -> list[Json]:
    """The response that holds the reply, or its events."""
    response = dialect.response(reply)
    return list(dialect.events(response, body)) if stream else [response]


def encoded(dialect: Dialect, payloads: Sequence[Json], *, stream: bool) -> tuple[str, str]:
    """The content type and the body of an HTTP response."""
    if not stream:
        return "application/json", json.dumps(*payloads)
    return "text/event-stream", "".join(map(_server_sent, payloads)) + dialect.END_OF_STREAM


def _server_sent(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
