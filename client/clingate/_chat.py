"""Reads the text of a conversation in the OpenAI (chat or responses) or Anthropic format."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from clingate._errors import UnreadableError

_ROLES = {"user": "user", "assistant": "assistant", "tool": "tool", "function": "tool"}
_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "tool": "tool", "system": "system"}
_INSTRUCTIONS = ("system", "developer")
_TEXT = ("text", "input_text", "output_text")
_TOOL_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
# The model's own workings say nothing about the patient.
_WORKINGS = (
    "function_call",
    "custom_tool_call",
    "tool_use",
    "tool_call",
    "reasoning",
    "thinking",
    "redacted_thinking",
    "refusal",
)


def field(item: Any, name: str) -> Any:
    """Histories mix dicts with the SDKs' own objects."""
    return item.get(name) if isinstance(item, (dict, Mapping)) else getattr(item, name, None)


def turns(messages: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """(role, text) pairs. The system prompt is dropped here, so it never leaves the process."""
    for index, message in enumerate(messages):
        role = field(message, "role") or _LANGCHAIN_ROLES.get(field(message, "type"))
        if role in _ROLES and isinstance(content := field(message, "content"), str):
            yield _ROLES[role], content
        elif role is None:  # an item of the responses API, such as a tool's output
            yield from _content("", [message], index)
        elif role in _ROLES:
            yield from _content(_ROLES[role], field(message, "content"), index)
        elif role not in _INSTRUCTIONS:
            raise UnreadableError(
                f"messages[{index}] has an unknown role. Use user for the patient, "
                "or assistant, tool, system or developer."
            )


def _content(role: str, content: Any, index: int) -> Iterator[tuple[str, str]]:
    if content is None:
        return
    for part in content if isinstance(content, list | tuple) else [content]:
        kind = "text" if isinstance(part, str) else field(part, "type")
        text = part if isinstance(part, str) else field(part, "text")
        if role and kind in _TEXT and isinstance(text, str):
            yield role, text
        elif kind in _TOOL_RESULTS:
            yield from _content("tool", field(part, "content") or field(part, "output"), index)
        elif kind not in _WORKINGS:
            raise UnreadableError(
                f"messages[{index}] is not a chat message of text alone. The gate reads no images, "
                "audio or files: pass the evidence as text."
            )
