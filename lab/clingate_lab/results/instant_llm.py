"""python -m clingate_lab.results.instant_llm PORT: an LLM that takes no time."""

import asyncio
import json
import sys

import uvloop
from aiohttp import web

# A request that ends with this gets the start of a stream that never ends.
HOLD = "Hold on."

_HEAD = {"id": "chatcmpl-1", "created": 1, "model": "m"}
_SAID = {"role": "assistant", "content": "Dermatology"}
_WHOLE = _HEAD | {
    "object": "chat.completion",
    "choices": [{"index": 0, "message": _SAID, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
}
_RESPONSE = _HEAD | {
    "object": "response",
    "output": [
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": _SAID["content"], "annotations": []}],
        }
    ],
}
_MESSAGE = _HEAD | {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "text", "text": _SAID["content"]}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 7, "output_tokens": 3},
}
# Only chat completions are streamed.
_REPLIES = {"/v1/chat/completions": _WHOLE, "/v1/responses": _RESPONSE, "/v1/messages": _MESSAGE}


def _event(delta: dict[str, str], finish: str | None) -> bytes:
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    chunk = _HEAD | {"object": "chat.completion.chunk", "choices": choices}
    return f"data: {json.dumps(chunk)}\n\n".encode()


_WORD, _END = _event(_SAID, None), _event({}, "stop") + b"data: [DONE]\n\n"


async def _reply(request: web.Request) -> web.StreamResponse:
    body = await request.json()
    if not body.get("stream"):
        return web.json_response(_REPLIES[request.path])
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for _ in range(20):
        await response.write(_WORD)
    if body["messages"][-1]["content"] == HOLD:
        await asyncio.Event().wait()
    await response.write(_END)
    return response


if __name__ == "__main__":
    app = web.Application()
    app.add_routes(web.post(path, _reply) for path in _REPLIES)
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        backlog=1024,
        print=None,
        handler_cancellation=True,
        loop=uvloop.new_event_loop(),
    )
