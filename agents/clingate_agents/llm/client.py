"""Asks an LLM, and keeps its usable replies in a journal."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from clingate_agents.llm import prompt_tokens
from clingate_agents.llm.reply import LLMError, Model, Reply, answer_in, parse, read, tokens
from clingate_agents.llm.server import RefusedError, Server
from clingate_agents.private import Journal
from clingate_agents.tracing import span

T = TypeVar("T")

# A local server turns <|im_start|> or </think> in a message into a control token.
_CONTROL = re.compile(r"<(?=\||/?think>)")
# Some servers refuse a lower limit.
_RECOUNT_TOKENS = 16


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
            base_url: As for the OpenAI SDK, such as http://127.0.0.1:8000/v1, or Azure's URL.
            model: The server's name for the model.
            api_key: Defaults to $CLINGATE_LLM_API_KEY.
            timeout: Seconds to wait for each attempt.
            retries: Further attempts after a failure that may pass.
            options: More fields for every request, such as temperature or max_tokens.
            journal: A file that keeps usable replies, so that a later run repeats no call.
        """
        self.model = model
        self._server = Server(base_url, model, api_key, timeout, retries)
        self._options = dict(options or {})
        self._journal = Journal(Path(journal)) if journal else None

    def ask(self, instructions: str, data: Mapping[str, Any], **options: Any) -> Reply:
        """The reply to `instructions` about `data`. `options` are more fields for this request.

        The data goes as JSON in a message of its own, so no text in it can close a quotation or
        open a turn. A refusal, a filtered or aborted reply, and a reply to a prompt that the
        server cut all raise LLMError.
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

        def take(reply: Reply) -> tuple[Model, bool]:
            value = parse(form, reply)
            return value, usable is None or usable(value)

        return self._exchange(instructions, data, {"response_format": _form(form)} | options, take)

    def knows(self, instructions: str, data: Mapping[str, Any]) -> bool:
        """Whether `ask` would answer from the journal, and so cost nothing."""
        content, key = self._request(instructions, data, self._options)
        return self._resumed(key, f"{instructions} {content}") is not None

    def close(self) -> None:
        self._server.close()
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
        take: Callable[[Reply], tuple[T, bool]],
    ) -> tuple[T, Reply]:
        """`take` gives the reply's value, and whether the journal should keep the reply."""
        options = self._options | options
        content, key = self._request(instructions, data, options)
        if reply := self._resumed(key, f"{instructions} {content}"):
            return take(reply)[0], reply
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": self.model}
        with span("clingate.llm", attributes) as current:
            reply, problem = self._call(instructions, content, options)
            current.set_attribute("gen_ai.usage.input_tokens", reply.input_tokens)
            current.set_attribute("gen_ai.usage.output_tokens", reply.output_tokens)
            if problem:
                raise LLMError(problem, reply)
            value, keep = take(reply)
        if self._journal and keep:
            self._journal.put(key, asdict(reply) | {"checked": True})
        return value, reply

    def _request(
        self, instructions: str, data: Mapping[str, Any], options: dict[str, Any]
    ) -> tuple[str, str]:
        """The user's message, and the request's key in the journal."""
        content = _CONTROL.sub(r"\\u003c", json.dumps(data, ensure_ascii=False))
        request = [self._server.url, self.model, instructions, content, options]
        return content, hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()

    def _resumed(self, key: str, prompt: str) -> Reply | None:
        if not (self._journal and (kept := self._journal.get(key))):
            return None
        fields = kept | {"resumed": True}
        checked = fields.pop("checked", False)
        reply = Reply(**fields)
        counted = reply.input_tokens
        # Release 0.1 kept replies without these checks.
        doubtful = not checked and (
            prompt_tokens.too_few(counted, prompt)
            or prompt_tokens.fills_a_context(counted)
            or answer_in(reply.text) != reply.text
        )
        return None if doubtful else reply

    def _call(self, instructions: str, content: str, options: dict[str, Any]) -> tuple[Reply, str]:
        """The reply, and what makes it unusable, if anything does."""
        start = time.perf_counter()
        completion = self._server.complete(instructions, content, options)
        reply, problem = read(completion, time.perf_counter() - start)
        counted = reply.input_tokens
        cut = prompt_tokens.too_few(counted, f"{instructions} {content}")
        if not (cut or problem) and prompt_tokens.fills_a_context(counted):
            reply, cut = self._recount(reply, instructions, content, options)
        if cut:
            problem = (
                f"The LLM's server read only {counted:,} tokens of a longer prompt. Raise its "
                "context length (for Ollama, OLLAMA_CONTEXT_LENGTH), or use another model."
            )
        return replace(reply, complete=reply.complete and not cut), problem

    def _recount(
        self, reply: Reply, instructions: str, content: str, options: dict[str, Any]
    ) -> tuple[Reply, bool]:
        """Whether a longer prompt counts as no longer, and the reply with that call's cost."""
        start = time.perf_counter()
        fields = {name: each for name, each in options.items() if name != "max_completion_tokens"}
        fields["max_tokens"] = _RECOUNT_TOKENS
        try:
            longer = self._server.complete(instructions, content + prompt_tokens.PADDING, fields)
        except RefusedError:  # a server that refuses a long prompt does not cut one
            return reply, False
        except LLMError as error:
            error.reply = reply
            raise
        prompt, output = tokens(longer)
        paid = replace(
            reply,
            input_tokens=reply.input_tokens + prompt,
            output_tokens=reply.output_tokens + output,
            seconds=reply.seconds + time.perf_counter() - start,
        )
        return paid, prompt <= reply.input_tokens


@lru_cache(256)
def _form(form: type[BaseModel]) -> dict[str, Any]:
    import openai

    # The SDK's public way to a schema that strict mode accepts.
    tool = openai.pydantic_function_tool(form)["function"]
    schema = {"name": tool["name"], "schema": tool["parameters"], "strict": True}
    return {"type": "json_schema", "json_schema": schema}
