"""Finds what an LLM answered, in a provider's response or at the end of a chat."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from clingate._recording.labels import as_text
from clingate_tools.transcripts import chats

_TEXTS = ("text", "output_text")
_CALLS = ("function_call", "tool_call", "tool_use")


def said_in(response: Any, depth: int = 8) -> str:
    """The reply's text. A tool call gives its arguments as JSON or, with none, the tool's name."""
    inner: Any
    match value := chats.decoded(response) if depth else None:
        case {"choices": [inner, *_]} | {"generations": [inner, *_]} | {"candidates": [inner, *_]}:
            pass
        case {"message": dict(inner)} | {"content": {"parts": _} as inner}:
            pass
        case {"output": list(inner)} | {"messages": list(inner)} | [dict(inner)]:
            pass
        case {"text": str(text), "index": _} | {"text": str(text), "generation_info": _}:
            return text
        case dict() | list() if (reply := _reply_of(value)) is not None:
            return reply
        case {"output": inner, **others} if not others:
            pass
        case dict() | list():
            return json.dumps(value) if value else ""
        case _:
            return as_text(value) or ""
    return said_in(inner, depth - 1)


def split(state: Any) -> tuple[Any, str]:
    """A chat without the assistant's last turn, and what that said."""
    match state:
        case [*earlier, {"role": "assistant"} as last]:
            return earlier, _reply_of(last) or ""
    return state, ""


def answer_in(reply: str, field: str) -> str:
    """Of a JSON object, `field` or its only value. Any other reply is its own answer."""
    fields = _fields(reply)
    value = fields.get(field, next(iter(fields.values())) if len(fields) == 1 else None)
    return as_text(value) or reply


def check_plain(answers: Sequence[str]) -> None:
    """With no options to look for, nothing says which of several fields is the answer."""
    seen = Counter(name for answer in answers for name in _fields(answer))
    # A key that most replies share is the schema's, and not a patient's word.
    if usual := [name for name, count in seen.items() if 2 * count > len(answers) and count > 1]:
        raise ValueError(
            f"The replies are JSON. Give --label-column one of their fields: {', '.join(usual)}."
        )


def _fields(reply: str) -> dict[str, Any]:
    value = chats.decoded(reply.strip().strip("`").removeprefix("json"))
    return value if isinstance(value, dict) else {}


def _reply_of(value: Any) -> str | None:
    """None unless the value is the assistant's message, or ends with it."""
    items = chats.messages(value if isinstance(value, list) else [value])
    match items[-1:]:
        case [{"type": str(kind)} as call] if kind in _CALLS:
            return _called(call)
        case [{"role": "assistant"} as message]:
            content = message.get("content")
            parts = [each for each in _listed(content) if isinstance(each, dict)]
            calls = [*_listed(message.get("tool_calls")), *_listed(message.get("function_call"))]
            if calls := calls or [part for part in parts if part.get("type") in _CALLS]:
                return "\n".join(map(_called, calls))
            if isinstance(content, dict) and "type" not in content:
                return json.dumps(content)
            texts = (part.get("text") for part in parts if part.get("type") in _TEXTS)
            return as_text(content) or "".join(text for text in texts if isinstance(text, str))
    return None


def _called(call: Any) -> str:
    call = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(call, dict):
        return ""
    arguments = chats.decoded(call.get("arguments") or call.get("args") or call.get("input"))
    return json.dumps(arguments) if arguments else as_text(call.get("name")) or ""


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
