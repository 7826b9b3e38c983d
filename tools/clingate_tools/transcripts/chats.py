"""Rewrites other tools' chat messages in OpenAI's form, which the client reads.

What is not recognised is left as it is, so that the client reports it and none of it is lost.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

# Where a request, a line for fine-tuning or a chain's input keeps its messages.
LISTS = ("messages", "conversations", "conversation", "contents")

_PROMPTS = ("system", "instructions", "system_instruction", "systemInstruction", "system_prompt")
_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "gpt", "chatgpt", "bard", "bing", "model"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function_response"), "tool"),
    "system": "system",
}
# Pydantic AI gives a role to each part.
_PART_ROLES = {
    "system-prompt": "system",
    "user-prompt": "user",
    "tool-return": "tool",
    "text": "assistant",
}
_OPENS_AS_JSON = re.compile(r'[\s"]*(?:\[\s*)*\{\s*\\*"')
# These are about the export, and were never shown to an LLM.
_BOOKKEEPING = ("weight", "example", "finish_reason", "metadata", "createdAt", "markdown")


def decoded(value: Any) -> Any:
    """Exports keep JSON in strings, some of them twice over."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            break
    return value


def messages(items: list[Any]) -> list[Any]:
    return [message for item in items for message in _rewritten(item)]


def is_chat(value: Any) -> bool:
    items = value if isinstance(value, list) else ()
    return any(isinstance(each, dict) and "role" in each for each in messages([*items]))


def state_in(request: Any, text_key: str, depth: int = 3) -> str | list[Any] | None:
    """The chat or the text in the input of an LLM or a chain, if it is plain which that is."""
    request = decoded(request)
    if isinstance(request, str):
        # A spreadsheet or a size limit has cut this JSON short, and it is not the patient's text.
        return None if _OPENS_AS_JSON.match(request) else request
    if not depth:
        return None
    if isinstance(request, list):
        if is_chat(request):
            return messages(request)
        # LangChain takes a batch of prompts.
        return state_in(request[0], text_key, depth - 1) if len(request) == 1 else None
    if not isinstance(request, dict):
        return None
    if is_chat([request]):
        return messages([request])
    if request.keys() == {"args", "kwargs"} and isinstance(request["kwargs"], dict):
        return state_in(request["kwargs"] | dict(enumerate(request["args"])), text_key, depth)
    known = (
        text_key,
        *LISTS,
        "input",
        "prompts",
        "prompt",
        *(request if len(request) == 1 else ()),
    )
    state = state_in(next((request[k] for k in known if request.get(k)), None), text_key, depth - 1)
    return state and instructed(request, state)


def instructed(request: Json, state: str | list[Any]) -> str | list[Any]:
    """The state after any system prompt that the request keeps beside it."""
    prompt = next((request[name] for name in _PROMPTS if request.get(name)), None)
    if prompt is None:
        return state
    system = prompt if isinstance(prompt, dict) and "parts" in prompt else {"content": prompt}
    said = [{"role": "user", "content": state}] if isinstance(state, str) else state
    return [*_rewritten(system | {"role": "system"}), *said]


def _rewritten(item: Any) -> Iterator[Any]:
    match item:
        case [str(role), content] if role in _ROLES:
            yield {"role": _ROLES[role], "content": content}
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)}:
            role = name.removesuffix("Chunk").removesuffix("Message").lower()
            yield from _rewritten({"role": role} | fields)
        case {"type": str(role), "data": dict(fields)} if role in _ROLES:
            yield from _rewritten({"role": role} | fields)
        case {"type": str(role)} if role in _ROLES and "role" not in item:
            yield from _rewritten({"role": role} | item)
        case {"from": "function_call", "value": call}:
            called = decoded(call)
            called = called if isinstance(called, dict) else {"arguments": call}
            yield {"role": "assistant", "content": None, "tool_calls": [{"function": called}]}
        case {"from": str(role), "value": content}:
            yield {"role": _role(role), "content": content}
        case {"kind": "request" | "response", "parts": list(parts)}:
            if prompt := item.get("instructions"):
                yield {"role": "system", "content": prompt}
            yield from map(_part_as_message, parts)
        case {"role": "tool", "content": {"type": "function", "function": {"parameters": _}}}:
            pass  # Langfuse lists the tools on offer as if they were messages
        case {"role": "tool", "content": {"name": _, "input_schema": _}}:
            pass
        case {"role": str(role)}:
            yield _tidied(_role(role), item)
        case _:
            yield item


def _role(name: str) -> str:
    return _ROLES.get(name.strip().lower(), name)


def _tidied(role: str, fields: Json) -> Json:
    message = {name: value for name, value in fields.items() if name not in _BOOKKEEPING}
    if isinstance(message.get("parts"), list):
        parts = [part for each in message.pop("parts") for part in _part(each)]
        texts = (each.get("text") for each in parts if isinstance(each, dict))
        # Some clients send the same text in both fields.
        content = message.get("content")
        if content and content != "".join(text for text in texts if isinstance(text, str)):
            parts = [*(content if isinstance(content, list) else _part(content)), *parts]
        message["content"] = parts
    match message:
        case {"additional_kwargs": {"tool_calls": calls}} if not message.get("tool_calls"):
            message["tool_calls"] = calls
    return message | {"role": role}


def _part(part: Any) -> Iterator[Any]:
    """Of OpenTelemetry's, Gemini's or the AI SDK's."""
    match part:
        case str(text):
            yield {"type": "text", "text": text}
        case {"type": "step-start"}:
            pass
        case {"text": str(text), "thought": True}:
            yield {"type": "reasoning", "text": text}
        case {"text": str(text)} | {"content": str(text)} if part.get("type", "text") == "text":
            yield {"type": "text", "text": text}
        case {"functionCall": dict(call)} | {"function_call": dict(call)}:
            yield call | {"type": "tool_call"}
        case (
            {"functionResponse": {"response": result}}
            | {"function_response": {"response": result}}
            | {"type": "tool_call_response", "response": result}
            | {"type": "tool_call_response", "result": result}
        ):
            yield {"type": "tool_result", "tool_use_id": part.get("id"), "content": result}
        case _:
            yield part


def _part_as_message(part: Any) -> Any:
    match part:
        case {"part_kind": str(kind), "content": content} if kind in _PART_ROLES:
            return {"role": _PART_ROLES[kind], "content": content}
        case {"part_kind": "thinking", "content": text}:
            return {"role": "assistant", "content": None, "reasoning": text}
        case {"part_kind": "tool-call"}:
            call = {"name": part.get("tool_name"), "arguments": part.get("args")}
            return {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"role": "user", "content": [part]}
