"""Puts a JSON state into words."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from clingate import UnreadableError
from clingate_server.format1.chat import turns
from clingate_server.reading import Raw

_ROLES = {role: role for role in ("user", "assistant", "tool", "system", "developer")} | {
    "function": "tool",
    "patient": "user",
    "human": "user",
    "doctor": "assistant",
    "ai": "assistant",
}
# The fields of a gRPC state. At the top of a JSON state, they say nothing about what they hold.
_PLAIN_KEYS = ("text", "facts", "messages")
# A patient's message has these. Anything else in it is read as evidence too.
_MESSAGE_KEYS = {
    "role",
    "content",
    "name",
    "type",
    "id",
    "status",
    "time",
    "timestamp",
    "created_at",
}
_NAME_KEYS, _UNIT_KEYS = ("name", "type", "label", "test"), ("unit", "units")
_DENIALS = ("no", "false", "none", "absent", "denied")
_WORD_BREAK = re.compile(r"[\s_]+|(?<=[a-z]{2})(?=[A-Z][a-z])")

_Path = tuple[str, ...]
_Turn = tuple[str, str]


class Wording:
    """For one request. Keys are repeated for each value under them, so the words are counted."""

    def __init__(self, check: Callable[[int], None]) -> None:
        self._check, self._written = check, 0

    def raw(self, state: Any) -> Raw:
        if isinstance(state, str):
            return Raw(state)
        facts, messages = [], []
        for key, value in state.items() if isinstance(state, dict) else [("facts", state)]:
            for line in self._lines(value, () if key in _PLAIN_KEYS else (_words(key),), True):
                if isinstance(line, str):
                    facts.append(line)
                else:
                    messages.append(line)
        return Raw("", facts, messages)

    def _lines(self, value: Any, path: _Path, chats: bool) -> Iterator[str | _Turn]:
        if measured := _measurement(value):
            names = (*path, *measured[0])
            yield self._under(names[:-1], _statement(names[-1] if names else "", measured[1]))
        elif isinstance(value, dict):
            for key, item in value.items():
                yield from self._lines(item, (*path, _words(key)), chats)
        elif not isinstance(value, list):
            yield self._under(path[:-1], _statement(path[-1] if path else "", value))
        elif chats and _is_chat(value):
            yield from self._turns(value)
            for message in value:
                others = {key: item for key, item in message.items() if key not in _MESSAGE_KEYS}
                yield from self._lines(others, (), False) if _role(message) == "user" else ()
        else:
            for item in value:
                if item is None:
                    continue
                if (
                    _measurement(item)
                    or not isinstance(item, dict)
                    or any(map(_is_nested, item.values()))
                ):
                    yield from self._lines(item, path, chats)
                elif item:
                    # One of a list of records stays whole, so that a dose keeps its drug.
                    fields = (_statement(_words(key), each) for key, each in item.items())
                    yield self._under(path, "; ".join(fields))

    def _under(self, path: _Path, statement: str) -> str:
        line = f"{' '.join(path)}: {statement}" if path else statement
        self._written += len(line)
        self._check(self._written)
        return line

    def _turns(self, messages: list[dict[str, Any]]) -> list[_Turn]:
        renamed = [message | {"role": _role(message)} for message in messages]
        for message in renamed:
            if isinstance(content := message.get("content"), dict) and "type" not in content:
                message["content"] = "; ".join(map(str, self._lines(content, (), False)))
        try:
            # A tool call's arguments are JSON within JSON, and may hide a lone surrogate.
            return [(role, text.encode().decode()) for role, text in turns(renamed)]
        except (TypeError, UnicodeError, RecursionError):
            raise UnreadableError("A chat message is malformed. Check its tool calls.") from None


def _role(message: dict[str, Any]) -> str | None:
    role = message.get("role")
    return _ROLES.get(role.lower()) if isinstance(role, str) else None


def _is_chat(items: list[Any]) -> bool:
    """Items without a role may lie among the messages, as in OpenAI's responses format."""
    if not all(isinstance(item, dict) for item in items):
        return False
    messages = [item for item in items if "role" in item or "type" not in item]
    # Without the patient's side it is a list of notes, and a chat's reader would drop them all.
    heard = any("content" in message and _role(message) in ("user", "tool") for message in messages)
    return heard and all(map(_role, messages))


def _measurement(value: Any) -> tuple[_Path, Any] | None:
    """Any name, and the reading, of {"value": 190, "unit": "bpm"} and its like.

    The emergency check needs a number to follow its name.
    """
    if not isinstance(value, dict) or any(map(_is_nested, value.values())):
        return None
    rest = dict(value)
    if "systolic" in rest and "diastolic" in rest:
        reading = f"{rest.pop('systolic')}/{rest.pop('diastolic')}"
    elif isinstance(rest.get("value"), int | float | str):
        reading = rest.pop("value")
    else:
        return None
    names = tuple(_words(str(rest.pop(key))) for key in _NAME_KEYS if key in rest)
    after = [str(rest.pop(key)) for key in _UNIT_KEYS if key in rest]
    after += [f"({_statement(_words(key), each)})" for key, each in rest.items()]
    return names, " ".join([_statement("", reading), *after]) if after else reading


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list)


def _words(key: str) -> str:
    return _WORD_BREAK.sub(" ", key).strip()


def _statement(key: str, value: Any) -> str:
    if isinstance(value, bool):
        value = "yes" if value else "no"
    # The model reads a denial before what it denies. "Chest pain: unknown" would raise its alarm.
    if value is None:
        return f"no record of {key}" if key else ""
    text = str(value)
    if not key:
        return text
    return f"no {key}" if len(text) < 8 and text.lower() in _DENIALS else f"{key}: {text}"
