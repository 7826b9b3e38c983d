"""The ids of the call sites that a request may have come from. Its traffic shows which one."""

import hashlib
import json
import re
from functools import cached_property

from clingate._recording.contents import timeless
from clingate._rpc.conversation import prompt_in
from clingate._rpc.fields import field
from clingate._wrap.apis.form import Form, Json

_BETWEEN_SENTENCES = re.compile(r"[.!?:]\s|\n")
_FEWEST_WORDS = 3
# Instructions stand before or after the patient's part of a text.
_END = 2000


class SiteIds:
    def __init__(self, api: str, body: Json, prompt: str, form: Form | None) -> None:
        self._body, self._prompt = body, prompt
        self._frame = json.dumps([api, body.get("model"), form and [form.tool, form.schema]])

    def __contains__(self, site: str) -> bool:
        return site == self.exact or site in self.narrower or site in self.wider

    @cached_property
    def exact(self) -> str:
        """The same for calls with one model, system prompt and form of reply."""
        return _id(self._frame, timeless(self._prompt))

    @cached_property
    def wider(self) -> dict[str, str]:
        """For a system prompt that changes with the patient: an id for each of its sentences."""
        return _by_sentence(f"{self._frame} with", self._prompt, 6)

    @cached_property
    def narrower(self) -> dict[str, str]:
        """For instructions in the user's turn: an id for each sentence of the first one."""
        said = self._body.get("messages") or self._body.get("input")
        if isinstance(said, list):
            said = next((field(m, "content") for m in said if field(m, "role") == "user"), "")
        return _by_sentence(self.exact, prompt_in({"system": said}), 3)


def _by_sentence(scope: str, text: str, at_each_end: int) -> dict[str, str]:
    chosen = _sentences(text[:_END])[:at_each_end] + _sentences(text[-_END:])[-at_each_end:]
    return {_id(scope, timeless(sentence)): sentence for sentence in dict.fromkeys(chosen)}


def _sentences(text: str) -> list[str]:
    """Not the clinical reader's, which may change. These are in the ids of users' routes."""
    pieces = (piece.strip(" \t\r.!?:") for piece in _BETWEEN_SENTENCES.split(text))
    return [piece for piece in pieces if piece.count(" ") >= _FEWEST_WORDS - 1]


def _id(scope: str, text: str) -> str:
    return hashlib.sha256(f"{scope}\n{text}".encode(errors="replace")).hexdigest()[:12]
