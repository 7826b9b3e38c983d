"""Reads the text of a conversation that came as JSON, once its roles have their usual names."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from clingate import UnreadableError

_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "tool": "tool", "system": "system"}
_TEXT = ("text", "input_text", "output_text")
_TOOL_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_TOOL_RESULTS = ("tool_result", *_TOOL_OUTPUTS)
_TOOL_CALLS = ("function_call", "custom_tool_call", "tool_use", "tool_call")
_WORKINGS = ("reasoning", "thinking", "redacted_thinking", "refusal")


class _Turn(NamedTuple):
    role: str  # or "call", for a tool call's arguments
    text: str
    call_id: Any = None


def turns(messages: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """(role, text) pairs. A tool call is an assistant's turn, just before its own result."""
    waiting: dict[str, str] = {}
    for position, (role, text, call_id) in enumerate(_read(messages)):
        if role == "call":
            waiting[str(call_id or position)] = text
            continue
        if role != "assistant":
            answered = [str(call_id)] if call_id else list(waiting)
            yield from (("assistant", asked) for key in answered if (asked := waiting.pop(key, "")))
        yield role, text
    yield from (("assistant", asked) for asked in waiting.values() if asked)


def as_released(messages: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Today's client sends a tool call's arguments whole, where the release sent their strings."""
    answered = False
    worded = []
    for role, text in reversed(messages):
        if role == "assistant" and answered:
            with suppress(RecursionError):
                text = _call({"arguments": text}).text
        if role in ("assistant", "user", "tool"):
            answered = role == "tool"
        if text or role != "assistant":
            worded.append((role, text))
    return reversed(worded)


def _read(messages: Iterable[Any]) -> Iterator[_Turn]:
    for message in messages:
        role = message["role"] or _LANGCHAIN_ROLES.get(message.get("type"))
        if role is None:  # an item of the responses API, such as a tool's output
            yield from _content("", [message])
        elif role == "assistant":
            yield from _content(role, message.get("content"))
            calls = [*(message.get("tool_calls") or ()), message.get("function_call")]
            yield from (_call(call) for call in calls if call)
        elif role in ("user", "tool"):
            yield from _evidence(role, message)


def _evidence(role: str, item: Any) -> Iterator[_Turn]:
    content = item.get("output" if item.get("type") in _TOOL_OUTPUTS else "content")
    if content is None or (not content and (item.get("parts") or item.get("text"))):
        raise UnreadableError("A message has no content. Put its text under the key `content`.")
    return _content(role, content, _first(item, "tool_call_id", "tool_use_id", "call_id"))


def _content(role: str, content: Any, call_id: Any = None) -> Iterator[_Turn]:
    if content is None:
        return
    for part in content if isinstance(content, list) else [content]:
        kind = "text" if isinstance(part, str) else _first(part, "type")
        text = part if isinstance(part, str) else _first(part, "text")
        if role and kind in _TEXT and isinstance(text, str):
            yield _Turn(role, text, call_id)
        elif kind in _TOOL_RESULTS:
            yield from _evidence("tool", part)
        elif kind in _TOOL_CALLS:
            yield _call(part)
        elif kind not in _WORKINGS:
            raise UnreadableError(
                "A format-1 bundle reads chat messages of text alone. Pass the evidence as text."
            )


def _call(call: Any) -> _Turn:
    arguments = _first(_first(call, "function", "custom") or call, "arguments", "args", "input")
    try:
        text = "\n".join(
            _strings(json.loads(arguments) if isinstance(arguments, str) else arguments)
        )
    except ValueError:  # a custom tool takes plain text
        text = arguments
    return _Turn("call", text, _first(call, "call_id", "id"))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _first(item: Any, *names: str) -> Any:
    """The formats differ in what they call a field."""
    fields = item if isinstance(item, dict) else {}
    return next((value for name in names if (value := fields.get(name)) is not None), None)
