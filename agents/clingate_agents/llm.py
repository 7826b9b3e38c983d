"""The agents' one way to an LLM: chat completions, at any OpenAI-compatible server."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from clingate import GateError
from clingate_agents.private import Journal
from clingate_agents.tracing import span

Model = TypeVar("Model", bound=BaseModel)
T = TypeVar("T")

_CURES = {
    400: "The prompt may be past the model's context, or the server may not take a JSON schema.",
    401: "Set CLINGATE_LLM_API_KEY to a key that it accepts.",
    404: "Check the model's name, and that the base URL ends as the server expects, often in /v1.",
}


class LLMError(GateError):
    """The LLM gave no usable reply. The message quotes neither the prompt nor the server."""

    # The reply that could not be used, if one came: its tokens were still paid for.
    reply: "Reply | None" = None


@dataclass(frozen=True, kw_only=True)
class Reply:
    """`complete` is false if the reply was cut short, as by the token limit.

    `resumed` is true if it came from the journal. Tokens and seconds are then the first call's.
    """

    text: str = field(repr=False)
    complete: bool
    input_tokens: int
    output_tokens: int
    seconds: float = 0.0
    resumed: bool = False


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
        journal: Path | None = None,
    ) -> None:
        """Contacts nothing until it is asked.

        Args:
            base_url: As for the OpenAI SDK, such as http://127.0.0.1:8000/v1.
            model: The server's name for the model.
            api_key: Defaults to $CLINGATE_LLM_API_KEY.
            timeout: Seconds to wait for each attempt.
            retries: Further attempts after a failure that may pass.
            options: More fields for every request, such as temperature or max_tokens.
            journal: A file that keeps usable replies, so that a later run repeats no call.
        """
        import openai  # here, so that a run with no LLM does not wait for it

        if urlsplit(base_url).scheme not in ("http", "https") or not model:
            raise LLMError("The LLM needs a model, and a base URL that starts with http(s)://.")
        self.model = model
        self._options = dict(options or {})
        self._journal = Journal(Path(journal)) if journal else None
        # Without a key, the SDK would send $OPENAI_API_KEY to whichever server this is.
        key = api_key or os.environ.get("CLINGATE_LLM_API_KEY") or "none"
        self._client = openai.OpenAI(
            base_url=base_url, api_key=key, timeout=timeout, max_retries=retries
        )
        # It would send $OPENAI_CUSTOM_HEADERS and the OpenAI account's ids there too.
        unasked = self._client.default_headers.keys() - {"Accept", "Content-Type", "User-Agent"}
        self._headers: dict[str, Any] = dict.fromkeys(unasked, openai.omit)
        self._headers["Authorization"] = f"Bearer {key}"

    def ask(self, instructions: str, data: Mapping[str, Any], **options: Any) -> Reply:
        """The reply to `instructions` about `data`. `options` are more fields for this request.

        The data goes as JSON in a message of its own, so no text in it can close a quotation or
        open a turn.
        """
        return self._exchange(instructions, data, options, lambda r: (None, r.complete))[1]

    def ask_for(
        self,
        form: type[Model],
        instructions: str,
        data: Mapping[str, Any],
        *,
        usable: Callable[[Model], bool] | None = None,
        **options: Any,
    ) -> tuple[Model, Reply]:
        """As `ask`, with the reply held to the schema of `form`. Any other raises LLMError.

        A reply that `usable` turns down is returned, but the journal does not keep it.
        """

        def read(reply: Reply) -> tuple[Model, bool]:
            value = _parse(form, reply)
            return value, usable is None or usable(value)

        return self._exchange(instructions, data, {"response_format": _form(form)} | options, read)

    def close(self) -> None:
        self._client.close()
        if self._journal:
            self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _exchange(
        self,
        instructions: str,
        data: Mapping[str, Any],
        options: dict[str, Any],
        read: Callable[[Reply], tuple[T, bool]],
    ) -> tuple[T, Reply]:
        """`read` gives the reply's value, and whether the journal should keep the reply."""
        # A local server turns <|im_start|> in a message into a control token.
        content = json.dumps(data, ensure_ascii=False).replace("<|", "\\u003c|")
        options = self._options | options
        request = [str(self._client.base_url), self.model, instructions, content, options]
        key = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
        if self._journal and (kept := self._journal.get(key)):
            reply = Reply(**kept | {"resumed": True})
            return read(reply)[0], reply
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": self.model}
        with span("clingate.llm", attributes) as current:
            start = time.perf_counter()
            reply = _read(self._send(instructions, content, options), time.perf_counter() - start)
            current.set_attribute("gen_ai.usage.input_tokens", reply.input_tokens)
            current.set_attribute("gen_ai.usage.output_tokens", reply.output_tokens)
            value, keep = read(reply)
        if self._journal and keep:
            self._journal.put(key, asdict(reply))
        return value, reply

    def _send(self, instructions: str, content: str, options: dict[str, Any]) -> Any:
        import openai

        try:
            return self._client.chat.completions.create(
                model=self.model,
                messages=[
                    {"role": "system", "content": instructions},
                    {"role": "user", "content": content},
                ],
                extra_headers=self._headers,
                extra_body=options,
            )
        except openai.APIStatusError as error:
            cure = _CURES.get(error.status_code, "Its own log may give the cause.")
            problem = f"The LLM's server answered with HTTP {error.status_code}. {cure}"
        except openai.APITimeoutError:
            problem = "The LLM did not reply in time. Raise its timeout, or limit its tokens."
        except json.JSONDecodeError:
            problem = "The LLM's server did not send JSON. Check its base URL."
        except openai.APIError:
            problem = "The LLM cannot be reached. Check its base URL, and that its server is up."
        # Raised out here so that the server's error, which may echo the prompt, is not chained.
        raise LLMError(problem)


def _read(completion: Any, seconds: float) -> Reply:
    choices = getattr(completion, "choices", None)
    if not (choices and isinstance(choices, list)):
        raise LLMError("The LLM's server did not send a chat completion. Check its base URL.")
    text = getattr(getattr(choices[0], "message", None), "content", None)
    if not (isinstance(text, str) and text.strip()):
        raise LLMError("The LLM's reply has no text. If its tokens are limited, allow it more.")
    return Reply(
        text=text.strip(),
        complete=choices[0].finish_reason not in ("length", "content_filter"),
        input_tokens=getattr(completion.usage, "prompt_tokens", 0) or 0,
        output_tokens=getattr(completion.usage, "completion_tokens", 0) or 0,
        seconds=seconds,
    )


@lru_cache(256)
def _form(form: type[BaseModel]) -> dict[str, Any]:
    import openai

    # The SDK's public way to a schema that strict mode accepts.
    tool = openai.pydantic_function_tool(form)["function"]
    schema = {"name": tool["name"], "schema": tool["parameters"], "strict": True}
    return {"type": "json_schema", "json_schema": schema}


def _parse(form: type[Model], reply: Reply) -> Model:
    error = LLMError("The LLM's reply was cut short. Allow it more tokens.")
    if reply.complete:
        # A server that ignores the schema lets its model put the JSON in a code fence.
        text = reply.text.removeprefix("```json").removeprefix("```").removesuffix("```")
        try:
            return form.model_validate_json(text)
        except ValidationError:  # not chained: it quotes the reply
            error = LLMError(
                "The LLM's reply does not fit the schema. Use a server that enforces "
                "response_format, or a stronger model."
            )
    error.reply = reply
    raise error
