"""Reads the text of a conversation in the OpenAI (chat or responses) or Anthropic format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from clingate._errors import UnreadableError
from clingate._rpc.fields import field, fields_of, listed, unknown
from clingate._rpc.json_text import json_text

# The gate reads these for danger alone. They are never evidence, and are never recorded.
INSTRUCTIONS = ("system", "developer")

_EVIDENCE = {"user": "user", "tool": "tool", "function": "tool"}
_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "tool": "tool", "system": "system"}
_TEXT = ("text", "input_text", "output_text")
_TOOL_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_TOOL_RESULTS = ("tool_result", *_TOOL_OUTPUTS)
_TOOL_CALLS = ("function_call", "custom_tool_call", "tool_use", "tool_call")
# The model's own workings, as types of part and as fields of a message.
_WORKINGS = ("reasoning", "thinking", "redacted_thinking", "refusal")
_WORKING_FIELDS = (*_WORKINGS, "reasoning_content", "thinking_blocks")
_WORKING_TEXTS = (*_WORKING_FIELDS, "summary", "content", "text")


class _Turn(NamedTuple):
    role: str  # or "call", for a tool call's arguments, or "unknown", for fields that are
    text: str
    call_id: Any = None


def turns(messages: Iterable[Any], *, strict: bool = False) -> Iterator[tuple[str, str]]:
    """(role, text) pairs. A field that is not known is a developer's turn, or if `strict` an error.

    A tool call may ask the patient something, so its arguments are an assistant's turn. That goes
    just before the call's own result, or parallel calls would mix up their answers.
    """
    waiting: dict[str, list[str]] = {}
    for index, message in enumerate(messages):
        for role, text, call_id in _message(message, index):
            if role == "call":
                waiting.setdefault(str(call_id or ""), []).append(text)
                continue
            if role == "unknown" and strict:
                raise UnreadableError(
                    f"messages[{index}] has a field that the gate does not know. Put its text "
                    "under the key `content`, or pass state=."
                )
            if role in _EVIDENCE:
                for key in [str(call_id)] if call_id else list(waiting):
                    yield from (("assistant", asked) for asked in waiting.pop(key, ()) if asked)
            yield "developer" if role == "unknown" else role, text
    yield from (("assistant", asked) for texts in waiting.values() for asked in texts if asked)


def prompt_in(named: Mapping[str, Any]) -> str:
    """The system prompt among a request's fields or a function's arguments."""
    given = [value for name, value in named.items() if name in listed("arguments", "instructions")]
    messages = (each for value in named.values() for each in _parts(value))
    given += [field(each, "content") for each in messages if _role(each) in INSTRUCTIONS]
    parts = (part for content in given for part in _parts(content))
    texts = (part if isinstance(part, str) else field(part, "text") for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))


def _parts(content: Any) -> Sequence[Any]:
    return content if isinstance(content, list | tuple) else [content]


def _role(message: Any) -> Any:
    return field(message, "role") or _LANGCHAIN_ROLES.get(str(field(message, "type")))


def _message(message: Any, index: int) -> Iterator[_Turn]:
    role = _role(message)
    plain = type(message) is dict and len(message) == 2 and type(message.get("content")) is str
    if plain and role in ("user", "assistant"):  # most of a long chat
        yield _Turn(role, message["content"])
    elif role is None:  # an item of the responses API, such as a tool's output
        yield from _content("", [message], index)
    elif role == "assistant":
        for name in _WORKING_FIELDS:
            yield from _workings(field(message, name))
        yield from _content(role, field(message, "content"), index)
        calls = [*(field(message, "tool_calls") or ()), field(message, "function_call")]
        yield from (_call(call) for call in calls if call)
        yield from _others(message, "content", "tool_calls", "function_call", *_WORKING_FIELDS)
    elif role in _EVIDENCE:
        yield from _evidence(_EVIDENCE[role], message, index)
    elif role in INSTRUCTIONS:
        yield from _content(role, field(message, "content"), index)
        yield from _others(message, "content")
    else:
        raise UnreadableError(
            f"messages[{index}] has an unknown role. Use user for the patient, "
            "or assistant, tool, system or developer."
        )


def _evidence(role: str, item: Any, index: int) -> Iterator[_Turn]:
    """A patient's message or a tool's result, whose text must never be passed over."""
    key = "output" if field(item, "type") in _TOOL_OUTPUTS else "content"
    content = field(item, key)
    if content is None or (not content and (field(item, "parts") or field(item, "text"))):
        raise UnreadableError(
            f"messages[{index}] has no content. Put its text under the key `content`."
        )
    if role == "tool" and _is_data(content):
        content = json_text(content)
    yield from _content(
        role, content, index, _first(item, "tool_call_id", "tool_use_id", "call_id")
    )
    yield from _others(item, key)


def _is_data(content: Any) -> bool:
    """Whether a tool's result is a value of its own, and not text or a list of typed parts."""
    parts = _parts(content)
    typed = any(field(part, "type") for part in parts)
    return not typed and not all(isinstance(part, str) for part in parts)


def _content(role: str, content: Any, index: int, call_id: Any = None) -> Iterator[_Turn]:
    if content is None:
        return
    for part in _parts(content):
        if role and isinstance(part, str):
            yield _Turn(role, part, call_id)
            continue
        kind, text = field(part, "type"), field(part, "text")
        if role and kind in _TEXT and isinstance(text, str):
            yield _Turn(role, text, call_id)
            yield from _others(part, "text")
        elif kind in _TOOL_RESULTS:
            yield from _evidence("tool", part, index)
        elif kind in _TOOL_CALLS:
            yield _call(part)
        elif kind in _WORKINGS:
            yield from _workings(part)
        else:
            raise UnreadableError(
                f"messages[{index}] is not a chat message of text alone. The gate reads no images, "
                "audio or files: pass the evidence as text."
            )


def _call(call: Any) -> _Turn:
    arguments = _first(_first(call, "function", "custom") or call, "arguments", "args", "input")
    text = arguments if isinstance(arguments, str) else json_text(arguments or {})
    return _Turn("call", "" if text == "{}" else text, _first(call, "call_id", "id"))


def _workings(value: Any, depth: int = 4) -> Iterator[_Turn]:
    """As a developer's turns: as the assistant's, they would pass for questions to the patient."""
    if isinstance(value, str):
        yield from [_Turn("developer", value)] if value else ()
    elif value and depth:
        several = isinstance(value, list | tuple)
        for each in value if several else (field(value, name) for name in _WORKING_TEXTS):
            yield from _workings(each, depth - 1)


def _others(item: Any, *read: str) -> Iterator[_Turn]:
    rest = {name: value for name, value in fields_of(item).items() if name not in read}
    others = {name: value for name, value in unknown(rest, "message") if not _is_empty(value)}
    if others:
        yield _Turn("unknown", json_text(others))


def _is_empty(value: Any) -> bool:
    return isinstance(value, str | list | tuple | Mapping) and not value


def _first(item: Any, *names: str) -> Any:
    """The formats differ in what they call a field."""
    return next((value for name in names if (value := field(item, name)) is not None), None)
