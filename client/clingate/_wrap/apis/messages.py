"""Anthropic's messages."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from clingate._rpc.fields import check_request, field, is_stored
from clingate._rpc.request import Shown, system
from clingate._wrap.apis.form import MODEL, Form, Json, Reply, forced, gathered, listed
from clingate._wrap.call import UnsupportedError

END_OF_STREAM = ""


def shown(body: Json) -> Shown:
    check_request(body, read=["messages", "system"])
    return Shown(listed(body.get("messages")), system(body.get("system")))


def form(body: Json) -> Form:
    messages = body.get("messages")
    if is_stored(body) or not (isinstance(messages, list | tuple) and messages):
        raise UnsupportedError
    if field(messages[-1], "role") == "assistant":  # a prefill, which the reply must continue
        raise UnsupportedError
    wanted = (body.get("output_config") or {}).get("format") or body.get("output_format")
    match body.get("tool_choice"), wanted:
        case {"type": "any" | "tool"} as choice, _:
            return forced(body.get("tools"), field(choice, "name"), "input_schema")
        case None | {"type": "auto" | "none"}, None:
            return Form()
        case None | {"type": "auto" | "none"}, {"type": "json_schema", "schema": schema}:
            return Form(schema)
    raise UnsupportedError


def response(reply: Reply) -> Json:
    block: dict[str, Any] = {"type": "text", "text": reply.text}
    if reply.tool:
        block = {"type": "tool_use", "id": reply.part_id("toolu"), "name": reply.tool}
        block["input"] = json.loads(reply.text)
    return {
        "id": reply.id,
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "content": [block],
        "stop_reason": "tool_use" if reply.tool else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }


def events(response: Json, body: Json) -> Iterator[Json]:
    [block] = response["content"]
    if block["type"] == "text":
        empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty = block | {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    stop = {"stop_reason": response["stop_reason"], "stop_sequence": None}
    yield {"type": "message_start", "message": {**response, "content": [], "stop_reason": None}}
    yield {"type": "content_block_start", "index": 0, "content_block": empty}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": stop, "usage": response["usage"]}
    yield {"type": "message_stop"}


def text(payloads: Sequence[Json]) -> str:
    parts = [payload.get("delta", payload) for payload in payloads]
    stops = [part["stop_reason"] for part in parts if part.get("stop_reason")]
    if stops not in (["end_turn"], ["stop_sequence"]):
        raise UnsupportedError
    blocks = (block for part in parts for block in part.get("content", [part]))
    return "".join(block.get("text", "") for block in blocks)


def said(parts: Sequence[Any]) -> str:
    blocks = gathered(parts, "content") or gathered(parts, "delta")
    arguments = [*map(json.dumps, gathered(blocks, "input")), *gathered(blocks, "partial_json")]
    return "".join(arguments or gathered(blocks, "text"))
