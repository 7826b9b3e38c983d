"""An HTTP request to an LLM, as a call that the client's policy can run."""

import functools
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from typing import Any, Literal

from aiohttp import web

from clingate import Decision
from clingate._rpc.conversation import INSTRUCTIONS, prompt_in, turns
from clingate._rpc.request import Shown
from clingate._wrap.apis import DIALECTS
from clingate._wrap.apis.form import Form, Json, answer, encoded
from clingate._wrap.call import Call, UnsupportedError
from clingate_tools.proxy.replies import payloads_of
from clingate_tools.proxy.site_ids import SiteIds
from clingate_tools.proxy.upstream import CONVERSATION_HEADER, Relayed

# What the gate is sent: all of a request, all but its system prompt, or only its last message.
Read = Literal["all", "chat", "last"]


class UpstreamError(Exception):
    """The LLM did not answer. As with an SDK's exception, there is nothing to record."""


class ProxiedCall(Call):
    """The functions of a route get the request's fields by keyword, as those of `wrap` do."""

    extent: Read = "all"

    def __init__(
        self,
        relay: Callable[[], Awaitable[Relayed]],
        api: str,
        body: Json,
        headers: Mapping[str, str],
    ) -> None:
        super().__init__(relay, (), body)
        self.api, self.dialect, self.headers = api, DIALECTS[api], headers
        self.relayed: Relayed | None = None

    @functools.cached_property
    def prompt(self) -> str:
        return prompt_in(self.kwargs)

    @functools.cached_property
    def form(self) -> Form | None:
        """The form that the reply must have, if the gate can give one."""
        try:
            return self.dialect.form(self.kwargs)
        except (UnsupportedError, AttributeError, KeyError, TypeError):  # or the request is invalid
            return None

    @functools.cached_property
    def sites(self) -> SiteIds:
        return SiteIds(self.api, self.kwargs, self.prompt, self.form)

    def shown(self) -> Shown:
        shown = self.dialect.shown(self.kwargs)
        if self.extent == "all":
            return shown
        said = shown.evidence[-1:] if self.extent == "last" else shown.evidence
        # The model's own reasoning and unknown fields also come as a developer's turns.
        return Shown(
            [
                {"role": role, "content": text}
                for role, text in turns(said, strict=True)
                if not (role in INSTRUCTIONS and text in self.prompt)
            ]
        )

    def named(self) -> Json:
        return self.kwargs

    def conversation(self, namer: Callable[..., Hashable] | None) -> Hashable:
        return self.headers.get(CONVERSATION_HEADER) or super().conversation(namer)

    async def escalate(self) -> Relayed:
        relayed: Relayed = await self.llm()
        self.relayed = relayed
        if relayed.response.status != web.HTTPOk.status_code:
            raise UpstreamError
        return relayed

    def reply(self, value: Any, decision: Decision) -> web.Response:
        if self.form is None:
            raise UnsupportedError
        reply = self.form.fill(value, decision, self.filling)
        stream = bool(self.kwargs.get("stream"))
        payloads = answer(self.dialect, self.kwargs, reply, stream=stream)
        kind, content = encoded(self.dialect, payloads, stream=stream)
        return web.Response(text=content, content_type=kind)

    def text(self, parts: Sequence[Relayed]) -> str:
        return self.dialect.said(payloads_of(parts[0]))
