"""The agents' one way to an LLM: chat completions, at any OpenAI-compatible server."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

import openai

from clingate import GateError
from clingate_agents.tracing import span

_CURES = {
    401: "Set CLINGATE_LLM_API_KEY to a key that it accepts.",
    404: "Check the model's name, and that the base URL ends as the server expects, often in /v1.",
}


class LLMError(GateError):
    """The LLM gave no usable reply. The message quotes neither the prompt nor the server."""


@dataclass(frozen=True, kw_only=True)
class Reply:
    """`complete` is false if the reply was cut short, as by the token limit."""

    text: str = field(repr=False)
    complete: bool
    input_tokens: int
    output_tokens: int


class LLM:
    """One model at one server. Threads may share it."""

    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout: float = 120,
        retries: int = 2,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Contacts nothing until it is asked.

        Args:
            base_url: As for the OpenAI SDK, such as http://127.0.0.1:8000/v1.
            model: The server's name for the model.
            api_key: Defaults to $CLINGATE_LLM_API_KEY.
            timeout: Seconds to wait for each attempt.
            retries: Further attempts after a failure that may pass.
            options: More fields for every request, such as temperature or max_tokens.
        """
        if urlsplit(base_url).scheme not in ("http", "https") or not model:
            raise LLMError("The LLM needs a model, and a base URL that starts with http(s)://.")
        self.model = model
        self._options = dict(options or {})
        # Without a key, the SDK would send $OPENAI_API_KEY to whichever server this is.
        key = api_key or os.environ.get("CLINGATE_LLM_API_KEY") or "none"
        self._client = openai.OpenAI(
            base_url=base_url, api_key=key, timeout=timeout, max_retries=retries
        )

    def ask(self, instructions: str, data: Mapping[str, Any], **options: Any) -> Reply:
        """The reply to `instructions` about `data`. `options` are more fields for this request.

        The data goes as JSON in a message of its own, so no text in it can close a quotation or
        open a turn.
        """
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": self.model}
        with span("clingate.llm", attributes) as current:
            reply = _read(self._send(instructions, data, self._options | options))
            current.set_attribute("gen_ai.usage.input_tokens", reply.input_tokens)
            current.set_attribute("gen_ai.usage.output_tokens", reply.output_tokens)
            return reply

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _send(self, instructions: str, data: Mapping[str, Any], options: dict[str, Any]) -> Any:
        # A local server turns <|im_start|> in a message into a control token.
        content = json.dumps(data, ensure_ascii=False).replace("<|", "\\u003c|")
        try:
            return self._client.chat.completions.create(
                model=self.model,
                messages=[
                    {"role": "system", "content": instructions},
                    {"role": "user", "content": content},
                ],
                extra_body=options,
            )
        except openai.APIStatusError as error:
            cure = _CURES.get(error.status_code, "Its own log may give the cause.")
            problem = f"The LLM's server answered with HTTP {error.status_code}. {cure}"
        except openai.APITimeoutError:
            problem = "The LLM did not reply in time. Raise its timeout, or limit its tokens."
        except openai.APIError:
            problem = "The LLM cannot be reached. Check its base URL, and that its server is up."
        # Raised out here so that the server's error, which may echo the prompt, is not chained.
        raise LLMError(problem)


def _read(completion: Any) -> Reply:
    choices = getattr(completion, "choices", None)
    if not choices:
        raise LLMError("The LLM's server did not send a chat completion. Check its base URL.")
    text = (choices[0].message.content or "").strip()
    if not text:
        raise LLMError("The LLM's reply has no text. If its tokens are limited, allow it more.")
    return Reply(
        text=text,
        complete=choices[0].finish_reason not in ("length", "content_filter"),
        input_tokens=getattr(completion.usage, "prompt_tokens", 0),
        output_tokens=getattr(completion.usage, "completion_tokens", 0),
    )
