"""A loopback server that speaks the OpenAI and Anthropic HTTP APIs, and records its requests.

    with MockLLM("Neurology") as llm:
        OpenAI(base_url=llm.openai_url, api_key="test").chat.completions.create(...)
        assert len(llm.requests) == 1

It shares no code with the client's own replies, so that neither can hide the other's mistakes.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockLLM:
    """`reply` is text, or a function from the request's JSON body to text.

    A dict or a list in place of text is sent as JSON. `asked(body)` gives an agent's data.

    `requests` holds the bodies received, and `headers` and `paths` the rest of each request. Set
    `status` to fail, or `truncated` to run out of tokens.

    For chat completions, `choice` and `fields` replace parts of the reply's choice and of the
    reply, and `count` is a function from the body to the prompt tokens reported. `refuse` is a
    function from the body to the error of an HTTP 400, or to None.
    """

    def __init__(self, reply="from the LLM"):
        self.reply = reply
        self.status = 200
        self.truncated = False
        self.choice, self.fields = {}, {}
        self.count = self.refuse = None
        self.requests, self.headers, self.paths = [], [], []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.llm = self
        self.anthropic_url = f"http://127.0.0.1:{self._server.server_port}"
        self.openai_url = f"{self.anthropic_url}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def env(self):
        """The variables that point the SDKs and frameworks here, with their telemetry off."""
        return {
            "OPENAI_BASE_URL": self.openai_url,
            "OPENAI_API_KEY": "test",
            "ANTHROPIC_BASE_URL": self.anthropic_url,
            "ANTHROPIC_API_KEY": "test",
            **OFFLINE,
        }

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()


def asked(body):
    """The data that an agent sent with its instructions."""
    return json.loads(body["messages"][-1]["content"])


OFFLINE = {
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}
_AZURE = re.compile(r"^/openai/(v1|deployments/[^/]+)")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        llm = self.server.llm
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        llm.requests.append(body)
        llm.headers.append({name.lower(): value for name, value in self.headers.items()})
        llm.paths.append(self.path)
        api = _APIS.get(_AZURE.sub("/v1", self.path.partition("?")[0]))
        if llm.status != 200:
            self._send(llm.status, {"error": {"type": "api_error", "message": "scripted"}})
        elif error := llm.refuse and llm.refuse(body):
            self._send(400, {"error": {"type": "invalid_request_error"} | error})
        elif api is None:
            self._send(200, {"id": "other", "data": [{"embedding": [0.5]}], "choices": []})
        else:
            text = llm.reply(body) if callable(llm.reply) else llm.reply
            text = text if isinstance(text, str) else json.dumps(text)
            whole, events = api(text, body["model"], llm.truncated)
            if api is _chat:
                whole["choices"][0] |= llm.choice
                if llm.count:
                    whole["usage"]["prompt_tokens"] = llm.count(body)
                whole |= llm.fields
            self._send(200, events if body.get("stream") else whole)

    def _send(self, status, payload):
        streamed = isinstance(payload, list)
        content = ("".join(map(_frame, payload)) if streamed else json.dumps(payload)).encode()
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if streamed else "application/json")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


def _frame(event):
    if event == "[DONE]":
        return "data: [DONE]\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat(text, model, truncated):
    finish = "length" if truncated else "stop"
    head = {"id": "chatcmpl-mock", "created": 1, "model": model}
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    choice = {"index": 0, "message": {"role": "assistant", "content": text}}
    whole = {"object": "chat.completion", "choices": [choice | {"finish_reason": finish}]}
    deltas = [{"role": "assistant"}, *({"content": half} for half in _halves(text))]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    chunks = [head | {"object": "chat.completion.chunk", "choices": [each]} for each in choices]
    return head | whole | {"usage": usage}, [*chunks, "[DONE]"]


def _responses(text, model, truncated):
    status = "incomplete" if truncated else "completed"
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "msg_mock", "role": "assistant", "status": status}
    usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    head = {"id": "resp_mock", "object": "response", "created_at": 1, "model": model, "tools": []}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto"}
    whole = head | {"status": status, "output": [item | {"content": [part]}], "usage": usage}
    at = {"output_index": 0, "content_index": 0, "item_id": "msg_mock", "logprobs": []}
    events = [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
        {"type": "response.content_part.added", "part": part | {"text": ""}, **at},
        *({"type": "response.output_text.delta", "delta": half, **at} for half in _halves(text)),
        {"type": "response.output_item.done", "output_index": 0, "item": whole["output"][0]},
        {"type": f"response.{status}", "response": whole},
    ]
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _messages(text, model, truncated):
    stop = {"stop_reason": "max_tokens" if truncated else "end_turn", "stop_sequence": None}
    head = {"id": "msg_mock", "type": "message", "role": "assistant", "model": model}
    head["usage"] = {"input_tokens": 7, "output_tokens": 3}
    deltas = [{"type": "text_delta", "text": half} for half in _halves(text)]
    return head | stop | {"content": [{"type": "text", "text": text}]}, [
        {"type": "message_start", "message": head | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    ]


_APIS = {"/v1/chat/completions": _chat, "/v1/responses": _responses, "/v1/messages": _messages}
