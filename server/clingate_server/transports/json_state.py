"""Takes a JSON state apart into chat turns, and data for the reader of text to put into words."""

import json
from typing import Any

from clingate import GateError, UnreadableError
from clingate._rpc.conversation import turns
from clingate._rpc.fields import fields_of, unknown
from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.errors import Invalid
from clingate_server.reading import EVIDENCE
from clingate_text import ROLES, SPLITTER_RULES
from clingate_text.json_text import JsonText
from clingate_text.lines import HARD_BREAK

_ROLES = {role: role for role in ROLES} | {
    "function": "tool",
    "patient": "user",
    "human": "user",
    "doctor": "assistant",
    "ai": "assistant",
}
_SPEECH = frozenset({"content", "parts", "text", "message"})
# The fields of a gRPC state. At the top of a JSON state, they say nothing about what they hold.
_PLAIN_KEYS = ("text", "facts", "messages")
_JSON_TEXT = JsonText(SPLITTER_RULES)


def fill(target: pb.State, state: Any) -> None:
    """A string or an object is one turn, and so is each statement in a list."""
    if isinstance(state, str):
        target.text = state
    elif isinstance(state, list) and all(isinstance(fact, str) for fact in state):
        target.facts.extend(state)
    elif isinstance(state, list) and not _is_chat(state):
        target.facts.extend(_worded(_data(state, target)).split(HARD_BREAK))
    else:
        data = _data(state if isinstance(state, dict) else {"messages": state}, target)
        plain = [data.pop(key) for key in _PLAIN_KEYS if key in data]
        text = HARD_BREAK.join(filter(None, map(_worded, [data, *plain])))
        said = [turn for turn in target.messages if turn.role in EVIDENCE and turn.content.strip()]
        if text and len(said) == 1:
            # The fields came with this message. Apart from it, they would count as a second turn.
            said[0].content += HARD_BREAK + text
        else:
            target.text = text


def has_unread_turn(value: Any) -> bool:
    """Whether a message, at any depth, could not be read as an LLM would read it."""
    if isinstance(value, dict):
        return any(map(has_unread_turn, value.values()))
    return isinstance(value, list) and any(
        _by_stranger(item) or _is_opaque(item) or has_unread_turn(item) for item in value
    )


def in_words(content: Any) -> str:
    """A string stays as it is, so a question is the same one as through the Python client."""
    if content is None or isinstance(content, str):
        return content or ""
    return _worded(content).replace(HARD_BREAK, "; ")


def _worded(data: Any) -> str:
    try:
        # Under a blank key, a value of any type is taken for JSON.
        text = json.dumps({"": data}, ensure_ascii=False, allow_nan=False)
    except ValueError:
        message = "The request holds a number too large for a float. Send it as a string."
        raise Invalid(message) from None
    return _JSON_TEXT.reword(text)


def _data(value: Any, target: pb.State) -> Any:
    """What is left once its chats have gone to `target`.

    Empty lists go too, since the key of {"chest_pain": []} alone would state a complaint.
    """
    if isinstance(value, dict):
        pairs = ((key, _data(each, target)) for key, each in value.items())
        return {key: each for key, each in pairs if each not in ([], {})}
    if not isinstance(value, list):
        return value
    if _is_chat(value):
        value = _add_chat(value, target)
    items = (_data(each, target) for each in value)
    return [item for item in items if item not in ([], {}, "", None)]


def _add_chat(items: list[Any], target: pb.State) -> list[Any]:
    """Returns the evidence that is in no turn's content: other fields, and other items."""
    messages, rest = [], []
    for item in items:
        if _is_opaque(item):
            continue
        if _by_stranger(item):
            said = [_speech(each, target) for key, each in item.items() if key in _SPEECH]
            item = {key: each for key, each in item.items() if key not in _SPEECH}
            item |= {"role": "user", "content": HARD_BREAK.join(said)}
        role = _role(item)
        if role is None and (not isinstance(item, dict) or "role" in item or "type" not in item):
            rest.append(item)
            continue
        message = item | {"role": role}
        if role in EVIDENCE:
            fields = unknown(fields_of(item), "message")
            others = {key: each for key, each in fields if key not in _SPEECH}
            rest += [{key: each} for key, each in others.items()]
            message = {key: each for key, each in message.items() if key not in others}
        if isinstance(content := message.get("content"), dict) and "type" not in content:
            message["content"] = _worded(_data(content, target))
        messages.append(message)
    try:
        # A tool call's arguments are JSON within JSON, and may hide a lone surrogate.
        read = [(role, text.encode().decode()) for role, text in turns(messages)]
    except (GateError, TypeError, UnicodeError) as error:
        if any(map(_by_stranger, items)):
            return rest + messages  # it is no format that we know, and cannot act: read it as data
        if isinstance(error, GateError):
            raise Invalid(f"state: {error}") from None
        raise Invalid("state holds a malformed chat message. Check its tool calls.") from None
    for role, text in read:
        target.messages.add(role=role, content=text)
    return rest


def _speech(value: Any, target: pb.State) -> str:
    match value:
        case str(text):
            return text
        case {"text": str(text)} if value.keys() <= {"type", "text"}:
            return text
        case list() if not _is_chat(value):
            return HARD_BREAK.join([_speech(part, target) for part in value])
    return "" if value is None else _worded(_data(value, target))


def _role(item: Any) -> str | None:
    role = item.get("role") if isinstance(item, dict) else None
    return _ROLES.get(role.lower()) if isinstance(role, str) else None


def _by_stranger(item: Any) -> bool:
    spoken = isinstance(item, dict) and "role" in item and not _SPEECH.isdisjoint(item)
    return spoken and _role(item) is None


def _is_opaque(item: Any) -> bool:
    """Whether it is a turn that is no evidence, and holds an image or the like."""
    if (role := _role(item)) in (None, *EVIDENCE):
        return False
    content = item.get("content")
    if isinstance(content, dict) and "type" not in content:
        return False
    try:
        list(turns([{"role": role, "content": content}]))
    except (UnreadableError, TypeError):
        return True
    return False


def _is_chat(items: list[Any]) -> bool:
    """Without the patient's side it is a list of notes, which a chat's reader would not count."""
    return any(
        _by_stranger(item) or (_role(item) in EVIDENCE and "content" in item) for item in items
    )
