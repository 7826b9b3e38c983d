"""OpenAI's responses."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from clingate._rpc.fields import check_request, field, is_stored
from clingate._rpc.request import Shown, system
from clingate._wrap.apis.form import ANY_OBJECT, MODEL, Form, Json, Reply, forced, gathered, listed
from clingate._wrap.call import UnsupportedError

END_OF_STREAM = ""


def shown(body: Json) -> Shown:
    check_request(body, read=["input", "instructions"])
    given = body.get("input")
    said = [{"role": "user", "content": given}] if isinstance(given, str) else listed(given)
    return Shown(said, system(body.get("instructions")))


def form(body: Json) -> Form:
    if is_stored(body) or any(body.get(name) for name in ("background", "store", "top_logprobs")):
        raise UnsupportedError
    match body.get("tool_choice"), (body.get("text") or {}).get("format"):
        case "required", _:
            return forced(body.get("tools"), None, "parameters")
        case {"type": "function", "name": name}, _:
            return forced(body.get("tools"), name, "parameters")
        case None | "auto" | "none", None | {"type": "text"}:
            return Form()
        case None | "auto" | "none", {"type": "json_schema", "schema": schema}:
            return Form(schema)
        case None | "auto" | "none", {"type": "json_object"}:
            return Form(ANY_OBJECT)
    raise UnsupportedError


def response(reply: Reply) -> Json:
    item: dict[str, Any]
    if reply.tool:
        item = {"type": "function_call", "id": reply.part_id("fc"), "name": reply.tool}
        item |= {"call_id": reply.part_id("call"), "arguments": reply.text}
    else:
        item = {"type": "message", "id": reply.part_id("msg"), "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": reply.text, "annotations": []}]
    return {
        "id": reply.id,
        "object": "response",
        "created_at": int(time.time()),
        "model": MODEL,
        "status": "completed",
        "output": [item | {"status": "completed"}],
        "parallel_tool_calls": False,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 0,
        },
    }


def events(response: Json, body: Json) -> Iterator[Json]:
    for number, (name, fields) in enumerate(_events(response)):
        yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    started: Json = {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
    yield "created", started
    yield "in_progress", started
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item.get("id")}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}
        yield "output_item.added", at | {"item": item | empty.get(item["type"], {})}
        if item["type"] == "function_call":
            whole = {"arguments": item["arguments"], "name": item["name"]}
            yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
            yield "function_call_arguments.done", at | whole
        for place, part in enumerate(item.get("content") or ()):
            if part["type"] == "output_text":
                here = at | {"content_index": place}
                yield "content_part.added", here | {"part": part | {"text": ""}}
                yield "output_text.delta", here | {"delta": part["text"], "logprobs": []}
                yield "output_text.done", here | {"text": part["text"], "logprobs": []}
                yield "content_part.done", here | {"part": part}
        yield "output_item.done", at | {"item": item}
    yield "completed", {"response": response}


def text(payloads: Sequence[Json]) -> str:
    whole = payloads[-1].get("response", payloads[-1])
    items = [item for item in whole["output"] if item["type"] != "reasoning"]
    if whole["status"] != "completed" or any(item["type"] != "message" for item in items):
        raise UnsupportedError
    return "".join(part["text"] for item in items for part in item["content"])


def said(parts: Sequence[Any]) -> str:
    items = gathered(gathered(parts, "response")[-1:] or parts, "output")
    calls = [item for item in items if field(item, "type") == "function_call"]
    messages = [item for item in items if field(item, "type") == "message"]
    return "".join(gathered(calls, "arguments") or gathered(messages, "content", "text"))
