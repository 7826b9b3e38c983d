"""OpenAI's chat completions."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from clingate._rpc.fields import check_request, field, is_stored
from clingate._rpc.request import Shown
from clingate._wrap.apis.form import ANY_OBJECT, MODEL, Form, Json, Reply, forced, gathered, listed
from clingate._wrap.call import UnsupportedError

END_OF_STREAM = "data: [DONE]\n\n"
_NOT_HONOURED = ("logprobs", "audio", "functions", "web_search_options")


def shown(body: Json) -> Shown:
    check_request(body, read=["messages"])
    return Shown(listed(body.get("messages")))


def form(body: Json) -> Form:
    if (body.get("n") or 1) != 1 or any(body.get(name) for name in _NOT_HONOURED):
        raise UnsupportedError
    if is_stored(body):
        raise UnsupportedError
    match body.get("tool_choice"), body.get("response_format"):
        case "required", _:
            return forced(body.get("tools"), None, "parameters")
        case {"function": {"name": name}}, _:
            return forced(body.get("tools"), name, "parameters")
        case None | "auto" | "none", None | {"type": "text"}:
            return Form()
        case None | "auto" | "none", {"json_schema": {"schema": schema}}:
            return Form(schema)
        case None | "auto" | "none", {"type": "json_object"}:
            return Form(ANY_OBJECT)
    raise UnsupportedError


def response(reply: Reply) -> Json:
    message: dict[str, Any] = {"role": "assistant", "content": reply.text}
    if reply.tool:
        function = {"name": reply.tool, "arguments": reply.text}
        call = {"id": reply.part_id("call"), "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    finish = "tool_calls" if reply.tool else "stop"
    return {
        "id": reply.id,
        "object": "chat.completion",
        "created": int(time.time()),
        "model": MODEL,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    }


def events(response: Json, body: Json) -> Iterator[Json]:
    [choice] = response["choices"]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": 0, **delta["tool_calls"][0]}]
    chunk = {**response, "object": "chat.completion.chunk", "usage": None}
    for part, finish in ((delta, None), ({}, choice["finish_reason"])):
        yield chunk | {"choices": [{"index": 0, "delta": part, "finish_reason": finish}]}
    if (body.get("stream_options") or {}).get("include_usage"):
        yield chunk | {"choices": [], "usage": response["usage"]}


def text(payloads: Sequence[Json]) -> str:
    choices = [choice for payload in payloads for choice in payload["choices"]]
    parts = [choice.get("message") or choice.get("delta") or {} for choice in choices]
    finishes = [choice["finish_reason"] for choice in choices if choice.get("finish_reason")]
    if finishes != ["stop"] or any(part.get("tool_calls") for part in parts):
        raise UnsupportedError
    return "".join(part.get("content") or "" for part in parts)


def said(parts: Sequence[Any]) -> str:
    choices = [choice for choice in gathered(parts, "choices") if not field(choice, "index")]
    messages = gathered(choices, "message") or gathered(choices, "delta")
    arguments = gathered(messages, "tool_calls", "function", "arguments")
    return "".join(arguments or gathered(messages, "content"))
