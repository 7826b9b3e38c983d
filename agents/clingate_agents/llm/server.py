"""Sends a chat completion through the OpenAI SDK, in the form that this server takes."""

import json
import os
from functools import reduce
from typing import Any

from clingate_agents.llm import dialect
from clingate_agents.llm.address import address
from clingate_agents.llm.reply import FILTERED, LLMError

_CURES = {
    400: "The prompt may be past the model's context, or the server may not take a JSON schema.",
    401: "Set CLINGATE_LLM_API_KEY to a key that it accepts.",
    404: "Check the model's name, and that the base URL ends as the server expects: often in /v1, "
    "and for an Azure deployment in ?api-version=.",
}
_FILTER_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")


class RefusedError(LLMError):
    """The server will not take the request as it stands."""


class Server:
    """Threads may share it."""

    def __init__(
        self, url: str, model: str, api_key: str | None, timeout: float, retries: int
    ) -> None:
        import openai  # here, so that a run with no LLM does not wait for it

        base_url, query, azure = address(url, model)
        self._model = model
        # Without a key, the SDK would send $OPENAI_API_KEY to whichever server this is.
        key = api_key or os.environ.get("CLINGATE_LLM_API_KEY") or "none"
        self._client = openai.OpenAI(
            base_url=base_url,
            default_query=query,
            api_key=key,
            timeout=timeout,
            max_retries=retries,
            # A redirect to another host drops the Authorization header, but would keep api-key.
            http_client=openai.DefaultHttpxClient(follow_redirects=False) if azure else None,
        )
        self.url = str(self._client.base_url)
        # It would send $OPENAI_CUSTOM_HEADERS and the OpenAI account's ids there too.
        unasked = self._client.default_headers.keys() - {"Accept", "Content-Type", "User-Agent"}
        self._headers: dict[str, Any] = dict.fromkeys(unasked, openai.omit)
        self._headers["Authorization"] = f"Bearer {key}"
        if azure and not key.startswith("eyJ"):  # an Entra token is a JWT, and goes as a bearer's
            self._headers["api-key"] = key
        self._changes = frozenset[dialect.Change]([dialect.without_bounds] if azure else [])

    def complete(self, instructions: str, content: str, fields: dialect.Fields) -> Any:
        import openai

        changes = self._changes
        while True:
            sent = reduce(lambda so_far, change: change(so_far), changes, fields)
            try:
                completion = self._client.chat.completions.create(
                    model=self._model,
                    messages=[
                        {"role": "system", "content": instructions},
                        {"role": "user", "content": content},
                    ],
                    extra_headers=self._headers,
                    extra_body=sent,
                )
            except openai.APIStatusError as error:
                status = error.status_code
                if error.code in _FILTER_CODES:
                    failure = LLMError(FILTERED)
                    break
                refused = status in (400, 422)
                change = dialect.change_for(error.message, sent) if refused else None
                if change and change not in changes:
                    changes |= {change}
                    continue
                cure = _CURES.get(status, "Its own log may give the cause.")
                kind = RefusedError if refused else LLMError
                failure = kind(f"The LLM's server answered with HTTP {status}. {cure}")
            except openai.APITimeoutError:
                failure = LLMError(
                    "The LLM did not reply in time. Raise its timeout, or limit its tokens."
                )
            except json.JSONDecodeError:
                failure = LLMError("The LLM's server did not send JSON. Check its base URL.")
            except openai.APIError:
                failure = LLMError(
                    "The LLM cannot be reached. Check its base URL, and that its server is up."
                )
            else:
                # Kept only now that they have worked, so that a misread refusal does no harm.
                self._changes |= changes
                return completion
            break
        # Raised out here so that the server's error, which may echo the prompt, is not chained.
        raise failure

    def close(self) -> None:
        self._client.close()
