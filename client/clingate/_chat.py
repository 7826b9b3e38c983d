"""Reads the text of a conversation in the OpenAI (chat or responses) or Anthropic format."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from clingate._errors import UnreadableError

_ROLES = {"user": "user", "assistant": "assistant", "tool": "tool", "function": "tool"}
_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "tool": "tool", "system": "system"}
_INSTRUCTIONS = ("system", "developer")
_TEXT = ("text", "input_text", "output_text")
_TOOL_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_TOOL_RESULTS = ("tool_result", *_TOOL_OUTPUTS)
_TOOL_CALLS = ("function_call", "custom_tool_call", "tool_use", "tool_call")
# The model's own workings say nothing about the patient.
_WORKINGS = ("reasoning", "thinking", "redacted_thinking", "refusal")


class _Turn(NamedTuple):
    role: str  # or "call", for a tool call's arguments
    text: str
    call_id: Any = None


def field(item: Any, name: str) -> Any:
    """Histories mix dicts with the SDKs' own objects."""
    return item.get(name) if isinstance(item, (dict, Mapping)) else getattr(item, name, None)


def turns(messages: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """(role, text) pairs. The system prompt is dropped here, so it never leaves the process.

    A tool call may ask the patient something, so its arguments are an assistant's turn. That goes
    just before the call's own result, or parallel calls would mix up their answers.
    """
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


def _read(messages: Iterable[Any]) -> Iterator[_Turn]:
    for index, message in enumerate(messages):
        role = field(message, "role") or _LANGCHAIN_ROLES.get(field(message, "type"))
        if role is None:  # an item of the responses API, such as a tool's output
            yield from _content("", [message], index)
        elif role == "assistant":
            yield from _content(role, field(message, "content"), index)
            calls = [*(field(message, "tool_calls") or ()), field(message, "function_call")]
            yield from (_call(call) for call in calls if call)
        elif role in _ROLES:
            yield from _evidence(_ROLES[role], message, index)
        elif role not in _INSTRUCTIONS:
            raise UnreadableError(
                f"messages[{index}] has an unknown role. Use user for the patient, "
                "or assistant, tool, system or developer."
            )


def _evidence(role: str, item: Any, index: int) -> Iterator[_Turn]:
    """A patient's message or a tool's result, whose text must never be passed over."""
    content = field(item, "output" if field(item, "type") in _TOOL_OUTPUTS else "content")
    if content is None or (not content and (field(item, "parts") or field(item, "text"))):
        raise UnreadableError(
            f"messages[{index}] has no content. Put its text under the key `content`."
        )
    return _content(role, content, index, _first(item, "tool_call_id", "tool_use_id", "call_id"))


def _content(role: str, content: Any, index: int, call_id: Any = None) -> Iterator[_Turn]:
    if content is None:
        return
    for part in content if isinstance(content, list | tuple) else [content]:
        kind = "text" if isinstance(part, str) else field(part, "type")
        text = part if isinstance(part, str) else field(part, "text")
        if role and kind in _TEXT and isinstance(text, str):
            yield _Turn(role, text, call_id)
        elif kind in _TOOL_RESULTS:
            yield from _evidence("tool", part, index)
        elif kind in _TOOL_CALLS:
            yield _call(part)
        elif kind not in _WORKINGS:
            raise UnreadableError(
                f"messages[{index}] is not a chat message of text alone. The gate reads no images, "
                "audio or files: pass the evidence as text."
            )


def _call(call: Any) -> _Turn:
    arguments = _first(_first(call, "function", "custom") or call, "arguments", "args", "input")
    try:
        text = "\n".join(
            _strings(json.loads(arguments) if isinstance(arguments, str) else arguments)
        )
    except ValueError:  # a custom tool takes plain text
        text = arguments
    except RecursionError:
        raise UnreadableError("A tool call's arguments are nested too deeply to read.") from None
    return _Turn("call", text, _first(call, "call_id", "id"))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)


def _first(item: Any, *names: str) -> Any:
    """The formats differ in what they call a field."""
    return next((value for name in names if (value := field(item, name)) is not None), None)
