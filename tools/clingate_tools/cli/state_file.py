"""Reads a state from a file's bytes: prose, or JSON holding facts or chat messages."""

import json
import re
from typing import Any, BinaryIO

# Prose may open with a bracket, as in "[Day 2] Fever.", but not with a bracket and a quote.
_OPENS_AS_JSON = re.compile(r'\s*(?:\{\s*"|\[\s*["{\]])')
# With its escapes and indents, a JSON file is larger than the request that it becomes.
_SLACK = 8


def read_state(stream: BinaryIO, name: str, limit: int) -> str | list[Any]:
    """`limit` is the gate's, in bytes. What cannot fit in it is never held in memory."""
    most = _SLACK * limit
    data = stream.read(most + 1)
    if len(data) > most:
        raise ValueError(
            f"{name} is far over the gate's limit of {limit:,} bytes. "
            "Send less at a time, or raise --max-request-bytes."
        )
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    if not (name.lower().endswith(".json") or _OPENS_AS_JSON.match(text)):
        return text
    try:
        state = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{name} is not valid JSON. {error}.") from None
    if isinstance(state, dict):
        state = state.get("messages")
    if not isinstance(state, list):
        raise ValueError(f'{name} must hold a list of facts or messages, or {{"messages": [...]}}.')
    return state
